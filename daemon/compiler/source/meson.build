compiler_parser_sources += files(
    'declarations.c',
    'stand_in_names.c',
)
compiler_sources += files(
    'source_job.c',
)
