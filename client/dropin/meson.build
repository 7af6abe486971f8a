subdir('jitlink')
subdir('loader')

audit_sources = files('audit/audit.c')

dropin_sources = dropin_jitlink_sources + dropin_loader_sources + files(
    'daemon_client.c',
    'host_settings.c',
    'locks.c',
    'nvrtc/bundled_headers.c',
    'nvrtc/calls.c',
    'nvrtc/identity.c',
    'nvrtc/local_worker.c',
    'nvrtc/program.c',
    'nvrtc/rooted_paths.c',
    'nvrtc/serve.c',
    'report.c',
    'start/install.c',
)
