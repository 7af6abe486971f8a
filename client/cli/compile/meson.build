cli_sources += files(
    'compile.c',
    'compile_arguments.c',
    'inspect.c',
    'module_report.c',
)
