#include "daemon/executor/parent.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "proto/channel.h"

struct setup_message setup;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct channel reports = {
    .socket = EXECUTOR_REPORTS_FD, .payload_limit = LIMIT_PATH_BYTES, .accepts_fds = true};

static void send_report(uint16_t type, uint32_t id, const struct schema *schema,
                        const void *message) {
    pthread_mutex_lock(&lock);
    channel_send(&reports, type, id, schema, message);
    pthread_mutex_unlock(&lock);
}

void parent_report(enum executor_message_type type, uint32_t client) {
    send_report(type, client, &empty_schema, NULL);
}

void parent_report_error(uint16_t type, unsigned code, const char *text) {
    send_report(type, 0, &error_schema,
                &(struct error_message){.code = code, .message = span_text(text)});
}

int parent_open_device(const char *path) {
    struct frame answer = {.fd = -1};
    pthread_mutex_lock(&lock);
    int result = channel_send(&reports, EXECUTOR_OPEN_DEVICE, 0, &device_schema,
                              &(struct device_message){span_text(path)});
    if (result == 0)
        result = channel_receive(&reports, &answer);
    pthread_mutex_unlock(&lock);
    /* The daemon is gone, so this executor is retiring. The client will ask the next one. */
    if (result == -ECONNRESET || result == -EPIPE) {
        for (;;)
            pause();
    }
    return answer.fd;
}
