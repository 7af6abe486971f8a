watcher_sources = program_sources + files('files.c', 'processes.c', 'record.c', 'writes.c')
