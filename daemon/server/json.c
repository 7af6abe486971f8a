#include "daemon/server/json.h"

#include <inttypes.h>
#include <stdio.h>

#include "util/text.h"

cJSON *json_of_text(const char *text) {
    SCOPED_BUFFER(quoted);
    if (!text)
        return cJSON_CreateNull();
    text_append_json(&quoted, span_text(text));
    return cJSON_CreateRaw(buffer_text(&quoted));
}

void add_text(cJSON *object, const char *name, const char *text) {
    cJSON_AddItemToObject(object, name, json_of_text(text));
}

cJSON *json_of_count(uint64_t count) {
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRIu64, count);
    return count == UINT64_MAX ? cJSON_CreateNull() : cJSON_CreateRaw(digits);
}

void add_count(cJSON *object, const char *name, uint64_t count) {
    cJSON_AddItemToObject(object, name, json_of_count(count));
}

void add_seconds(cJSON *object, const char *name, uint64_t microseconds) {
    uint64_t milliseconds = microseconds / 1000;
    cJSON_AddNumberToObject(object, name, (double)milliseconds / 1000);
}
