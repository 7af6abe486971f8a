library_sources += files(
    'compile.c',
    'failures.c',
    'host_functions.c',
    'locate.c',
    'options.c',
    'outputs.c',
    'process.c',
    'shell.c',
    'workspace.c',
)
