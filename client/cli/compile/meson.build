cli_sources += files(
    'compile.c',
    'compile_arguments.c',
    'inspect.c',
)
