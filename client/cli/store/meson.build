cli_sources += files(
    'bundle.c',
    'entry_list.c',
    'export.c',
    'import.c',
    'manage.c',
    'manage_arguments.c',
)
