cli_sources += files(
    'dropin_settings.c',
    'env.c',
    'run.c',
    'supervise.c',
)
