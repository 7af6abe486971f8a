daemon_sources += files(
    'contents.c',
    'file_view.c',
    'manifest_check.c',
    'prefetch_paths.c',
    'stamps.c',
    'verified_manifests.c',
)
