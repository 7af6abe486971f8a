#include "client/cli/launch/type_check.h"

#include "proto/cuda/diagnostics.h"
#include "util/text.h"

/* Signs are let pass. */
static const struct element_type *type_of_parameter(struct span parameter) {
    static const char *const names[][2] = {
        {"float", "f32"}, {"double", "f64"}, {"__half", "f16"}, {"__nv_bfloat16", "bf16"},
        {"short", "i16"}, {"int", "i32"},    {"long", "i64"},   {"long long", "i64"},
    };
    SCOPED_BUFFER(plain);
    text_append_replacing(&plain, parameter, span_text(" const"), span_text(""));
    struct span name = span_trim(buffer_span(&plain), " ");
    name.size -= name.size > 0 && strchr("*&", name.data[name.size - 1]);
    span_strip(&name, "unsigned ");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (span_is(name, names[i][0]))
            return element_type_named(span_text(names[i][1]));
    }
    return NULL;
}

/* Takes the last parameter off a list whose closing parenthesis is gone. */
static struct span take_last_parameter(struct span *list) {
    size_t start = list->size;
    for (int depth = 0; start > 0 && (depth > 0 || !strchr(",(", list->data[start - 1])); start--)
        depth += (strchr(">)", list->data[start - 1]) != NULL) -
                 (strchr("<(", list->data[start - 1]) != NULL);
    struct span parameter = span_skip(*list, start);
    list->size = start - (start > 0);
    return span_trim(parameter, " ");
}

static bool fits(const struct element_type *given, const struct element_type *wanted) {
    bool is_raw_bytes = given->kind == 'u' && given->size == 1;
    char kind = (char)(given->kind == 'u' ? 'i' : given->kind == 'c' ? 'f' : given->kind);
    return is_raw_bytes ||
           (kind == wanted->kind && given->size == wanted->size * (given->kind == 'c' ? 2 : 1));
}

void append_type_warnings(struct buffer *out, const kcache_kernel *kernel,
                          const struct launch_arguments *arguments) {
    struct span list = span_text(kernel->signature);
    if (list.size == 0 || list.data[--list.size] != ')' ||
        arguments->arg_count != kernel->param_count)
        return;
    for (size_t position = arguments->arg_count; position > 0; position--) {
        struct span parameter = take_last_parameter(&list);
        const struct element_type *wanted = type_of_parameter(parameter);
        const struct element_type *given = arguments->args[position - 1].array.type;
        if (wanted && given && !fits(given, wanted))
            buffer_printf(
                out, WARNING_PREFIX "argument %zu is %s, but %s takes %.*s there; make it %s\n",
                position, given->name, kernel->name, SPAN_FORMAT(parameter), wanted->name);
    }
}
