cli_sources += files(
    'doctor.c',
    'doctor_daemon.c',
    'doctor_machine.c',
    'status.c',
    'status_prometheus.c',
    'status_text.c',
)
