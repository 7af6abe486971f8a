daemon_sources += files(
    'fair_share.c',
    'flight.c',
    'header_feed.c',
    'lock_file.c',
    'pch_slots.c',
    'remote_lookup.c',
    'scheduler.c',
)
