library_sources = files(
    'lib/amend.c',
    'lib/autostart.c',
    'lib/batch.c',
    'lib/client.c',
    'lib/connect.c',
    'lib/driver.c',
    'lib/encode.c',
    'lib/error.c',
    'lib/exchange.c',
    'lib/files.c',
    'lib/launch_check.c',
    'lib/module.c',
    'lib/requests.c',
    'lib/visible_gpu.c',
)

cli_sources = files(
    'cli/compile.c',
    'cli/compile_arguments.c',
    'cli/inspect.c',
    'cli/main.c',
    'cli/module_report.c',
    'cli/output.c',
    'cli/save.c',
    'cli/status.c',
)
