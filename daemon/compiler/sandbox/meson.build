compiler_sources += files(
    'interference.c',
    'sandbox.c',
)
