/* Values for JSON replies. cJSON's own would let invalid UTF-8 through, and round large counts. */
#pragma once

#include <cJSON.h>
#include <stdint.h>

/* A NULL text becomes null. */
cJSON *json_of_text(const char *text);

/* UINT64_MAX, which stands for unknown or unlimited, becomes null. */
cJSON *json_of_count(uint64_t count);

void add_text(cJSON *object, const char *name, const char *text);
void add_count(cJSON *object, const char *name, uint64_t count);
void add_seconds(cJSON *object, const char *name, uint64_t microseconds);
