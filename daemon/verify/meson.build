daemon_sources += files(
    'candidate_search.c',
    'file_cache.c',
    'file_view.c',
    'manifest_check.c',
)
