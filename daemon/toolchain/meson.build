daemon_sources += files(
    'compilation.c',
    'discovery.c',
    'fork_server.c',
    'toolchain.c',
    'toolkit_headers.c',
    'watch.c',
)
