#include "client/cli/launch/npy.h"

#include <ctype.h>
#include <strings.h>

#include "util/ranges.h"

static const char magic[] = "\x93NUMPY";
static const char damaged[] = "has a damaged header";

enum { VERSION_BYTES = 2, HEADER_ALIGNMENT = 64 };

bool npy_has_magic(struct span file) {
    return span_starts_with(file, span_text(magic));
}

bool npy_has_ending(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && strcasecmp(ending, ".npy") == 0;
}

/* Takes everything before the elements off `file`. */
static bool take_header(struct span *file, struct span *header) {
    uint32_t size = 0;
    if (!span_strip(file, magic) || file->size < VERSION_BYTES + sizeof size)
        return false;
    char version = file->data[0];
    size_t width = version == 1 ? sizeof(uint16_t) : sizeof(uint32_t);
    memcpy(&size, file->data + VERSION_BYTES, width);
    *file = span_skip(*file, VERSION_BYTES + width);
    if (version < 1 || version > 3 || size > file->size)
        return false;
    *header = span_of(file->data, size);
    *file = span_skip(*file, size);
    return true;
}

/* The header is a Python dict. Returns its text from the key's value on, or an empty span. */
static struct span value_at(struct span header, const char *key) {
    span_skip_past(&header, key);
    span_skip_past(&header, ":");
    return span_trim(header, " ");
}

static bool read_count(struct span text, size_t *count) {
    *count = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit((unsigned char)text.data[i]) || __builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, text.data[i] - '0', count))
            return false;
    }
    return text.size > 0;
}

static bool read_shape(struct span value, struct array *array) {
    if (!span_strip(&value, "(") || !span_contains(value, ")"))
        return false;
    array->dimensions = 0;
    for (struct span rest = span_trim(span_cut(&value, ')'), " "); rest.size > 0;) {
        struct span side = span_trim(span_cut(&rest, ','), " L"); /* Python 2 wrote 3L */
        if (array->dimensions == MOST_DIMENSIONS ||
            !read_count(side, &array->shape[array->dimensions++]))
            return false;
    }
    return true;
}

static const struct element_type *read_type(struct span value, bool *is_big_endian) {
    size_t size = 0;
    if (value.size == 0 || (value.data[0] != '\'' && value.data[0] != '"'))
        return NULL;
    char quote = value.data[0];
    value = span_skip(value, 1);
    value = span_cut(&value, quote);
    *is_big_endian = span_starts_with(value, span_text(">"));
    value = span_trim(value, "<>|=");
    if (span_is(value, "V2")) /* as ml_dtypes saves bfloat16 */
        return element_type_of('B', 2);
    return value.size > 0 && value.data[0] != 'B' && read_count(span_skip(value, 1), &size)
               ? element_type_of(value.data[0], size)
               : NULL;
}

static void swap_bytes(struct array *array) {
    size_t width = array->type->size / (array->type->kind == 'c' ? 2 : 1);
    for (size_t at = 0; at < array->bytes.size; at += width) {
        for (char *low = array->bytes.data + at, *high = low + width - 1; low < high;
             low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}

/* Converts from Fortran's column-major order, in which np.save writes a transposed array. */
static bool reorder_for_c(struct array *array) {
    CLEANUP(buffer_free) struct buffer fortran = buffer_take(&array->bytes);
    size_t size = array->type->size;
    if (!buffer_reserve(&array->bytes, fortran.size))
        return false;
    array->bytes.size = fortran.size;
    for (size_t from = 0; from < fortran.size / size; from++) {
        size_t to = 0;
        for (size_t axis = 0, rest = from; axis < array->dimensions; rest /= array->shape[axis++])
            to = to * array->shape[axis] + rest % array->shape[axis];
        memcpy(array->bytes.data + to * size, fortran.data + from * size, size);
    }
    return true;
}

const char *npy_read(struct array *array) {
    struct span elements = buffer_span(&array->bytes), header;
    bool is_big_endian = false;
    size_t size = 0;
    if (!take_header(&elements, &header))
        return damaged;
    array->type = read_type(value_at(header, "descr"), &is_big_endian);
    if (!array->type)
        return "does not hold plain numbers; save it with astype(np.float32) or view(np.uint8)";
    if (!read_shape(value_at(header, "shape"), array))
        return damaged;
    struct span order = value_at(header, "fortran_order");
    bool is_fortran = span_strip(&order, "True");
    if (!is_fortran && !span_strip(&order, "False"))
        return damaged;
    if (!array_size(array, &size) || elements.size < size)
        return "is cut short";
    if (elements.size > size)
        return "holds more than one array; save each in a file of its own";
    memmove(array->bytes.data, elements.data, size);
    array->bytes.size = size;
    if (is_big_endian)
        swap_bytes(array);
    return !is_fortran || reorder_for_c(array) ? NULL : "does not fit in memory";
}

void npy_append_header(struct buffer *out, const struct array *array) {
    SCOPED_BUFFER(dict);
    const struct element_type *type = array->type;
    buffer_printf(&dict, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                  type->size == 1 ? '|' : '<', type->kind == 'B' ? 'u' : type->kind, type->size);
    for (size_t i = 0; i < array->dimensions; i++)
        buffer_printf(&dict, "%s%zu", i ? ", " : "", array->shape[i]);
    buffer_printf(&dict, "%s), }", array->dimensions == 1 ? "," : "");
    size_t before = strlen(magic) + VERSION_BYTES + sizeof(uint16_t);
    uint16_t size = (uint16_t)(round_up(before + dict.size + 1, HEADER_ALIGNMENT) - before);
    buffer_append_text(out, magic);
    buffer_append(out, span_of("\1\0", VERSION_BYTES));
    buffer_append(out, span_of(&size, sizeof size));
    buffer_printf(out, "%-*s\n", size - 1, buffer_text(&dict));
}
