daemon_sources += files(
    'pch_cache.c',
    'preamble.c',
)
