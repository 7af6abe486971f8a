compiler_parser_sources += files(
    'absent_paths.c',
    'job_texts.c',
    'root_dependence.c',
)
compiler_sources += files(
    'bundled_headers.c',
    'path_dependence.c',
    'pch_memory.c',
    'virtual_files.c',
)
