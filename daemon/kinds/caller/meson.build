daemon_sources += files('caller.c')
