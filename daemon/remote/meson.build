daemon_sources += files('commands.c', 'config.c', 'download.c', 'encryption.c', 'parts.c', 'remote.c')
daemon_sources += hiredis.found() ? files('redis.c') : files('without_hiredis.c')
