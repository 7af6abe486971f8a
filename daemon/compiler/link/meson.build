compiler_parser_sources += files(
    'jitlink.c',
    'link_inputs.c',
    'link_targets.c',
)
compiler_sources += files(
    'link_job.c',
)
