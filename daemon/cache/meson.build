daemon_sources += files(
    'entry.c',
    'manifest.c',
    'memory_cache.c',
    'portable.c',
)
