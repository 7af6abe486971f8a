daemon_sources += files(
    'config.c',
    'encryption.c',
    'error_hints.c',
    'queries.c',
    'remote.c',
    'uploads.c',
)
daemon_sources += hiredis.found() ? files('async_connect.c', 'redis.c') : files('without_hiredis.c')
