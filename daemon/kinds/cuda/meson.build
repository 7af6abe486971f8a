daemon_sources += files('canonical.c', 'cuda.c', 'explain.c', 'relocation.c')
