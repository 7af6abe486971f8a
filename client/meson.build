library_sources = files(
    'lib/autostart.c',
    'lib/client.c',
    'lib/connect.c',
    'lib/driver.c',
    'lib/error.c',
    'lib/exchange.c',
    'lib/files.c',
    'lib/launch_check.c',
    'lib/lookup.c',
    'lib/module.c',
    'lib/requests.c',
    'lib/visible_gpu.c',
)

cli_sources = files(
    'cli/compile.c',
    'cli/main.c',
    'cli/module_report.c',
    'cli/output.c',
    'cli/save.c',
    'cli/status.c',
)
