cli_sources += files(
    'element.c',
    'kernel_args.c',
    'launch.c',
    'launch_arguments.c',
    'launch_report.c',
    'npy.c',
    'type_check.c',
)
