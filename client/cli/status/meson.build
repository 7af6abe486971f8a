cli_sources += files(
    'daemons.c',
    'doctor.c',
    'prometheus.c',
    'status.c',
    'stop.c',
)
