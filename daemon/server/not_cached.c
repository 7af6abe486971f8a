#include "daemon/server/not_cached.h"

#include <sys/param.h>

#include "util/alloc.h"

enum { MOST_FOR_USER = 32, MOST_IN_ALL = 1024, LONGEST_TEXT = 511 };

struct reason {
    struct list node;
    uid_t user;
    char *tool, *text;
    char *name; /* of the latest run */
    uint64_t count;
};

#define REASON_OF(item) CONTAINER_OF(item, struct reason, node)

static struct span shorten(struct span text) {
    return span_of(text.data, strnlen(text.data, MIN(text.size, LONGEST_TEXT)));
}

static void reason_free(struct reason *reason) {
    list_remove(&reason->node);
    free(reason->tool);
    free(reason->text);
    free(reason->name);
    free(reason);
}

/* Makes room at the user's own cost if the user is at the limit. */
static struct reason *find_or_add(struct list *reasons, uid_t user, struct span tool,
                                  struct span text) {
    struct reason *users_oldest = NULL;
    size_t users_count = 0;
    list_for_each (item, reasons) {
        struct reason *reason = REASON_OF(item);
        if (reason->user != user)
            continue;
        if (span_is(tool, reason->tool) && span_is(text, reason->text))
            return reason;
        users_oldest = reason;
        users_count++;
    }
    struct reason *reason = must_alloc(sizeof *reason);
    *reason = (struct reason){.user = user, .tool = must_copy(tool), .text = must_copy(text)};
    list_init(&reason->node);
    if (users_count == MOST_FOR_USER)
        reason_free(users_oldest);
    else if (list_count(reasons) == MOST_IN_ALL)
        reason_free(REASON_OF(reasons->previous));
    return reason;
}

void not_cached_record(struct list *reasons, uid_t user, const struct not_cached_message *message) {
    struct reason *reason =
        find_or_add(reasons, user, shorten(message->tool), shorten(message->reason));
    free(reason->name);
    reason->name = must_copy(shorten(message->name));
    reason->count++;
    list_remove(&reason->node);
    list_append(reasons->next, &reason->node);
}

void not_cached_clear(struct list *reasons) {
    for (struct list *item; (item = list_pop(reasons));)
        reason_free(REASON_OF(item));
}

cJSON *not_cached_describe(const struct list *reasons, uid_t user, bool is_privileged) {
    cJSON *array = cJSON_CreateArray();
    list_for_each (item, reasons) {
        const struct reason *reason = REASON_OF(item);
        if (reason->user != user && !is_privileged)
            continue;
        cJSON *object = cJSON_CreateObject();
        add_count(object, "user", reason->user);
        add_text(object, "tool", reason->tool);
        add_text(object, "name", reason->name);
        add_text(object, "reason", reason->text);
        add_count(object, "count", reason->count);
        cJSON_AddItemToArray(array, object);
    }
    return array;
}
