libkcache(3)

# NAME

libkcache - compile CUDA source through kcached, then load and launch it

# SYNOPSIS

```
#include <kcache.h>

cc app.c $(pkg-config --cflags --libs kcache)
```

# DESCRIPTION

libkcache compiles CUDA source through the cache. A program connects to the
daemon, compiles a source into a _module_, and then loads and launches the
module's kernels.

*kcache.h* documents each function. It needs no CUDA header, and works from C99
and C++11. The library never prints, exits or raises a signal, and threads may
share the library's objects. *kcache.hpp* wraps the library for C++17, and CMake
finds it with *find_package(kcache)*, as the target *kcache::kcache*.

*kcache_connect*(), *kcache_disconnect*()
	Connect to the daemon for this process's GPU, starting a daemon if
	necessary, and disconnect.

*kcache_compile*(), *kcache_compile_many*(), *kcache_open*(), *kcache_module_free*()
	Get a module from source or by its id, and free the module.

*kcache_lookup*(), *kcache_put*(), *kcache_lease_free*()
	Cache the result of any code generator under a key of your own. On a miss,
	one caller gets a _lease_ and puts named blobs, while the others wait. If the
	lease is freed without a put, or its holder dies, the next waiter gets it.
	If the holder passes the daemon's *--compile-timeout*, every waiter gets a
	lease of its own, and each put succeeds.

*kcache_result_blob*(), *kcache_result_find*(), *kcache_result_free*()
	Read the blobs of a keyed result, and free the result.

*kcache_list*(), *kcache_listing_entry*(), *kcache_listing_free*()
	List the stored entries, as *kcache list* does.

*kcache_set_interrupt_check*()
	Give the calling thread a function that can end any wait of the library's.

*kcache_load*(), *kcache_get_function*(), *kcache_launch*(), *kcache_unload*()
	Run a module's kernels in the current CUDA context.

*kcache_gpu_open*(), *kcache_alloc*(), *kcache_queue_open*(), *kcache_queue_launch*()
	Run a module's kernels in an executor, a process of the daemon's, so that
	this process needs no CUDA context.

Initialize each struct that you fill in with its \_INIT macro, so that your program
keeps working with later releases.

# RETURN VALUE

A function that can fail returns KCACHE_OK, which is 0, or an error code. A
failure leaves the outputs untouched, and *kcache_last_error*() then returns the
calling thread's error, with a message and the compiler's log.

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
