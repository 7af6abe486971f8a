/* A compile's result in the client. It never changes, so threads share it freely. */
#pragma once

#include <stdatomic.h>

#include "client/lib/base/error.h"
#include "proto/channel.h"
#include "proto/messages.h"

enum {
    PERSONALIZED_LOG,
    PERSONALIZED_EXPLANATION,
    PERSONALIZED_KERNELS,
    PERSONALIZED_GLOBALS,
    PERSONALIZED_LOWERED,
    PERSONALIZED_NON_KERNELS,
    PERSONALIZED_PARTS
};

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
    struct span bytes; /* after this struct, or a mapping */
    bool is_mapped;
    kcache_module *original;           /* of a twin: it has the bytes */
    kcache_module *shared_lists_owner; /* has the lists that the bytes lack */
    struct module_body body;           /* points into `bytes`, or into `amended` */
    struct buffer personalized[PERSONALIZED_PARTS];
    const char *explanation;
    kcache_kernel *kernels; /* their params follow them */
    size_t kernel_count;
    _Atomic(struct list_index *) indexes[MODULE_LISTS]; /* each is made at its first use */
};

kcache_error *module_from_frame(const struct frame *frame, struct module_message *message,
                                kcache_module **out);

/* The module whose lists the daemon may leave out of later ones. A zeroed one is empty. */
struct shared_lists_owner {
    kcache_module *module;
    struct span lists[SHARED_LISTS]; /* as they came */
};

/* For every module of a connection, in order, and with NULL for one that could not be made. After
 * an -errno the two ends no longer agree. */
int module_share_lists(kcache_module *module, const struct module_message *message,
                       struct shared_lists_owner *shared_lists_owner);

/* Shares the bytes of one that has not been amended. NULL without memory. */
kcache_module *module_twin(kcache_module *original, kcache_origin origin);

/* Makes `kernels` anew from the body. */
kcache_error *module_read_kernels(kcache_module *module);

kcache_error *module_find_kernel(const kcache_module *module, const char *name, size_t *index);
kcache_error *module_find_global(const kcache_module *module, const char *name,
                                 struct global_record *global);
/* For an expression exactly as the request spelled it. */
const char *module_lowered_exactly(const kcache_module *module, const char *expression);
kcache_error *module_check_loadable(const kcache_module *module);
struct span module_image(const kcache_module *module);
bool module_is_same(const kcache_module *a, const kcache_module *b);
kcache_module *module_ref(const kcache_module *module);
