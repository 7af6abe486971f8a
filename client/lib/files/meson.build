library_sources += files(
    'files.c',
    'frozen.c',
    'listing.c',
    'pieces.c',
    'roots.c',
    'stamp.c',
    'stamp_set.c',
    'trust.c',
)
