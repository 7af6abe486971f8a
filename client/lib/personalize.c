#include "client/lib/personalize.h"

#include <stdio.h>

#include "util/text.h"

/* Appends `text` to `out`, and replaces each placeholder in `out` with its any-name. In a mangled
 * symbol, the length before the name changes too. */
static struct span restore(struct buffer *out, struct span text,
                           const struct personalization *extras, bool is_mangled) {
    buffer_append(out, text);
    for (size_t i = 0; i < extras->any_name_count; i++) {
        CLEANUP(buffer_free) struct buffer before = buffer_take(out);
        SCOPED_BUFFER(placeholder);
        SCOPED_BUFFER(own);
        if (is_mangled) {
            buffer_printf(&placeholder, "%d", snprintf(NULL, 0, ANY_NAME_FORMAT, i));
            buffer_printf(&own, "%zu", strlen(extras->any_names[i]));
        }
        buffer_printf(&placeholder, ANY_NAME_FORMAT, i);
        buffer_append_text(&own, extras->any_names[i]);
        out->failed = before.failed || placeholder.failed || own.failed;
        if (!out->failed)
            text_append_replacing(out, buffer_span(&before), buffer_span(&placeholder),
                                  buffer_span(&own));
    }
    return buffer_span(out);
}

/* Restores the any-names in each record of a list, except in the symbol, which the driver needs. */
static struct span restore_list(struct buffer *out, struct span list, const struct schema *schema,
                                size_t symbol_offset, const struct personalization *extras) {
    enum { MOST_FIELDS = 8 };
    union {
        struct kernel_record kernel;
        struct global_record global;
        struct non_kernel_record non_kernel;
        struct named_text lowered;
    } record;
    while (wire_list_next_message(&list, schema, &record)) {
        struct buffer texts[MOST_FIELDS] = {0};
        for (size_t i = 0; i < schema->field_count && i < MOST_FIELDS; i++) {
            struct span *member = (struct span *)((char *)&record + schema->fields[i].offset);
            if (schema->fields[i].type == FIELD_BYTES && schema->fields[i].offset != symbol_offset)
                *member = restore(&texts[i], *member, extras, false);
        }
        wire_list_add_message(out, schema, &record);
        for (size_t i = 0; i < MOST_FIELDS; i++) {
            out->failed |= texts[i].failed;
            buffer_free(&texts[i]);
        }
    }
    return buffer_span(out);
}

/* Lets a kernel be found by the symbol that it would have had without the placeholders. */
static void add_own_symbols(struct buffer *lowered_names, struct span kernels,
                            const struct personalization *extras) {
    for (struct kernel_record kernel; wire_list_next_message(&kernels, &kernel_schema, &kernel);) {
        SCOPED_BUFFER(own);
        bool is_mangled = span_starts_with(kernel.symbol, span_text("_Z"));
        if (!span_equal(restore(&own, kernel.symbol, extras, is_mangled), kernel.symbol))
            wire_list_add_message(lowered_names, &named_text_schema,
                                  &(struct named_text){buffer_span(&own), kernel.symbol});
    }
}

kcache_error *module_personalize(kcache_module *module, const struct personalization *extras) {
    struct module_body *body = &module->body;
    struct buffer *own = module->personalized;
    if (extras->notes.size + extras->explanation.size + extras->any_name_count == 0)
        return NULL;
    restore(&own[OWN_EXPLANATION], extras->explanation, extras, false);
    module->explanation = buffer_text(&own[OWN_EXPLANATION]);
    buffer_append(&own[OWN_LOG], extras->notes);
    body->log = restore(&own[OWN_LOG], body->log, extras, false);
    buffer_text(&own[OWN_LOG]);
    if (extras->any_name_count > 0) {
        restore_list(&own[OWN_LOWERED], body->lowered_names, &named_text_schema,
                     offsetof(struct named_text, text), extras);
        add_own_symbols(&own[OWN_LOWERED], body->kernels, extras);
        body->lowered_names = buffer_span(&own[OWN_LOWERED]);
        body->kernels = restore_list(&own[OWN_KERNELS], body->kernels, &kernel_schema,
                                     offsetof(struct kernel_record, symbol), extras);
        body->globals = restore_list(&own[OWN_GLOBALS], body->globals, &global_schema,
                                     offsetof(struct global_record, symbol), extras);
        body->non_kernels = restore_list(&own[OWN_NON_KERNELS], body->non_kernels,
                                         &non_kernel_schema, SIZE_MAX, extras);
    }
    for (size_t i = 0; i < OWN_END; i++) {
        if (own[i].failed)
            return error_no_memory();
    }
    return module_read_kernels(module);
}

kcache_error *error_personalized(const kcache_error *error, const struct personalization *extras) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(log);
    buffer_append(&log, extras->notes);
    restore(&log, span_of(error->log, error->log_size), extras, false);
    restore(&message, span_text(error->message), extras, false);
    return message.failed || log.failed
               ? error_no_memory()
               : error_with_log(error->code, buffer_span(&message), buffer_span(&log));
}
