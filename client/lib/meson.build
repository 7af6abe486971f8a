library_sources = files(
    'api.c',
    'batch.c',
    'client.c',
    'connect.c',
    'encode.c',
    'exchange.c',
    'module.c',
    'module_cache.c',
    'personalize.c',
    'revalidation.c',
    'visible_gpu.c',
    'watchdog.c',
)
subdir('base')
subdir('files')
subdir('gpu')
subdir('manage')
