compiler_parser_sources += files(
    'name_expressions.c',
)
compiler_sources += files(
    'nvrtc.c',
    'pch.c',
)
