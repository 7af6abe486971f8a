compiler_parser_sources += files(
    'job_output.c',
    'text_set.c',
)
