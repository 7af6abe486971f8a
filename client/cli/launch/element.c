#include "client/cli/launch/element.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static const struct element_type types[] = {
    {"bool", 'b', 1}, {"i8", 'i', 1},  {"u8", 'u', 1},  {"i16", 'i', 2}, {"u16", 'u', 2},
    {"i32", 'i', 4},  {"u32", 'u', 4}, {"i64", 'i', 8}, {"u64", 'u', 8}, {"f16", 'f', 2},
    {"bf16", 'B', 2}, {"f32", 'f', 4}, {"f64", 'f', 8}, {"c64", 'c', 8}, {"c128", 'c', 16},
};

const struct element_type *element_type_named(struct span name) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (span_is(name, types[i].name))
            return &types[i];
    }
    return NULL;
}

const struct element_type *element_type_of(char kind, size_t size) {
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i].kind == kind && types[i].size == size)
            return &types[i];
    }
    return NULL;
}

bool array_size(const struct array *array, size_t *bytes) {
    *bytes = array->type->size;
    for (size_t i = 0; i < array->dimensions; i++) {
        if (__builtin_mul_overflow(*bytes, array->shape[i], bytes))
            return false;
    }
    return true;
}

/* The "short floats", f16 and bf16, differ only in how many of their 16 bits are the fraction. */
static int fraction_bits(char kind) {
    return kind == 'B' ? 7 : 10;
}

static uint16_t short_float_of(double value, int fraction) {
    int bias = (1 << (14 - fraction)) - 1;
    unsigned infinity = 0x7fffU >> fraction << fraction, sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return (uint16_t)(sign | infinity | (isnan(value) ? 1U << (fraction - 1) : 0));
    int exponent = fabs(value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(value);
    /* The significand's leading 1, and any carry from rounding, spill into the exponent field. */
    double bits =
        ldexp(exponent + bias - 1, fraction) + rint(ldexp(fabs(value), fraction - exponent));
    return (uint16_t)(sign | (bits < infinity ? (unsigned)bits : infinity));
}

static double value_of_short_float(uint16_t bits, int fraction) {
    int bias = (1 << (14 - fraction)) - 1, exponent = (bits & 0x7fff) >> fraction;
    int digits = bits & ((1 << fraction) - 1);
    double size = exponent == 0 ? ldexp(digits, 1 - bias - fraction)
                                : ldexp(digits + (1 << fraction), exponent - bias - fraction);
    if (exponent == 2 * bias + 1)
        size = digits ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

union real {
    uint16_t half;
    float single;
    double whole;
};

static double value_of_real(char kind, size_t size, const void *bytes) {
    union real real = {0};
    memcpy(&real, bytes, size);
    return size == sizeof(double)  ? real.whole
           : size == sizeof(float) ? real.single
                                   : value_of_short_float(real.half, fraction_bits(kind));
}

/* Moves `*text` past the number. */
static bool read_real(char kind, size_t size, const char **text, union real *real) {
    char *end = NULL;
    errno = 0;
    double value = strtod(*text, &end);
    bool is_meant_infinite = isinf(value) && errno != ERANGE;
    if (size == sizeof(double))
        real->whole = value;
    else if (size == sizeof(float))
        real->single = strtof(*text, NULL);
    else
        real->half = short_float_of(value, fraction_bits(kind));
    bool has_read = end != *text;
    *text = end;
    return has_read && (is_meant_infinite || !isinf(value_of_real(kind, size, real)));
}

static bool parse_real(const struct element_type *type, const char *text, struct buffer *out) {
    union real real;
    if (!read_real(type->kind, type->size, &text, &real))
        return false;
    buffer_append(out, span_of(&real, type->size));
    return *text == '\0' || strcmp(text, "f") == 0; /* 2.5f, as in C */
}

/* Accepts the forms 1, 2j and 1+2j. */
static bool parse_complex(const struct element_type *type, const char *text, struct buffer *out) {
    union real parts[2] = {{.whole = 0}, {.whole = 0}};
    size_t size = type->size / 2;
    bool is_valid = read_real('f', size, &text, &parts[0]);
    if (strcmp(text, "j") == 0) {
        parts[1] = parts[0];
        parts[0].whole = 0;
    } else if (*text != '\0') {
        is_valid &= (*text == '+' || *text == '-') && read_real('f', size, &text, &parts[1]) &&
                    strcmp(text, "j") == 0;
    }
    buffer_append(out, span_of(&parts[0], size));
    buffer_append(out, span_of(&parts[1], size));
    return is_valid;
}

/* A leading zero does not make the number octal. */
static bool parse_integer(const struct element_type *type, const char *text, struct buffer *out) {
    bool is_negative = *text == '-';
    char *end = NULL;
    text += is_negative || *text == '+';
    errno = 0;
    uint64_t size = strtoull(text, &end, text[0] == '0' && tolower(text[1]) == 'x' ? 16 : 10);
    uint64_t most = type->kind == 'b' ? 1 : UINT64_MAX >> (64 - 8 * type->size);
    most = type->kind == 'i' ? most / 2 + is_negative : is_negative ? 0 : most;
    uint64_t value = is_negative ? -size : size;
    buffer_append(out, span_of(&value, type->size));
    return isdigit((unsigned char)*text) && *end == '\0' && errno == 0 && size <= most;
}

bool element_parse(const struct element_type *type, struct span text, struct buffer *out) {
    SCOPED_BUFFER(copy);
    buffer_append(&copy, span_trim(text, " \t\r\n"));
    const char *word = buffer_text(&copy);
    if (type->kind == 'b' && (strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0))
        word = tolower(word[0]) == 't' ? "1" : "0";
    return type->kind == 'c'          ? parse_complex(type, word, out)
           : strchr("fB", type->kind) ? parse_real(type, word, out)
                                      : parse_integer(type, word, out);
}

static void format_real(char kind, size_t size, const void *bytes, const char *sign,
                        struct buffer *out) {
    enum { MOST_DIGITS = 17 };
    double value = value_of_real(kind, size, bytes);
    char text[40] = "nan";
    for (int digits = 1; !isnan(value) && digits <= MOST_DIGITS; digits++) {
        const char *rest = text;
        union real again;
        snprintf(text, sizeof text, "%.*g", digits, value);
        bool is_plain = !strstr(text, "e+") || fabs(value) >= 1e9; /* 100, and not 1e+02 */
        if (is_plain && read_real(kind, size, &rest, &again) && memcmp(&again, bytes, size) == 0)
            break;
    }
    buffer_printf(out, "%s%s", text[0] == '-' ? "" : sign, text);
}

void element_format(const struct element_type *type, const void *bytes, struct buffer *out) {
    uint64_t whole = 0, sign_bit = 1ULL << (8 * type->size - 1) % 64;
    if (type->kind == 'c') {
        format_real('f', type->size / 2, bytes, "", out);
        format_real('f', type->size / 2, (const char *)bytes + type->size / 2, "+", out);
        buffer_append_text(out, "j");
    } else if (strchr("fB", type->kind)) {
        format_real(type->kind, type->size, bytes, "", out);
    } else {
        memcpy(&whole, bytes, type->size);
        if (type->kind == 'i')
            buffer_printf(out, "%" PRId64, (int64_t)((whole ^ sign_bit) - sign_bit));
        else
            buffer_printf(out, "%" PRIu64, whole);
    }
}
