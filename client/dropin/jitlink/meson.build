dropin_jitlink_sources = files(
    'calls.c',
    'input.c',
    'library.c',
    'linker.c',
    'outcome.c',
    'serve.c',
    'watch.c',
)
