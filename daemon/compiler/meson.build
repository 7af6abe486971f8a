subdir('symbols')

# These replace nothing of libc, so tests/fuzz can build them into its targets.
compiler_parser_sources = files(
    'absences.c',
    'clients_texts.c',
    'declarations.c',
    'diagnosis.c',
    'hints.c',
    'host_headers.c',
    'jitlink.c',
    'job_output.c',
    'link_inputs.c',
    'link_targets.c',
    'name_expressions.c',
    'root_dependence.c',
    'stand_in_names.c',
    'text_set.c',
    'tool_log.c',
    'toolkit_advice.c',
)

compiler_sources = compiler_parser_sources + files(
    'bundled_folder.c',
    'cautions.c',
    'header_pieces.c',
    'heap.c',
    'link.c',
    'main.c',
    'mishap.c',
    'nvrtc.c',
    'path_dependence.c',
    'pch.c',
    'pch_hazards.c',
    'pch_memory.c',
    'prefault.c',
    'sandbox.c',
    'self_test.c',
    'source_job.c',
    'unpacked_headers.c',
    'virtual_files.c',
    'worker.c',
)
