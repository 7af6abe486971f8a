daemon_sources += files('kinds.c', 'table.c')
subdir('caller')
subdir('cuda')
