libkcache(3)

# NAME

libkcache - compile CUDA source through kcached, then load and launch it

# SYNOPSIS

```
#include <kcache.h>

cc app.c $(pkg-config --cflags --libs kcache)
```

# DESCRIPTION

The header documents each function. It needs no CUDA header, and works from C99
and C++11. The library never prints, exits or raises a signal, and threads may
share its objects.

*kcache_connect*(), *kcache_disconnect*()
	Find or start the daemon of this process's GPU.

*kcache_compile*(), *kcache_compile_many*(), *kcache_open*(), *kcache_module_free*()
	Get a module from source, or by its id.

*kcache_load*(), *kcache_get_function*(), *kcache_launch*(), *kcache_unload*()
	Run it in the current CUDA context.

*kcache_gpu_open*(), *kcache_alloc*(), *kcache_queue_open*(), *kcache_queue_launch*()
	Run it in the daemon's executor, with no context in this process.

Begin each struct that you fill in with its \_INIT macro, and the program keeps
working with later releases.

# RETURN VALUE

A function that can fail returns KCACHE_OK, which is 0, or an error code. A
failure leaves the outputs untouched, and *kcache_last_error*() then has a
sentence and the compiler's log, for the calling thread.

# EXAMPLES

```
kcache_client *client;
kcache_module *module;
kcache_request request = KCACHE_REQUEST_INIT;
request.source = "__global__ void hello() {}";
if (kcache_connect(NULL, &client) ||
    kcache_compile(client, &request, &module))
    fprintf(stderr, "%s\\n", kcache_last_error()->message);
```

# SEE ALSO

*kcache*(1), whose environment variables apply here too, and *kcached*(8)
