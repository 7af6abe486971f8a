#include "util/text.h"

#include <ctype.h>

/* The length of the UTF-8 sequence at the start of `text`, or 0 if it is not a valid one. */
static size_t decode_utf8(struct span text, uint32_t *code_point) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text.data;
    *code_point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.size)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

/* Includes the bidirectional controls, which can reverse the text that follows them. */
static bool is_control(uint32_t code_point) {
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x202a && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069);
}

void text_append_json(struct buffer *out, struct span text) {
    buffer_append_text(out, "\"");
    while (text.size > 0) {
        uint32_t code_point;
        size_t length = decode_utf8(text, &code_point);
        if (length == 0)
            buffer_append_text(out, "\\ufffd");
        else if (code_point == '\n')
            buffer_append_text(out, "\\n");
        else if (code_point == '"' || code_point == '\\')
            buffer_printf(out, "\\%c", (char)code_point);
        else if (is_control(code_point))
            buffer_printf(out, "\\u%04x", code_point);
        else
            buffer_append(out, span_of(text.data, length));
        text = span_skip(text, length ? length : 1);
    }
    buffer_append_text(out, "\"");
}

static void append_printable(struct buffer *out, struct span text, bool keeps_layout) {
    while (text.size > 0) {
        uint32_t code_point;
        size_t length = decode_utf8(text, &code_point);
        bool is_layout = keeps_layout && (code_point == '\n' || code_point == '\t');
        if (length > 0 && (is_layout || !is_control(code_point))) {
            buffer_append(out, span_of(text.data, length));
        } else {
            length = 1;
            if (!keeps_layout || code_point != 0)
                buffer_printf(out, "\\x%02x", (unsigned char)text.data[0]);
        }
        text = span_skip(text, length);
    }
}

void text_append_line(struct buffer *out, struct span text) {
    append_printable(out, text, false);
}

void text_append_lines(struct buffer *out, struct span text) {
    append_printable(out, text, true);
}

void text_append_replacing(struct buffer *out, struct span text, struct span old, struct span new) {
    for (const char *found; (found = memmem(text.data, text.size, old.data, old.size));) {
        size_t before = (size_t)(found - text.data);
        buffer_append(out, span_of(text.data, before));
        buffer_append(out, new);
        text = span_skip(text, before + old.size);
    }
    buffer_append(out, text);
}

static const char hex_digits[] = "0123456789abcdef";

struct span text_take_name(struct span *text) {
    struct span name = span_of(text->data, 0);
    while (name.size < text->size &&
           (isalnum((unsigned char)name.data[name.size]) || name.data[name.size] == '_'))
        name.size++;
    *text = span_skip(*text, name.size);
    return name;
}

void text_write_hex(char *out, struct span bytes) {
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        *out++ = hex_digits[byte >> 4];
        *out++ = hex_digits[byte & 15];
    }
    *out = '\0';
}

void text_append_hex(struct buffer *out, struct span bytes) {
    char *end = buffer_reserve(out, bytes.size * 2);
    if (end) {
        text_write_hex(end, bytes);
        out->size += bytes.size * 2;
    }
}

bool text_parse_hex(const char *text, unsigned char *bytes, size_t size) {
    if (strlen(text) != size * 2 || strspn(text, "0123456789abcdefABCDEF") != size * 2)
        return false;
    memset(bytes, 0, size);
    for (size_t i = 0; i < size * 2; i++) {
        long digit = strchr(hex_digits, text[i] | 0x20) - hex_digits;
        bytes[i / 2] = (unsigned char)(bytes[i / 2] << 4 | digit);
    }
    return true;
}

void text_append_size(struct buffer *out, uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    buffer_printf(out, "%.*f %s", amount != (double)(uint64_t)amount, amount, units[unit]);
}
