#include "client/cli/launch/launch_report.h"

enum { MOST_SHOWN = 32, SHOWN_AT_EACH_END = 4, MOST_IN_JSON = 1024 };

static size_t element_count(const struct array *array) {
    return array->bytes.size / array->type->size;
}

static void append_element(struct buffer *out, const struct array *array, size_t index) {
    element_format(array->type, array->bytes.data + index * array->type->size, out);
}

static void print_buffer(const struct kernel_arg *arg, size_t position) {
    SCOPED_BUFFER(line);
    const struct array *array = &arg->array;
    size_t count = element_count(array);
    buffer_printf(&line, "  argument %zu  %s[", position, array->type->name);
    for (size_t i = 0; i < array->dimensions; i++)
        buffer_printf(&line, "%s%zu", i ? "x" : "", array->shape[i]);
    buffer_append_text(&line, "] ");
    for (size_t i = 0; i < count; i++) {
        if (count > MOST_SHOWN && i == SHOWN_AT_EACH_END) {
            buffer_append_text(&line, " ...");
            i = count - SHOWN_AT_EACH_END;
        }
        buffer_append_text(&line, " ");
        append_element(&line, array, i);
    }
    if (!arg->has_changed)
        buffer_append_text(&line, "  (unchanged)");
    if (arg->output_path)
        buffer_printf(&line, "  -> %s", arg->output_path);
    print_text(stdout, "%s\n", buffer_text(&line));
}

void launch_print_summary(const struct launch_arguments *arguments,
                          const struct launch_outcome *outcome) {
    bool is_long = outcome->gpu_seconds >= 1e-3;
    print_lines(stdout, outcome->printed);
    print_text(stdout, "%s: %.*f %s on the GPU\n", outcome->kernel->name, is_long ? 3 : 1,
               outcome->gpu_seconds * (is_long ? 1e3 : 1e6), is_long ? "ms" : "us");
    for (size_t i = 0; i < arguments->arg_count; i++) {
        if (arguments->args[i].is_buffer)
            print_buffer(&arguments->args[i], i + 1);
    }
}

/* JSON has no number for inf, nan or 1+2j, so those are strings. */
static cJSON *describe_values(const struct array *array) {
    cJSON *values = cJSON_CreateArray();
    for (size_t i = 0; i < element_count(array); i++) {
        SCOPED_BUFFER(text);
        append_element(&text, array, i);
        const char *value = buffer_text(&text);
        cJSON_AddItemToArray(values, strpbrk(value, "nj") ? cJSON_CreateString(value)
                                                          : cJSON_CreateRaw(value));
    }
    return values;
}

static cJSON *describe_buffer(const struct kernel_arg *arg, size_t position) {
    const struct array *array = &arg->array;
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "argument", (double)position);
    cJSON_AddStringToObject(object, "type", array->type->name);
    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (size_t i = 0; i < array->dimensions; i++)
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)array->shape[i]));
    cJSON_AddBoolToObject(object, "changed", arg->has_changed);
    cJSON_AddItemToObject(object, "values",
                          element_count(array) <= MOST_IN_JSON ? describe_values(array)
                                                               : cJSON_CreateNull());
    cJSON_AddItemToObject(object, "file",
                          arg->output_path ? json_text(span_text(arg->output_path))
                                           : cJSON_CreateNull());
    return object;
}

void launch_print_json(const struct launch_arguments *arguments,
                       const struct launch_outcome *outcome) {
    cJSON *root = cJSON_CreateObject();

    cJSON_AddStringToObject(root, "id", kcache_module_id(outcome->module));
    json_add_text(root, "kernel", span_text(outcome->kernel->name));
    json_add_text(root, "log", buffer_span(&outcome->log));
    cJSON_AddNumberToObject(root, "gpu_seconds", outcome->gpu_seconds);
    json_add_text(root, "output", outcome->printed);
    cJSON *buffers = cJSON_AddArrayToObject(root, "buffers");
    for (size_t i = 0; i < arguments->arg_count; i++) {
        if (arguments->args[i].is_buffer)
            cJSON_AddItemToArray(buffers, describe_buffer(&arguments->args[i], i + 1));
    }
    json_print(root);
}
