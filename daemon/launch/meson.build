daemon_sources += files(
    'child.c',
    'gpu.c',
    'pool.c',
)
