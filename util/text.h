/* Escapes untrusted bytes for JSON, terminals and logs, and converts hex and sizes. */
#pragma once

#include "util/buffer.h"

/* Appends a quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void text_append_json(struct buffer *out, struct span text);

/* For a terminal or a log: control characters and bytes that are not UTF-8 become \xNN. */
void text_append_line(struct buffer *out, struct span text);

/* Like text_append_line, but newlines and tabs pass, and a NUL is dropped. */
void text_append_lines(struct buffer *out, struct span text);

/* Appends `text` with every `old` in it replaced. */
void text_append_replacing(struct buffer *out, struct span text, struct span old, struct span new);

/* Takes the letters, digits and underscores off the start of `text`. */
struct span text_take_name(struct span *text);

/* `out` needs room for two digits a byte, and a NUL. */
void text_write_hex(char *out, struct span bytes);
void text_append_hex(struct buffer *out, struct span bytes);

/* Fills `bytes` from `text`. False unless the text is exactly 2 * `size` hex digits. */
bool text_parse_hex(const char *text, unsigned char *bytes, size_t size);

/* Appends a size such as "512 B" or "1.5 MiB". */
void text_append_size(struct buffer *out, uint64_t bytes);
