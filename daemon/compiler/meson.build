# The parsers replace no function of libc, so tests/fuzz can build them into its targets.
compiler_parser_sources = []
compiler_sources = files(
    'heap.c',
    'main.c',
    'self_test.c',
    'worker.c',
)

subdir('symbols')
subdir('job')
subdir('sandbox')
subdir('files')
subdir('diagnostics')
subdir('nvrtc')
subdir('link')
subdir('source')

compiler_sources += compiler_parser_sources
