/*
 * The encoding of every message, driven by a table (a schema) for each.
 *
 * A message is a run of fields: a 16-bit tag, a 16-bit kind and a 32-bit size, little-endian,
 * then the value. A number takes eight bytes. Bytes are followed by one to eight NULs, up to a
 * multiple of eight, so a decoded span is also a C string and a cubin is aligned where it lies.
 * A list is bytes that hold a run of fields with tag 0. Zeros and empty values are left out, and
 * tags ascend, so equal messages have equal encodings.
 *
 * Decoding allocates nothing: the spans point into the input.
 */
#pragma once

#include "util/buffer.h"

enum field_type {
    FIELD_NUMBER, /* uint64_t */
    FIELD_BYTES,  /* struct span */
    FIELD_LIST,   /* struct span, checked to be a well-formed list */
};

struct field {
    uint16_t tag;
    enum field_type type;
    size_t offset;
};

struct schema {
    const struct field *fields;
    size_t field_count;
    enum {
        SCHEMA_LENIENT, /* unknown fields are skipped */
        SCHEMA_STRICT,  /* unknown fields are refused, as they could change the meaning */
    } mode;
};

#define FIELD(message, tag, type, member)                                                          \
    { tag, FIELD_##type, offsetof(struct message, member) }
#define SCHEMA(name, mode, ...)                                                                    \
    static const struct field name##_fields[] = {__VA_ARGS__};                                     \
    const struct schema name##_schema = {name##_fields, COUNT_OF(name##_fields), SCHEMA_##mode}

void wire_encode(struct buffer *out, const struct schema *schema, const void *message);

/* Sets every field of `message`. Returns 0, -EBADMSG, or -ENOTSUP for a strict schema. */
int wire_decode(struct span in, const struct schema *schema, void *message);
/* Like wire_decode, but does not check lists. A malformed list then ends early for its reader. */
int wire_skim(struct span in, const struct schema *schema, void *message);

/* Given a decoded value that is not empty, returns its whole field, with header and padding. */
struct span wire_field_of(struct span value);

/* Takes the first field off `in`, whatever its tag. False at the end, or if it is malformed. */
bool wire_next_field(struct span *in, uint16_t *tag, struct span *value);

void wire_list_add(struct buffer *list, struct span item);
void wire_list_printf(struct buffer *list, const char *format, ...) PRINTF_LIKE(2);
void wire_list_add_message(struct buffer *list, const struct schema *schema, const void *message);

/* Takes the first item off `list`. False at the end, or where the rest is malformed. */
bool wire_list_next(struct span *list, struct span *item);
bool wire_list_next_message(struct span *list, const struct schema *schema, void *message);
size_t wire_list_count(struct span list);
bool wire_list_has(struct span list, struct span wanted);

#define wire_for_each(item, list)                                                                  \
    for (struct span item##_rest = (list), (item); wire_list_next(&item##_rest, &(item));)
