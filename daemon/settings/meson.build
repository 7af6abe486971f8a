daemon_sources += files(
    'cache_folder.c',
    'settings.c',
    'user_settings.c',
    'variables_file.c',
)
