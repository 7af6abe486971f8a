cli_sources += files(
    'daemons.c',
    'doctor.c',
    'status.c',
)
