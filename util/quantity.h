/* Parsers of amounts as people type them. Each returns false for any other text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A decimal number from 1 to `most`, with no sign or unit. */
bool parse_count(const char *text, uint64_t most, uint64_t *count);

/* A number of bytes, with units in powers of 1024: "4096", "512M", "1.5 GiB". */
bool parse_size(const char *text, uint64_t *bytes);

/* A duration, which must have a unit: "90s", "30m", "12h", "1.5 days", "2w". */
bool parse_duration(const char *text, uint64_t *microseconds);
