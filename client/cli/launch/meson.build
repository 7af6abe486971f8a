cli_sources += files(
    'element.c',
    'launch.c',
    'launch_arguments.c',
    'npy.c',
)
