#include "client/cli/shared/format.h"

#include <pwd.h>
#include <stdlib.h>

#include "util/text.h"

struct phrase phrase_of(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

struct phrase duration_phrase(double seconds) {
    long minutes = (long)(seconds / 60), hours = minutes / 60;
    if (minutes <= 0)
        return phrase_of("%.2f s", seconds);
    if (hours == 0)
        return phrase_of("%ld min %ld s", minutes, (long)seconds % 60);
    return hours < 48 ? phrase_of("%ld h %ld min", hours, minutes % 60)
                      : phrase_of("%ld d %ld h", hours / 24, hours % 24);
}

struct phrase size_phrase(double bytes) {
    SCOPED_BUFFER(text);
    text_append_size(&text, (uint64_t)bytes);
    return phrase_of("%s", buffer_text(&text));
}

struct phrase count_phrase(double count, const char *one, const char *many) {
    return phrase_of("%.0f %s", count, count == 1 ? one : many);
}

struct phrase user_phrase(double user) {
    static struct phrase last; /* cached, because a listing names the same user in many rows */
    static double last_user = -1;
    if (user != last_user) {
        const struct passwd *named = getpwuid((uid_t)user);
        last = named ? phrase_of("%s", named->pw_name) : phrase_of("%.0f", user);
        last_user = user;
    }
    return last;
}

cJSON *fetch_status(kcache_client *client) {
    char *json = NULL;
    if (kcache_status(client, &json))
        return NULL;
    cJSON *status = cJSON_Parse(json);
    free(json);
    return status ? status : cJSON_CreateObject();
}

const char *text_at(const cJSON *object, const char *name, const char *otherwise) {
    const char *text = cJSON_GetStringValue(item_at(object, name));
    return text ? text : otherwise;
}

double number_at(const cJSON *object, const char *name) {
    const cJSON *item = item_at(object, name);
    return cJSON_IsNumber(item) ? item->valuedouble : 0;
}
