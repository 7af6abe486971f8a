/* Turns bytes that came from users into text that is safe where it is going. */
#pragma once

#include "util/buffer.h"

/* A quoted JSON string. Bytes that are not UTF-8 become U+FFFD. */
void text_append_json(struct buffer *out, struct span text);

/* For a terminal or a log: control characters and bytes that are not UTF-8 become \xNN. */
void text_append_line(struct buffer *out, struct span text);

/* The same, but newlines and tabs pass, and a NUL is dropped. */
void text_append_lines(struct buffer *out, struct span text);

/* Appends `text` with every `old` in it replaced. */
void text_append_replacing(struct buffer *out, struct span text, struct span old, struct span new);

/* `out` needs room for two digits a byte, and a NUL. */
void text_write_hex(char *out, struct span bytes);
void text_append_hex(struct buffer *out, struct span bytes);

/* Reads exactly `size` bytes' worth of hex digits. */
bool text_parse_hex(const char *text, unsigned char *bytes, size_t size);

/* "512 B", "1.5 MiB". */
void text_append_size(struct buffer *out, uint64_t bytes);
