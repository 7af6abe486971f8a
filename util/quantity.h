/* Amounts as people type them on a command line. Each returns false for any other text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Digits alone, from 1 to `most`. */
bool parse_count(const char *text, uint64_t most, uint64_t *count);

/* Bytes, in powers of 1024: "4096", "512M", "1.5 GiB". */
bool parse_size(const char *text, uint64_t *bytes);

/* With its unit, as a bare number could mean any: "90s", "30m", "12h", "1.5 days", "2w". */
bool parse_duration(const char *text, uint64_t *microseconds);
