#include "client/dropin/jitlink/library.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "client/dropin/arithmetic.h"
#include "client/dropin/jitlink/watch.h"
#include "client/dropin/locks.h"
#include "client/dropin/report.h"
#include "proto/cuda/build_id.h"

struct span function_name(const char *symbol) {
    struct span rest = span_text(symbol);
    if (span_strip(&rest, "nvJitLink"))
        return rest;
    if (!span_strip(&rest, "__nvJitLink"))
        return span_text("");
    struct span name = span_cut(&rest, '_');
    return rest.size > 0 && span_trim(rest, "0123456789_").size == 0 ? name : span_text("");
}

void *library_function(const struct hooked_library *library, struct span name) {
    for (size_t i = 0; i < library->hook_count; i++) {
        if (span_equal(function_name(library->hooks[i].name), name))
            return library->hooks[i].real;
    }
    return NULL;
}

/* The caller frees the ID. */
static char *watch_and_identify(const char *path) {
    SCOPED_BUFFER(id);
    forks_hold();
    void *handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (handle && watch_install(handle))
        build_id_append(&id, handle);
    if (handle)
        dlclose(handle);
    forks_allow();
    dlerror(); /* the program must not take a failure here for its own */
    return id.failed ? NULL : strdup(buffer_text(&id));
}

struct span library_prepare(struct hooked_library *library) {
    if (!library->state) {
        void *none = NULL;
        char *id = watch_and_identify(library->path);
        if (!atomic_compare_exchange_strong(&library->state, &none, id))
            free(id);
    }
    struct span id = span_text(library->state);
    if (id.size == 0)
        report_warning("kcache cannot see what this program's nvJitLink prints and reads");
    return id;
}

/*
 * The library reads some of these only once, so their present values cannot go into a key. It also
 * reads MAKEFLAGS, LIBNVVM_DISABLE_CONCURRENT_API and OPENSSL_ia32cap, which only affect its speed.
 */
bool library_is_steered(void) {
    static const char *const names[] = {
        "AS_SECURE_LOG_FILE",
        "CAN_FINALIZE_DEBUG",
        "DUMP_KNOBS_TO_FILE",
        "FINALIZER_CUBIE",
        "FINALIZER_USE_LEGACY_ELF_BUILDER",
        "LIBNVVM_NVVM_VERSION",
        "LLVM_OVERRIDE_PRODUCER",
        "NVJITLINK_TRACE_MESSAGES",
        "NVVM_IR_VER_CHK",
        "NV_NVVM_VERSION",
    };
    const char *setting = arithmetic_is_default() ? NULL : ODD_ARITHMETIC;
    for (size_t i = 0; !setting && i < COUNT_OF(names); i++)
        setting = getenv(names[i]) ? names[i] : NULL;
    if (!setting)
        return false;
    SCOPED_BUFFER(cause);
    buffer_printf(&cause, "%s is set, which changes what nvJitLink does", setting);
    report_warning(buffer_text(&cause));
    return true;
}
