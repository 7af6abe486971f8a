cli_sources += files(
    'archs.c',
    'daemons.c',
    'format.c',
    'inputs.c',
    'module_report.c',
    'output.c',
    'save.c',
    'table.c',
    'terminal.c',
)
