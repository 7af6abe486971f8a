#include "proto/wire.h"

#include <endian.h>
#include <errno.h>

enum { KIND_NUMBER = 1, KIND_BYTES = 2, ALIGNMENT = 8 };

struct field_header {
    uint16_t tag;
    uint16_t kind;
    uint32_t size;
};

static size_t padding_after(size_t size) {
    return ALIGNMENT - size % ALIGNMENT;
}

/* Writes a header whose size end_field fills in, and returns where the value starts. */
static size_t begin_field(struct buffer *out, uint16_t tag, uint16_t kind) {
    struct field_header header = {htole16(tag), htole16(kind), 0};
    buffer_append(out, span_of(&header, sizeof header));
    return out->size;
}

static void end_field(struct buffer *out, size_t start, uint16_t kind) {
    static const char nuls[ALIGNMENT];
    size_t size = out->size - start;
    if (size > UINT32_MAX)
        out->failed = true;
    if (out->failed)
        return;
    uint32_t encoded = htole32((uint32_t)size);
    memcpy(out->data + start - sizeof encoded, &encoded, sizeof encoded);
    if (kind == KIND_BYTES)
        buffer_append(out, span_of(nuls, padding_after(size)));
}

static void put_field(struct buffer *out, uint16_t tag, uint16_t kind, struct span value) {
    size_t start = begin_field(out, tag, kind);
    buffer_append(out, value);
    end_field(out, start, kind);
}

static bool take_field(struct span *in, struct field_header *header, struct span *value) {
    if (in->size < sizeof *header)
        return false;
    memcpy(header, in->data, sizeof *header);
    *header =
        (struct field_header){le16toh(header->tag), le16toh(header->kind), le32toh(header->size)};
    struct span rest = span_skip(*in, sizeof *header);
    size_t length = header->size;
    if (header->kind == KIND_BYTES)
        length += padding_after(length);
    else if (header->kind != KIND_NUMBER || length != sizeof(uint64_t))
        return false;
    if (length > rest.size || (header->kind == KIND_BYTES && rest.data[header->size] != '\0'))
        return false;
    *value = span_of(rest.data, header->size);
    *in = span_skip(rest, length);
    return true;
}

bool wire_next_field(struct span *in, uint16_t *tag, struct span *value) {
    struct field_header header = {0};
    bool is_taken = take_field(in, &header, value);
    *tag = header.tag;
    return is_taken;
}

void wire_encode(struct buffer *out, const struct schema *schema, const void *message) {
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct field *field = &schema->fields[i];
        const void *member = (const char *)message + field->offset;
        if (field->type == FIELD_NUMBER) {
            uint64_t number = htole64(*(const uint64_t *)member);
            if (number != 0)
                put_field(out, field->tag, KIND_NUMBER, span_of(&number, sizeof number));
        } else if (((const struct span *)member)->size > 0) {
            put_field(out, field->tag, KIND_BYTES, *(const struct span *)member);
        }
    }
}

static bool is_list(struct span list) {
    struct span item;
    while (wire_list_next(&list, &item)) {
    }
    return list.size == 0;
}

static bool set_member(void *message, const struct field *field, uint16_t kind, struct span value,
                       bool checks_lists) {
    void *member = (char *)message + field->offset;
    if ((field->type == FIELD_NUMBER) != (kind == KIND_NUMBER))
        return false;
    if (field->type == FIELD_NUMBER) {
        uint64_t number;
        memcpy(&number, value.data, sizeof number);
        *(uint64_t *)member = le64toh(number);
        return true;
    }
    *(struct span *)member = value;
    return field->type == FIELD_BYTES || !checks_lists || is_list(value);
}

static void clear_members(const struct schema *schema, void *message) {
    for (size_t i = 0; i < schema->field_count; i++) {
        void *member = (char *)message + schema->fields[i].offset;
        if (schema->fields[i].type == FIELD_NUMBER)
            *(uint64_t *)member = 0;
        else
            *(struct span *)member = span_of("", 0);
    }
}

static int decode(struct span in, const struct schema *schema, void *message, bool checks_lists) {
    clear_members(schema, message);
    uint16_t last_tag = 0;
    size_t next = 0;
    while (in.size > 0) {
        struct field_header header;
        struct span value;
        if (!take_field(&in, &header, &value) || header.tag <= last_tag)
            return -EBADMSG;
        last_tag = header.tag;
        while (next < schema->field_count && schema->fields[next].tag < header.tag)
            next++;
        if (next < schema->field_count && schema->fields[next].tag == header.tag) {
            if (!set_member(message, &schema->fields[next], header.kind, value, checks_lists))
                return -EBADMSG;
        } else if (schema->mode == SCHEMA_STRICT) {
            return -ENOTSUP;
        }
    }
    return 0;
}

int wire_decode(struct span in, const struct schema *schema, void *message) {
    return decode(in, schema, message, true);
}

int wire_skim(struct span in, const struct schema *schema, void *message) {
    return decode(in, schema, message, false);
}

struct span wire_field_of(struct span value) {
    return span_of(value.data - sizeof(struct field_header),
                   sizeof(struct field_header) + value.size + padding_after(value.size));
}

void wire_list_add(struct buffer *list, struct span item) {
    put_field(list, 0, KIND_BYTES, item);
}

void wire_list_printf(struct buffer *list, const char *format, ...) {
    SCOPED_BUFFER(word);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&word, format, arguments);
    va_end(arguments);
    list->failed |= word.failed;
    wire_list_add(list, buffer_span(&word));
}

void wire_list_add_message(struct buffer *list, const struct schema *schema, const void *message) {
    size_t start = begin_field(list, 0, KIND_BYTES);
    wire_encode(list, schema, message);
    end_field(list, start, KIND_BYTES);
}

bool wire_list_next(struct span *list, struct span *item) {
    struct span rest = *list;
    struct field_header header;
    if (!take_field(&rest, &header, item) || header.tag != 0 || header.kind != KIND_BYTES)
        return false;
    *list = rest;
    return true;
}

bool wire_list_next_message(struct span *list, const struct schema *schema, void *message) {
    struct span rest = *list, item;
    if (!wire_list_next(&rest, &item) || wire_decode(item, schema, message) < 0)
        return false;
    *list = rest;
    return true;
}

size_t wire_list_count(struct span list) {
    size_t count = 0;
    for (struct span item; wire_list_next(&list, &item);)
        count++;
    return count;
}

bool wire_list_has(struct span list, struct span wanted) {
    wire_for_each (item, list) {
        if (span_equal(item, wanted))
            return true;
    }
    return false;
}
