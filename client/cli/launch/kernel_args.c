#include "client/cli/launch/kernel_args.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "client/cli/launch/npy.h"
#include "client/cli/shared/output.h"
#include "client/cli/shared/save.h"
#include "util/io.h"
#include "util/text.h"

/* An array is held in this process too. */
static size_t most_array_bytes(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static int refuse_size(const struct kernel_arg *arg, bool as_json) {
    return report_failure(KCACHE_ERROR_LIMIT, as_json,
                          "%s passes the limit of half this machine's memory for an array",
                          arg->word);
}

static bool is_named_npy(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && strcasecmp(ending, ".npy") == 0;
}

static int read_values(struct kernel_arg *arg, struct span values) {
    bool has_more = true;
    while (has_more) {
        has_more = arg->is_buffer && span_contains(values, ",");
        struct span value = has_more ? span_cut(&values, ',') : values;
        if (!element_parse(arg->array.type, value, &arg->array.bytes))
            return report_usage("launch", "in %s, \"%.*s\" is not a value that %s can hold%s",
                                arg->word, SPAN_FORMAT(value), arg->array.type->name,
                                span_contains(value, ",") ? "; a buffer is TYPE:=A,B,C" : "");
    }
    return KEEP_GOING;
}

static int read_struct(struct kernel_arg *arg, const char *digits) {
    struct buffer *bytes = &arg->array.bytes;
    size_t size = strlen(digits) / 2;
    if (!buffer_reserve(bytes, size) || !text_parse_hex(digits, (unsigned char *)bytes->data, size))
        return report_usage("launch", "%s needs two hex digits for each byte", arg->word);
    bytes->size = size;
    return KEEP_GOING;
}

static bool read_shape(struct array *array, const char **text) {
    while (isdigit((unsigned char)**text) && array->dimensions < MOST_DIMENSIONS) {
        char *end = NULL;
        array->shape[array->dimensions++] = strtoull(*text, &end, 10);
        *text = end + (*end == 'x' && isdigit((unsigned char)end[1]));
    }
    return **text == '=' || (**text == '\0' && array->dimensions > 0);
}

/* SHAPE, SHAPE=VALUE, SHAPE=A,B,C or =A,B,C. */
static int make_array(struct kernel_arg *arg, const char *text, bool as_json) {
    struct array *array = &arg->array;
    size_t size = 0, unit = array->type->size;
    if (!read_shape(array, &text))
        return report_usage("launch", "in %s, a size such as 1024 or 32x32 must follow the colon",
                            arg->word);
    int status = read_values(arg, span_text(*text ? text + 1 : "0"));
    if (status != KEEP_GOING)
        return status;
    size_t given = array->bytes.size;
    if (array->dimensions == 0)
        array->shape[array->dimensions++] = given / unit;
    if (!array_size(array, &size) || size > most_array_bytes())
        return refuse_size(arg, as_json);
    if (given != unit && given != size)
        return report_usage("launch", "%s lists %zu values for %zu elements", arg->word,
                            given / unit, size / unit);
    if (!buffer_reserve(&array->bytes, size))
        return refuse_size(arg, as_json);
    for (; given < size; given *= 2)
        memcpy(array->bytes.data + given, array->bytes.data,
               given < size - given ? given : size - given);
    array->bytes.size = size;
    return KEEP_GOING;
}

static int read_npy(struct kernel_arg *arg, const char *path, bool as_json) {
    const struct element_type *wanted = arg->array.type;
    const char *problem = npy_read(&arg->array);
    if (problem)
        return report_failure(KCACHE_ERROR_FILE, as_json, "%s %s", path, problem);
    /* That is how bfloat16 is saved. */
    if (wanted && wanted->kind == 'B' && strcmp(arg->array.type->name, "u16") == 0)
        arg->array.type = wanted;
    if (wanted && wanted != arg->array.type)
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s holds %s, not %s; convert it with astype before saving it", path,
                              arg->array.type->name, wanted->name);
    return KEEP_GOING;
}

static int read_array(struct kernel_arg *arg, const char *path, bool as_json) {
    struct array *array = &arg->array;
    int result = strcmp(path, "-") == 0
                     ? fd_read_all(STDIN_FILENO, most_array_bytes(), &array->bytes)
                     : file_read(path, most_array_bytes(), &array->bytes);
    if (result == -EFBIG)
        return refuse_size(arg, as_json);
    if (result < 0)
        return report_failure(KCACHE_ERROR_FILE, as_json, "cannot read %s: %s", path,
                              strerror(-result));
    if (npy_is_one(buffer_span(&array->bytes)))
        return read_npy(arg, path, as_json);
    if (strcasestr(path, ".npz") && span_starts_with(buffer_span(&array->bytes), span_text("PK")))
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s is an archive of arrays; unzip it, and give the .npy files",
                              path);
    if (is_named_npy(path))
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s is not a .npy file; write it with np.save, or rename raw data",
                              path);
    array->type = array->type ? array->type : element_type_named(span_text("u8"));
    array->shape[array->dimensions++] = array->bytes.size / array->type->size;
    if (array->bytes.size % array->type->size != 0)
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s has %zu bytes, which is no whole number of %s", path,
                              array->bytes.size, array->type->name);
    return KEEP_GOING;
}

int kernel_arg_read(struct kernel_arg *arg, bool as_json) {
    struct span type = span_of(arg->word, strcspn(arg->word, "=:@"));
    char mark = arg->word[type.size];
    const char *rest = arg->word + type.size + (mark != '\0');
    arg->array.type = element_type_named(type);
    arg->is_buffer = mark != '=';
    if (mark == '=' && span_is(type, "bytes"))
        return read_struct(arg, rest);
    if (mark == '@' && (arg->array.type || type.size == 0))
        return read_array(arg, rest, as_json);
    if (mark == '\0')
        return report_usage("launch",
                            "\"%s\" needs a type: i32=7 is a scalar, f32:1024 a buffer of zeros, "
                            "and @x.npy a buffer from a file",
                            arg->word);
    if (!arg->array.type)
        return report_usage("launch", "in %s, \"%.*s\" is not a type; those are %s", arg->word,
                            SPAN_FORMAT(type), element_type_names);
    return arg->is_buffer ? make_array(arg, rest, as_json) : read_values(arg, span_text(rest));
}

int kernel_arg_save(const struct kernel_arg *arg) {
    SCOPED_BUFFER(file);
    if (!is_named_npy(arg->output_path))
        return save_file(arg->output_path, buffer_span(&arg->array.bytes));
    npy_append_header(&file, &arg->array);
    buffer_append(&file, buffer_span(&arg->array.bytes));
    return file.failed ? -ENOMEM : save_file(arg->output_path, buffer_span(&file));
}
