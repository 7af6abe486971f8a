program_sources = files('programs.c')
subdir('launcher')
subdir('watcher')
