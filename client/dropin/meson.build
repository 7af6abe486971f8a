subdir('jitlink')
subdir('loader')

audit_sources = files('audit/audit.c', 'audit/restart.c')

dropin_sources = dropin_jitlink_sources + dropin_loader_sources + files(
    'arithmetic.c',
    'daemon_client.c',
    'locks.c',
    'nvrtc/bundled_headers.c',
    'nvrtc/calls.c',
    'nvrtc/identity.c',
    'nvrtc/local_worker.c',
    'nvrtc/program.c',
    'nvrtc/rooted.c',
    'nvrtc/serve.c',
    'nvrtc/uncached.c',
    'nvrtc/variables.c',
    'report.c',
)
