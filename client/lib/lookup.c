#include "client/lib/lookup.h"

#include <ctype.h>

enum {
    MOST_NAMES_LISTED = 12
};

/* Equal but for white space. */
static bool same_spelling(const char *a, const char *b) {
    for (;; a++, b++) {
        while (isspace((unsigned char)*a))
            a++;
        while (isspace((unsigned char)*b))
            b++;
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

const char *kcache_module_lowered_name(const kcache_module *module, const char *expression) {
    struct named_text lowered;
    for (struct span rest = module->body.lowered_names;
         expression && wire_list_next_message(&rest, &named_text_schema, &lowered);) {
        if (same_spelling(lowered.name.data, expression))
            return lowered.text.data;
    }
    return NULL;
}

struct name_list {
    struct buffer text;
    size_t count;
};

static void name_list_free(struct name_list *list) {
    buffer_free(&list->text);
}

static void name_list_add(struct name_list *list, const char *name) {
    if (list->count <= MOST_NAMES_LISTED)
        buffer_printf(&list->text, "%s%s", list->count ? ", " : "",
                      list->count < MOST_NAMES_LISTED ? name : "and more");
    list->count++;
}

kcache_error *lookup_kernel(const kcache_module *module, const char *name, size_t *index) {
    const char *lowered = kcache_module_lowered_name(module, name);
    for (size_t i = 0; i < module->kernel_count; i++) {
        if (strcmp(module->kernels[i].symbol, lowered ? lowered : name) == 0) {
            *index = i;
            return NULL;
        }
    }
    CLEANUP(name_list_free) struct name_list matches = {0}, present = {0};
    size_t found = 0;
    for (size_t i = 0; i < module->kernel_count; i++) {
        const kcache_kernel *kernel = &module->kernels[i];
        name_list_add(&present, kernel->name);
        if (same_spelling(kernel->name, name) || same_spelling(kernel->signature, name)) {
            name_list_add(&matches, kernel->signature);
            found = i;
        }
    }
    if (matches.count > 1)
        return error_new(KCACHE_ERROR_NOT_FOUND, "the kernel %s is overloaded; name one of: %s",
                         name, buffer_text(&matches.text));
    if (matches.count == 0)
        return error_new(KCACHE_ERROR_NOT_FOUND, "the module has no kernel %s; it has %s", name,
                         present.count ? buffer_text(&present.text) : "none at all");
    *index = found;
    return NULL;
}

kcache_error *lookup_global(const kcache_module *module, const char *name, const char **symbol) {
    const char *lowered = kcache_module_lowered_name(module, name);
    CLEANUP(name_list_free) struct name_list present = {0};
    struct global_record global;
    for (struct span rest = module->body.globals;
         wire_list_next_message(&rest, &global_schema, &global);) {
        if (span_is(global.symbol, lowered ? lowered : name) ||
            same_spelling(global.name.data, name)) {
            *symbol = global.symbol.data;
            return NULL;
        }
        name_list_add(&present, global.name.data);
    }
    return error_new(KCACHE_ERROR_NOT_FOUND, "the module has no global variable %s; it has %s",
                     name, present.count ? buffer_text(&present.text) : "none at all");
}

kcache_code kcache_module_find_kernel(const kcache_module *module, const char *name,
                                      const kcache_kernel **kernel) {
    size_t index = 0;
    if (!module || !name || !kernel)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_module_find_kernel got a NULL argument");
    kcache_error *error = lookup_kernel(module, name, &index);
    if (!error)
        *kernel = &module->kernels[index];
    return error_raise(error);
}
