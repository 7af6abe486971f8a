#include "daemon/compiler/nvrtc/name_expressions.h"

#include "daemon/compiler/diagnostics/diagnosis.h"
#include "daemon/compiler/symbols/demangle.h"
#include "proto/cuda/kernel_names.h"

/* NVRTC accepts neither a mangled symbol nor a signature, but does accept a cast to a signature. */
static void append_expression(struct buffer *out, struct span name) {
    SCOPED_BUFFER(signature);
    demangle(&signature, name);
    struct span spelled = span_trim(buffer_span(&signature), " "),
                bare = demangle_without_params(spelled);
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

void name_expressions_list(const struct job_message *job, struct buffer *expressions) {
    wire_for_each (name, job->name_expressions) {
        SCOPED_BUFFER(expression);
        append_expression(&expression, name);
        /* A plain name may belong to another unit of the link, and its refusal would cost a
         * retry. */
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

/* The log quotes each refused expression, and has its error on the line before the quote. */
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

bool name_expressions_drop_refused(struct buffer *expressions, struct span log) {
    if (!span_starts_with(diagnosis_first_error(log), span_text("__nv_name_map")) ||
        expressions->size == 0)
        return false;
    CLEANUP(buffer_free) struct buffer before = buffer_take(expressions);
    CLEANUP(refusals_free) struct refusals refusals = refusals_read(log);
    wire_for_each (expression, buffer_span(&before)) {
        if (find_refusal(&refusals, expression).size == 0)
            wire_list_add(expressions, expression);
    }
    if (expressions->size == before.size) /* the log blames no expression that we recognize */
        expressions->size = 0;
    return true;
}

static void add_lowered(struct buffer *list, struct span name, struct span symbol) {
    wire_list_add_message(list, &named_text_schema, &(struct named_text){name, symbol});
}

/* Where a name differs from its expression, gives the name the expression's lowered name. */
static void adopt_lowered(const struct job_message *job, struct job_output *output) {
    SCOPED_BUFFER(adopted);
    struct module_body body = job_output_body(output);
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
    buffer_append(&output->lowered_names, buffer_span(&adopted));
}

struct resolution {
    struct job_output *output;
    struct module_names names;
    struct refusals refusals;
    struct buffer
        lowered; /* new lowered names, kept apart as `names` points into the output's list */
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
    /* LTO-IR and Tile IR have no symbol table that we can read. */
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
    return job_output_fail(resolution->output, FAILURE_NOT_FOUND, "%s", buffer_text(&problem));
}

/* Fails the job if the name is an instance of a template of this source, and NVRTC refused it. */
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
        names_find_non_kernel(resolution->names.body, names_identifier(name));
    if (non_kernel.absence != ABSENT_TEMPLATE)
        return true;
    buffer_append(&resolution->output->log, refusal_log);
    return job_output_fail(
        resolution->output, FAILURE_NOT_FOUND,
        "%s cannot be instantiated: %.*s; write it like %s, with its parameter types "
        "after it if it is overloaded",
        name.data, SPAN_FORMAT(refusal), non_kernel.detail.data);
}

bool name_expressions_resolve(const struct job_message *job, struct job_output *output,
                              struct span refusal_log) {
    if (job->name_expressions.size == 0)
        return true;
    adopt_lowered(job, output);
    struct module_body body = job_output_body(output);
    CLEANUP(resolution_free)
    struct resolution resolution = {.output = output,
                                    .names = {&body, names_index_kernels(body.kernels),
                                              names_index_globals(body.globals),
                                              names_index_texts(body.lowered_names)},
                                    .refusals = refusals_read(refusal_log)};
    bool is_unit = job->flags & COMPILE_UNIT; /* another unit of the link may have the name */
    wire_for_each (name, job->name_expressions) {
        if (!is_unit && resolve_one(&resolution, name))
            continue;
        if (!check_instance(&resolution, name, refusal_log) || !is_unit)
            return false;
    }
    buffer_append(&output->lowered_names, buffer_span(&resolution.lowered));
    return true;
}
