daemon_sources += files(
    'settings.c',
)
