dropin_jitlink_sources = files(
    'calls.c',
    'input.c',
    'input_file.c',
    'lease.c',
    'library.c',
    'linker.c',
    'options.c',
    'outcome.c',
    'serve.c',
    'step.c',
    'watch.c',
)
