/* Formats numbers for people, and reads the fields of a daemon's JSON reports. */
#pragma once

#include "client/cli/shared/output.h"

/* Short text that is returned by value, so that size_phrase(n).text can be passed to printf. */
struct phrase {
    char text[160];
};

struct phrase phrase_of(const char *format, ...) PRINTF_LIKE(1);
struct phrase duration_phrase(double seconds);
struct phrase size_phrase(double bytes);
struct phrase count_phrase(double count, const char *one, const char *many);
/* Returns the user's name, or the uid if it has no name. */
struct phrase user_phrase(double user);

/* Returns the daemon's status for cJSON_Delete, or NULL with the reason in kcache_last_error. */
cJSON *fetch_status(kcache_client *client);

/* `object` may be NULL, and an older daemon may lack a field. That gives NULL, `otherwise` or 0. */
#define item_at(object, name) cJSON_GetObjectItem(object, name)
const char *text_at(const cJSON *object, const char *name, const char *otherwise);
double number_at(const cJSON *object, const char *name);

/* These give a field as a string that lasts until the end of the enclosing expression. */
#define duration_at(object, name) duration_phrase(number_at(object, name)).text
#define size_at(object, name) size_phrase(number_at(object, name)).text
#define count_at(object, name, one, many) count_phrase(number_at(object, name), one, many).text
