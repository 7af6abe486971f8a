daemon_sources += files(
    'fair_share.c',
    'flight.c',
    'header_feed.c',
    'lock_file.c',
    'remote_lookup.c',
    'scheduler.c',
)
