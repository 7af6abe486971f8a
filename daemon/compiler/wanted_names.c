#include "daemon/compiler/wanted_names.h"

#include "daemon/compiler/demangle.h"
#include "daemon/compiler/diagnosis.h"
#include "proto/advice.h"
#include "proto/names.h"

/* NVRTC takes neither a mangled symbol nor a signature, but their template can be instantiated. */
static void append_expression(struct buffer *out, struct span name) {
    SCOPED_BUFFER(signature);
    demangle(&signature, name);
    struct span spelled = buffer_span(&signature), bare = signature_name(spelled);
    bool is_cast = span_contains(spelled, "_cast<") || span_starts_with(spelled, span_text("("));
    if (is_cast || bare.size == spelled.size ? span_equal(spelled, name) : span_contains(bare, "<"))
        buffer_append(out, is_cast ? spelled : bare);
}

void wanted_list_expressions(const struct job_message *job, struct buffer *expressions) {
    wire_for_each (name, job->name_expressions) {
        SCOPED_BUFFER(expression);
        append_expression(&expression, name);
        /* A unit is not compiled twice for a plain name that belongs to another. */
        bool is_needed =
            !(job->flags & COMPILE_UNIT) || span_contains(buffer_span(&expression), "<");
        if (expression.size > 0 && is_needed && !memchr(expression.data, '\n', expression.size))
            wire_list_add(expressions, buffer_span(&expression));
    }
}

/* The line before the one that quotes the expression has the error. */
static struct span find_refusal(struct span log, struct span expression) {
    for (struct span previous = span_text(""); log.size > 0;) {
        struct span line = span_cut(&log, '\n'), quoted = line;
        if (span_strip(&quoted, "  #pragma nv_mangled_name") && names_equal(quoted, expression) &&
            span_skip_past(&previous, "error: "))
            return previous;
        previous = line;
    }
    return span_text("");
}

bool wanted_drop_refused(struct buffer *expressions, struct span log) {
    if (!span_starts_with(diagnosis_first_error(log), span_text("__nv_name_map")) ||
        expressions->size == 0)
        return false;
    CLEANUP(buffer_free) struct buffer before = buffer_take(expressions);
    wire_for_each (expression, buffer_span(&before)) {
        if (find_refusal(log, expression).size == 0)
            wire_list_add(expressions, expression);
    }
    if (expressions->size == before.size) /* the log blames none that can be told */
        expressions->size = 0;
    return true;
}

static bool is_declared_template(struct span absentees, struct span name) {
    for (struct absentee_record absentee;
         wire_list_next_message(&absentees, &absentee_schema, &absentee);) {
        if (absentee.absence == ABSENT_TEMPLATE &&
            span_equal(absentee.name, names_identifier(name)))
            return true;
    }
    return false;
}

static bool resolve_one(struct product *product, struct span name, struct span refusal_log) {
    SCOPED_BUFFER(problem);
    SCOPED_BUFFER(global_problem);
    struct module_body body = product_body(product);
    struct kernel_record kernel;
    struct global_record global;
    size_t index = 0;
    bool is_kernel = names_find_kernel(&body, name.data, &index, &kernel, &problem);
    if (is_kernel || names_find_global(&body, name.data, &global, &global_problem)) {
        if (!names_lowered(&body, name.data))
            wire_list_add_message(
                &product->lowered_names, &named_text_schema,
                &(struct named_text){name, is_kernel ? kernel.symbol : global.symbol});
        return true;
    }
    struct span refusal = find_refusal(refusal_log, name);
    if (refusal.size > 0 && span_contains(name, "<") &&
        is_declared_template(body.absentees, name)) {
        buffer_append(&product->log, refusal_log);
        return product_fail(
            product, FAILURE_NOT_FOUND,
            "%s cannot be instantiated: %.*s; check its template arguments, and give "
            "its namespace",
            name.data, SPAN_FORMAT(refusal));
    }
    return product_fail(
        product, FAILURE_NOT_FOUND, "%s",
        buffer_text(name.data[0] == '&' && global_problem.size ? &global_problem : &problem));
}

static void warn_of_no_kernel(struct product *product) {
    SCOPED_BUFFER(warning);
    struct module_body body = product_body(product);
    struct absentee_record absentee, best = {0};
    for (struct span rest = body.absentees;
         wire_list_next_message(&rest, &absentee_schema, &absentee);) {
        if (!best.absence ||
            (best.absence == ABSENT_DEVICE_FUNCTION && absentee.absence != best.absence))
            best = absentee;
    }
    buffer_append_text(&warning, "the module has no kernel: ");
    if (best.absence)
        names_explain_absentee(&body, &best, &warning);
    else
        buffer_append_text(&warning, "the source defines no __global__ function");
    product_remark(product, WARNING_PREFIX, buffer_text(&warning));
}

bool wanted_resolve(const struct job_message *job, struct product *product,
                    struct span refusal_log) {
    bool has_table = product->cubin.size + product->ptx.size + product->image.size > 0;
    if (job->flags & COMPILE_UNIT)
        return true;
    wire_for_each (name, job->name_expressions) {
        struct module_body body = product_body(product);
        /* What NVRTC lowered is there, even a device function's address, or in bare LTO-IR. */
        if (!(job->link_inputs.size == 0 && names_lowered(&body, name.data)) &&
            !resolve_one(product, name, refusal_log))
            return false;
    }
    bool is_for_linking =
        job->link_inputs.size == 0 && (wire_list_has(job->options, span_text("-rdc=true")) ||
                                       wire_list_has(job->options, span_text("-dlto")));
    if (has_table && product->symbols.kernels.size == 0 && !is_for_linking)
        warn_of_no_kernel(product);
    return true;
}
