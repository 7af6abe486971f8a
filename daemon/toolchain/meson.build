daemon_sources += files(
    'compilation.c',
    'discovery.c',
    'fork_server.c',
    'public_files.c',
    'toolchain.c',
    'toolkit_headers.c',
    'watch.c',
)
