library_sources += files('error.c', 'fork_guard.c', 'interrupt.c')
