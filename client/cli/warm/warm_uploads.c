#include "client/cli/warm/warm_uploads.h"

#include <unistd.h>

#include "client/cli/shared/daemons.h"
#include "client/cli/shared/format.h"

enum { LOOK_US = 10 * 1000 };

static double count_of(const cJSON *status, const char *name) {
    return number_at(cJSON_GetObjectItem(status, "remote"), name);
}

bool uploads_are_possible(const cJSON *status) {
    return cJSON_IsFalse(cJSON_GetObjectItem(cJSON_GetObjectItem(status, "remote"), "read_only"));
}

void uploads_await(kcache_client *client, double left) {
    for (double goal = -1;; usleep(LOOK_US)) {
        cJSON *status = fetch_status(client);
        double ended = count_of(status, "uploads") + count_of(status, "failed_uploads"),
               pending = count_of(status, "pending_uploads");
        bool is_down =
            strcmp(text_at(cJSON_GetObjectItem(status, "remote"), "state", "down"), "down") == 0;
        cJSON_Delete(status);
        goal = goal < 0 ? ended + pending - left : goal;
        if (is_down || pending <= left || ended >= goal)
            return;
    }
}

const char *uploads_problem(const cJSON *before, const cJSON *after) {
    if (count_of(after, "failed_uploads") > count_of(before, "failed_uploads"))
        return text_at(after, "remote_problem",
                       "some were too large or too many for the remote; see docs/limits.md");
    return count_of(after, "pending_uploads") > 0 ? text_at(after, "remote_problem", NULL) : NULL;
}
