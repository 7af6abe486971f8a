compiler_parser_sources += files(
    'diagnosis.c',
    'hints.c',
    'host_headers.c',
    'tool_log.c',
    'toolkit_advice.c',
)
compiler_sources += files(
    'warnings.c',
)
