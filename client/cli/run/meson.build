cli_sources += files(
    'env.c',
    'launcher.c',
    'run.c',
)
