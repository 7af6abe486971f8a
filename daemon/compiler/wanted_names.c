#include "daemon/compiler/wanted_names.h"

#include "daemon/compiler/demangle.h"
#include "daemon/compiler/diagnosis.h"
#include "proto/advice.h"
#include "proto/names.h"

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

/* Makes what NVRTC lowered for a name's expression stand for the name too. */
static void adopt_lowered(struct product *product, struct span name, const char *expression) {
    SCOPED_BUFFER(symbol);
    struct module_body body = product_body(product);
    buffer_append_text(&symbol,
                       names_lowered(&body, name.data) ? NULL : names_lowered(&body, expression));
    if (symbol.size > 0)
        wire_list_add_message(&product->lowered_names, &named_text_schema,
                              &(struct named_text){name, buffer_span(&symbol)});
}

static bool resolve_one(struct product *product, struct span name) {
    SCOPED_BUFFER(problem);
    SCOPED_BUFFER(global_problem);
    struct module_body body = product_body(product);
    struct kernel_record kernel;
    struct global_record global;
    size_t index = 0;
    bool is_kernel = names_find_kernel(&body, name.data, &index, &kernel, &problem);
    if (!is_kernel && !names_find_global(&body, name.data, &global, &global_problem))
        return product_fail(product, FAILURE_NOT_FOUND, "%s",
                            buffer_text(name.data[0] == '&' ? &global_problem : &problem));
    if (!names_lowered(&body, name.data))
        wire_list_add_message(
            &product->lowered_names, &named_text_schema,
            &(struct named_text){name, is_kernel ? kernel.symbol : global.symbol});
    return true;
}

static bool check_name(const struct job_message *job, struct product *product, struct span name,
                       struct span refusal_log) {
    SCOPED_BUFFER(expression);
    append_expression(&expression, name);
    adopt_lowered(product, name, buffer_text(&expression));
    struct module_body body = product_body(product);
    struct absentee_record absentee = names_find_absentee(&body, names_identifier(name));
    struct span refusal = find_refusal(refusal_log, buffer_span(&expression));
    bool is_unit = job->flags & COMPILE_UNIT;
    bool has_table = body.cubin.size + body.ptx.size + body.image.size > 0;
    if (!is_unit && ((!has_table && names_lowered(&body, name.data)) || resolve_one(product, name)))
        return true;
    if (refusal.size == 0 || !span_contains(name, "<") || absentee.absence != ABSENT_TEMPLATE)
        return is_unit;
    buffer_append(&product->log, refusal_log);
    return product_fail(
        product, FAILURE_NOT_FOUND,
        "%s cannot be instantiated: %.*s; write it like %s, with its parameter types "
        "after it if it is overloaded",
        name.data, SPAN_FORMAT(refusal), absentee.detail.data);
}

static void warn_of_no_kernel(struct product *product) {
    SCOPED_BUFFER(warning);
    struct module_body body = product_body(product);
    struct absentee_record absentee = names_find_absentee(&body, span_text(""));
    buffer_append_text(&warning, "the module has no kernel: ");
    if (absentee.absence)
        names_explain_absentee(&body, &absentee, &warning);
    else
        buffer_append_text(&warning, "the source defines no __global__ function");
    product_remark(product, WARNING_PREFIX, buffer_text(&warning));
}

bool wanted_resolve(const struct job_message *job, struct product *product,
                    struct span refusal_log) {
    wire_for_each (name, job->name_expressions) {
        if (!check_name(job, product, name, refusal_log))
            return false;
    }
    bool is_for_linking =
        job->link_inputs.size == 0 && (wire_list_has(job->options, span_text("-rdc=true")) ||
                                       wire_list_has(job->options, span_text("-dlto")));
    if (product->symbols.kernels.size == 0 && !is_for_linking)
        warn_of_no_kernel(product);
    return true;
}
