#include "client/lib/personalize.h"

#include <stdio.h>

#include "util/text.h"

/* In a mangled symbol, a name has its length before it. */
static struct span restore(struct buffer *out, struct span text, const struct amendment *amendment,
                           bool is_mangled) {
    buffer_append(out, text);
    for (size_t i = 0; i < amendment->any_name_count; i++) {
        CLEANUP(buffer_free) struct buffer before = buffer_take(out);
        SCOPED_BUFFER(fixed);
        SCOPED_BUFFER(own);
        if (is_mangled) {
            buffer_printf(&fixed, "%d", snprintf(NULL, 0, ANY_NAME_FORMAT, i));
            buffer_printf(&own, "%zu", strlen(amendment->any_names[i]));
        }
        buffer_printf(&fixed, ANY_NAME_FORMAT, i);
        buffer_append_text(&own, amendment->any_names[i]);
        out->failed = before.failed || fixed.failed || own.failed;
        if (!out->failed)
            text_append_replacing(out, buffer_span(&before), buffer_span(&fixed),
                                  buffer_span(&own));
    }
    return buffer_span(out);
}

/* Restores the names in each record of a list, but for the one field that is a symbol. */
static struct span restore_list(struct buffer *out, struct span list, const struct schema *schema,
                                size_t symbol_offset, const struct amendment *amendment) {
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
                *member = restore(&texts[i], *member, amendment, false);
        }
        wire_list_add_message(out, schema, &record);
        for (size_t i = 0; i < MOST_FIELDS; i++) {
            out->failed |= texts[i].failed;
            buffer_free(&texts[i]);
        }
    }
    return buffer_span(out);
}

/* So that a kernel is also found by the symbol that it would have had. */
static void add_own_symbols(struct buffer *lowered_names, struct span kernels,
                            const struct amendment *amendment) {
    for (struct kernel_record kernel; wire_list_next_message(&kernels, &kernel_schema, &kernel);) {
        SCOPED_BUFFER(own);
        bool is_mangled = span_starts_with(kernel.symbol, span_text("_Z"));
        if (!span_equal(restore(&own, kernel.symbol, amendment, is_mangled), kernel.symbol))
            wire_list_add_message(lowered_names, &named_text_schema,
                                  &(struct named_text){buffer_span(&own), kernel.symbol});
    }
}

kcache_error *module_personalize(kcache_module *module, const struct amendment *amendment) {
    struct module_body *body = &module->body;
    struct buffer *own = module->personalized;
    if (amendment->notes.size + amendment->explanation.size + amendment->any_name_count == 0)
        return NULL;
    restore(&own[PERSONALIZED_EXPLANATION], amendment->explanation, amendment, false);
    module->explanation = buffer_text(&own[PERSONALIZED_EXPLANATION]);
    buffer_append(&own[PERSONALIZED_LOG], amendment->notes);
    body->log = restore(&own[PERSONALIZED_LOG], body->log, amendment, false);
    buffer_text(&own[PERSONALIZED_LOG]);
    if (amendment->any_name_count > 0) {
        restore_list(&own[PERSONALIZED_LOWERED], body->lowered_names, &named_text_schema,
                     offsetof(struct named_text, text), amendment);
        add_own_symbols(&own[PERSONALIZED_LOWERED], body->kernels, amendment);
        body->lowered_names = buffer_span(&own[PERSONALIZED_LOWERED]);
        body->kernels = restore_list(&own[PERSONALIZED_KERNELS], body->kernels, &kernel_schema,
                                     offsetof(struct kernel_record, symbol), amendment);
        body->globals = restore_list(&own[PERSONALIZED_GLOBALS], body->globals, &global_schema,
                                     offsetof(struct global_record, symbol), amendment);
        body->non_kernels = restore_list(&own[PERSONALIZED_NON_KERNELS], body->non_kernels,
                                         &non_kernel_schema, SIZE_MAX, amendment);
    }
    for (size_t i = 0; i < PERSONALIZED_PARTS; i++) {
        if (own[i].failed)
            return error_no_memory();
    }
    return module_read_kernels(module);
}

kcache_error *error_personalized(const kcache_error *error, const struct amendment *amendment) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(log);
    buffer_append(&log, amendment->notes);
    restore(&log, span_of(error->log, error->log_size), amendment, false);
    restore(&message, span_text(error->message), amendment, false);
    return message.failed || log.failed
               ? error_no_memory()
               : error_with_log(error->code, buffer_span(&message), buffer_span(&log));
}
