daemon_sources += files(
    'pch.c',
    'pch_cache.c',
    'pch_choice.c',
    'preamble.c',
)
