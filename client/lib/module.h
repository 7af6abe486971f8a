/*
 * A module is the result of a compile. It is reference-counted and never changes once the caller
 * has it, so threads share it freely. Its body is the daemon's encoding, read in place.
 *
 * A clone shares the bytes of an original, so that the module cache can keep the original while the
 * clone is personalized for one request (personalize.h).
 */
#pragma once

#include <stdatomic.h>

#include "client/lib/base/error.h"
#include "proto/channel.h"
#include "proto/messages.h"

enum { OWN_LOG, OWN_EXPLANATION, OWN_KERNELS, OWN_GLOBALS, OWN_LOWERED, OWN_NON_KERNELS, OWN_END };

enum module_list {
    LIST_KERNELS,
    LIST_GLOBALS,
    LIST_LOWERED,
    LIST_UNDEFINED,
    LIST_OPTIONS,
    LIST_HEADERS,
    MODULE_LISTS
};

struct kcache_module {
    atomic_uint references;
    char id[MODULE_ID_BYTES * 2 + 1];
    kcache_origin origin;
    uint64_t compile_us;
    struct span bytes; /* the encoded body: after this struct, or in a mapping */
    bool is_mapped;
    bool is_from_nvcc;       /* known only in the reply to a compile */
    bool is_callers_result;  /* `bytes` are the outputs of a caller's job, and `body` is empty */
    kcache_module *original; /* set in a clone */
    kcache_module *shared_lists_owner; /* holds the lists that the daemon left out */
    struct module_body body;           /* points into `bytes` or `personalized` */
    struct buffer personalized[OWN_END];
    const char *explanation;
    kcache_kernel *kernels; /* one allocation, with all params after the kernels */
    size_t kernel_count;
    _Atomic(struct list_index *) indexes[MODULE_LISTS]; /* each made at its first use */
};

/* Makes a module of a MODULE or OFFER frame. `message` points into its payload. */
kcache_error *module_from_frame(const struct frame *frame, struct module_message *message,
                                kcache_module **out);

/* Some lists are long and rarely change. The daemon has each connection keep one module, and leaves
 * lists that equal that module's out of later replies. A zeroed struct keeps no module. */
struct shared_lists_owner {
    kcache_module *module;
    struct span lists[SHARED_LISTS]; /* as they were before personalizing */
};

/* Fills in the lists that were left out, or keeps the module, as `message` says. Call it for every
 * module of a connection in order, with NULL if the module could not be made. After -errno, the two
 * ends disagree about the kept module, and the connection must be closed. */
int module_share_lists(kcache_module *module, const struct module_message *message,
                       struct shared_lists_owner *owner);

/* `original` must not have been personalized. Returns NULL if memory has run out. */
kcache_module *module_clone(kcache_module *original, kcache_origin origin);

/* Rebuilds `kernels` from the body. */
kcache_error *module_read_kernels(kcache_module *module);

kcache_error *module_find_kernel(const kcache_module *module, const char *name, size_t *index);
kcache_error *module_find_global(const kcache_module *module, const char *name,
                                 struct global_record *global);
/* Like kcache_module_lowered_name, but the expression must be spelled exactly as in the request. */
const char *module_lowered_exactly(const kcache_module *module, const char *expression);
kcache_error *module_check_loadable(const kcache_module *module);
struct span module_image(const kcache_module *module);
bool module_is_same(const kcache_module *a, const kcache_module *b);
kcache_module *module_ref(const kcache_module *module);
