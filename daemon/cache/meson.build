daemon_sources += files(
    'entry.c',
    'explain.c',
    'manifest.c',
    'memory_cache.c',
    'portable.c',
    'relocation.c',
)
