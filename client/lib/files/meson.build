library_sources += files(
    'files.c',
    'frozen.c',
    'pieces.c',
    'roots.c',
    'stamp.c',
    'trust.c',
)
