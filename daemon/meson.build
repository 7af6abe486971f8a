# What the daemon and the compiler share.
base_sources = files(
    'base/alloc.c',
    'base/map.c',
    'base/path.c',
    'base/process.c',
)

daemon_sources = files(
    'base/digest.c',
    'base/link.c',
    'base/log.c',
    'base/task.c',
    'base/timer.c',
    'build/compilation.c',
    'build/feed.c',
    'build/flight.c',
    'build/fork_server.c',
    'build/headers.c',
    'build/locks.c',
    'build/toolchain.c',
    'build/toolkit.c',
    'build/watch.c',
    'cache/arch.c',
    'cache/entry.c',
    'cache/manifest.c',
    'cache/memory.c',
    'cache/options.c',
    'cache/request.c',
    'cache/stamps.c',
    'cache/view.c',
    'executor/gpu.c',
    'server/call.c',
    'server/compile_call.c',
    'server/connection.c',
    'server/listener.c',
    'server/open_call.c',
    'server/server.c',
    'server/status_call.c',
    'settings.c',
    'store/database.c',
    'store/records.c',
    'store/store.c',
)

symbol_sources = files(
    'compiler/cubin.c',
    'compiler/demangle.c',
    'compiler/ptx.c',
    'compiler/symbols.c',
)

compiler_sources = files(
    'compiler/build_id.c',
    'compiler/diagnosis.c',
    'compiler/files.c',
    'compiler/heap.c',
    'compiler/main.c',
    'compiler/nvrtc.c',
    'compiler/prefault.c',
    'compiler/sandbox.c',
    'compiler/self_test.c',
    'compiler/worker.c',
)
