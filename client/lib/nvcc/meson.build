library_sources += files(
    'compile.c',
    'failures.c',
    'locate.c',
    'options.c',
    'outputs.c',
    'process.c',
    'workspace.c',
)
