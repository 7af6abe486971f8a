/* The kernels and variables of a compiled module, read from its cubin or its PTX. */
#pragma once

#include "proto/messages.h"

/* A zeroed struct is empty. */
struct symbols {
    struct buffer kernels;   /* list of kernel_record */
    struct buffer globals;   /* list of global_record */
    struct buffer undefined; /* list of global_record: what only a link can supply */
    struct buffer functions; /* list of symbols: device functions that other code may call */
    struct buffer writables; /* list of the symbols of variables that a kernel could write */
    struct list_index *plain_kernels; /* made when symbols_have_plain_kernel needs it */
    char arch[16];                    /* "sm_90", or "compute_90" of PTX */
    bool is_linked;                   /* a whole program, which a link would silently leave out */
};

void symbols_free(struct symbols *symbols);

/* These add to `symbols`. The first returns false if the bytes are not a well-formed cubin. */
bool symbols_from_cubin(struct symbols *symbols, struct span cubin);
void symbols_from_ptx(struct symbols *symbols, struct span ptx);

/* Whether the PTX declares each of these symbols and mentions none of them anywhere else. */
bool ptx_only_declares(struct span ptx, struct span symbol_list);

/* cubin.c and ptx.c call these, which demangle the names and skip the toolkit's internal
 * symbols. */
void symbols_add_kernel(struct symbols *symbols, struct kernel_record kernel);
void symbols_add_global(struct symbols *symbols, struct span symbol, uint64_t size);
void symbols_add_writable(struct symbols *symbols, struct span symbol);
void symbols_add_undefined(struct symbols *symbols, struct span symbol);

/* Whether a kernel that is not a template has this identifier. Add no kernel after this call. */
bool symbols_have_plain_kernel(struct symbols *symbols, struct span identifier);

/* Whether libcudadevrt.a defines a function of that name. */
bool symbols_is_runtime_call(struct span symbol);

/* How many of the undefined symbols are the device runtime's. */
size_t symbols_count_runtime_calls(const struct symbols *symbols);

/* Appends the undefined symbols to a list of strings. */
void symbols_list_undefined(const struct symbols *symbols, struct buffer *list);
