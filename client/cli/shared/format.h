/* Numbers as a person reads them, and the fields of a daemon's reports. */
#pragma once

#include <cJSON.h>

/* Text that lasts until the end of the expression that made it. */
struct phrase {
    char text[160];
};

struct phrase duration_phrase(double seconds);
struct phrase size_phrase(double bytes);
struct phrase count_phrase(double count, const char *one, const char *many);
/* The name, or else the number. */
struct phrase user_phrase(double user);
/* Of a status's `remote`. */
struct phrase remote_counts_phrase(const cJSON *remote);

/* A field that is missing, as from an older daemon, gives `otherwise` or 0. */
const char *text_at(const cJSON *object, const char *name, const char *otherwise);
double number_at(const cJSON *object, const char *name);

static inline struct phrase duration_at(const cJSON *object, const char *name) {
    return duration_phrase(number_at(object, name));
}

static inline struct phrase size_at(const cJSON *object, const char *name) {
    return size_phrase(number_at(object, name));
}

static inline struct phrase count_at(const cJSON *object, const char *name, const char *one,
                                     const char *many) {
    return count_phrase(number_at(object, name), one, many);
}
