#include "daemon/compiler/name_expressions.h"

#include "daemon/compiler/diagnosis.h"
#include "daemon/compiler/symbols/demangle.h"
#include "proto/cuda/diagnostics.h"
#include "proto/cuda/kernel_names.h"

/* NVRTC takes neither a mangled symbol nor a signature, but it does take a cast to that signature.
 */
static void append_expression(struct buffer *out, struct span name) {
    SCOPED_BUFFER(signature);
    demangle(&signature, name);
    struct span spelled = span_trim(buffer_span(&signature), " "), bare = signature_name(spelled);
    struct span params = span_skip(spelled, bare.size);
    bool is_mangled = !span_equal(buffer_span(&signature), name);
    if (is_mangled && !span_contains(bare, "<"))
        return;
    span_strip(&bare, "void ");
    if (params.size == 0 || span_contains(bare, "_cast<") ||
        span_starts_with(spelled, span_text("(")))
        buffer_append(out, is_mangled ? span_text("") : name);
    else
        buffer_printf(out, "static_cast<void (*)%.*s>(%.*s)", SPAN_FORMAT(params),
                      SPAN_FORMAT(bare));
}

void wanted_list_expressions(const struct job_message *job, struct buffer *expressions) {
    wire_for_each (name, job->name_expressions) {
        SCOPED_BUFFER(expression);
        append_expression(&expression, name);
        /* A unit is not compiled twice for a plain name that belongs to another. */
        bool is_needed = !(job->flags & COMPILE_UNIT) ||
                         span_contains(buffer_span(&expression), "<") ||
                         span_contains(buffer_span(&expression), "(");
        if (expression.size > 0 && is_needed && !memchr(expression.data, '\n', expression.size))
            wire_list_add(expressions, buffer_span(&expression));
    }
}

/* The expressions that a log blames, each with its error. */
struct refusals {
    struct buffer list; /* of named_text */
    struct list_index *index;
};

/* The line before the one that quotes the expression has the error. */
static struct refusals refusals_read(struct span log) {
    struct refusals refusals = {0};
    for (struct span previous = span_text(""); log.size > 0;) {
        struct span line = span_cut(&log, '\n'), quoted = line;
        if (span_strip(&quoted, "  #pragma nv_mangled_name") &&
            span_skip_past(&previous, "error: "))
            wire_list_add_message(&refusals.list, &named_text_schema,
                                  &(struct named_text){quoted, previous});
        previous = line;
    }
    refusals.index = names_index_texts(buffer_span(&refusals.list));
    return refusals;
}

static void refusals_free(struct refusals *refusals) {
    buffer_free(&refusals->list);
    list_index_free(refusals->index);
}

static struct span find_refusal(const struct refusals *refusals, struct span expression) {
    return names_find_text(buffer_span(&refusals->list), refusals->index, expression, names_equal);
}

bool wanted_drop_refused(struct buffer *expressions, struct span log) {
    if (!span_starts_with(diagnosis_first_error(log), span_text("__nv_name_map")) ||
        expressions->size == 0)
        return false;
    CLEANUP(buffer_free) struct buffer before = buffer_take(expressions);
    CLEANUP(refusals_free) struct refusals refusals = refusals_read(log);
    wire_for_each (expression, buffer_span(&before)) {
        if (find_refusal(&refusals, expression).size == 0)
            wire_list_add(expressions, expression);
    }
    if (expressions->size == before.size) /* the log blames none that can be told */
        expressions->size = 0;
    return true;
}

static void add_lowered(struct buffer *list, struct span name, struct span symbol) {
    wire_list_add_message(list, &named_text_schema, &(struct named_text){name, symbol});
}

/* Makes what NVRTC lowered for each name's expression stand for the name too. */
static void adopt_lowered(const struct job_message *job, struct product *product) {
    SCOPED_BUFFER(adopted);
    struct module_body body = product_body(product);
    struct module_names names = {.body = &body, .lowered = names_index_texts(body.lowered_names)};
    wire_for_each (name, job->name_expressions) {
        SCOPED_BUFFER(expression);
        if (names_lowered(&names, name.data))
            continue;
        append_expression(&expression, name);
        const char *symbol = names_lowered(&names, buffer_text(&expression));
        if (symbol)
            add_lowered(&adopted, name, span_text(symbol));
    }
    list_index_free(names.lowered);
    buffer_append(&product->lowered_names, buffer_span(&adopted));
}

struct resolution {
    struct product *product;
    struct module_body body;
    struct module_names names;
    struct refusals refusals;
    struct buffer lowered; /* for the product's list, into which `names` points meanwhile */
};

static void resolution_free(struct resolution *resolution) {
    list_index_free(resolution->names.kernels);
    list_index_free(resolution->names.globals);
    list_index_free(resolution->names.lowered);
    refusals_free(&resolution->refusals);
    buffer_free(&resolution->lowered);
}

static bool resolve_one(struct resolution *resolution, struct span name) {
    SCOPED_BUFFER(problem);
    const struct module_names *names = &resolution->names;
    const struct module_body *body = names->body;
    struct kernel_record kernel;
    struct global_record global;
    size_t index = 0;
    bool is_lowered = names_lowered(names, name.data) != NULL;
    /* No table lists what is in LTO-IR or in Tile IR. */
    if (is_lowered &&
        (body->cubin.size + body->ptx.size + body->image.size == 0 || body->tile_ir.size > 0))
        return true;
    bool is_kernel = names_find_kernel(names, name.data, &index, &kernel, NULL);
    if (is_kernel || names_find_global(names, name.data, &global, NULL)) {
        if (!is_lowered)
            add_lowered(&resolution->lowered, name, is_kernel ? kernel.symbol : global.symbol);
        return true;
    }
    if (name.data[0] == '&')
        names_find_global(names, name.data, &global, &problem);
    else
        names_find_kernel(names, name.data, &index, &kernel, &problem);
    return product_fail(resolution->product, FAILURE_NOT_FOUND, "%s", buffer_text(&problem));
}

/* Fails the product if the name is an instance of its own template that NVRTC refused. */
static bool check_instance(struct resolution *resolution, struct span name,
                           struct span refusal_log) {
    SCOPED_BUFFER(expression);
    if (!span_contains(name, "<"))
        return true;
    append_expression(&expression, name);
    struct span refusal = find_refusal(&resolution->refusals, buffer_span(&expression));
    if (refusal.size == 0)
        return true;
    struct non_kernel_record non_kernel =
        names_find_non_kernel(&resolution->body, names_identifier(name));
    if (non_kernel.absence != ABSENT_TEMPLATE)
        return true;
    buffer_append(&resolution->product->log, refusal_log);
    return product_fail(
        resolution->product, FAILURE_NOT_FOUND,
        "%s cannot be instantiated: %.*s; write it like %s, with its parameter types "
        "after it if it is overloaded",
        name.data, SPAN_FORMAT(refusal), non_kernel.detail.data);
}

static bool resolve_all(const struct job_message *job, struct product *product,
                        struct span refusal_log) {
    adopt_lowered(job, product);
    CLEANUP(resolution_free)
    struct resolution resolution = {
        .product = product, .body = product_body(product), .refusals = refusals_read(refusal_log)};
    const struct module_body *body = &resolution.body;
    resolution.names = (struct module_names){body, names_index_kernels(body->kernels),
                                             names_index_globals(body->globals),
                                             names_index_texts(body->lowered_names)};
    bool is_unit = job->flags & COMPILE_UNIT; /* another unit may have the name */
    wire_for_each (name, job->name_expressions) {
        if (!is_unit && resolve_one(&resolution, name))
            continue;
        if (!check_instance(&resolution, name, refusal_log) || !is_unit)
            return false;
    }
    buffer_append(&product->lowered_names, buffer_span(&resolution.lowered));
    return true;
}

static void warn_of_no_kernel(struct product *product) {
    SCOPED_BUFFER(warning);
    struct module_body body = product_body(product);
    struct non_kernel_record non_kernel = names_find_non_kernel(&body, span_text(""));
    buffer_append_text(&warning, "the module has no kernel: ");
    if (non_kernel.absence)
        names_explain_non_kernel(&body, &non_kernel, &warning);
    else
        buffer_append_text(&warning, "the source defines no __global__ function");
    product_remark(product, WARNING_PREFIX, buffer_text(&warning));
}

bool wanted_resolve(const struct job_message *job, struct product *product,
                    struct span refusal_log) {
    if (job->name_expressions.size > 0 && !resolve_all(job, product, refusal_log))
        return false;
    bool is_for_linking =
        job->link_inputs.size == 0 && (wire_list_has(job->options, span_text("-rdc=true")) ||
                                       wire_list_has(job->options, span_text("-dlto")));
    if (product->tile_ir.size > 0 && product->cubin.size + product->ptx.size > 0)
        product_remark(product, NOTE_PREFIX,
                       "tile kernels are in the Tile IR alone, and not in the cubin or the PTX; "
                       "--emit tileir writes it");
    else if (product->symbols.kernels.size + product->tile_ir.size == 0 && !is_for_linking)
        warn_of_no_kernel(product);
    return true;
}
