daemon_sources += files(
    'account.c',
    'child.c',
    'gpu.c',
    'gpu_client.c',
    'pool.c',
)
