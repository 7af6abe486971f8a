executor_sources = alloc_sources + files('../base/process.c') + files(
    'backlog.c',
    'charges.c',
    'commands.c',
    'deferred_work.c',
    'driver.c',
    'gate.c',
    'instance.c',
    'issue.c',
    'main.c',
    'output.c',
    'parent.c',
    'pinned.c',
    'queue.c',
    'queue_thread.c',
    'sandbox.c',
    'session.c',
    'session_requests.c',
    'shutdown.c',
    'slabs.c',
    'streams.c',
    'watchdog.c',
)

# What tests/fuzz builds into its targets.
executor_parser_sources = files('commands.c')
