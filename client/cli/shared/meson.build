cli_sources += files(
    'format.c',
    'inputs.c',
    'options.c',
    'output.c',
    'save.c',
    'terminal.c',
)
