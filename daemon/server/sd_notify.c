#include "daemon/server/sd_notify.h"

#include <sys/socket.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "proto/locations.h"
#include "util/io.h"
#include "util/quantity.h"
#include "util/text.h"

enum { BEATS_PER_PERIOD = 3 };

static int connect_to_manager(void) {
    const char *path = environment_value("NOTIFY_SOCKET");
    struct sockaddr_un address;
    if (!path || !socket_address(path, &address))
        return -1;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&address, size) == 0 ? fd_take(&fd) : -1;
}

/* Connects anew each time, as the manager may have executed itself again. */
static void say(const struct service *service, const char *state) {
    CLEANUP(fd_close) int fd = service->is_managed ? connect_to_manager() : -1;
    const struct timeval patience = {.tv_sec = 1};
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0)
        send(fd, state, strlen(state), MSG_NOSIGNAL);
}

static void beat(void *owner) {
    struct service *service = owner;
    say(service, "WATCHDOG=1");
    timer_start(service->heartbeat, service->heartbeat_ms);
}

static uint64_t number_in(const char *variable) {
    const char *text = environment_value(variable);
    uint64_t number = 0;
    return text && parse_count(text, INT64_MAX, &number) ? number : 0;
}

void service_open(struct service *service, bool is_managed) {
    uint64_t period_us = number_in("WATCHDOG_USEC"), watched = number_in("WATCHDOG_PID");
    *service = (struct service){.is_managed = is_managed, .heartbeat = timer_new(beat, service)};
    if (is_managed && period_us > 0 && (watched == 0 || watched == (uint64_t)getpid()))
        service->heartbeat_ms = period_us / 1000 / BEATS_PER_PERIOD + 1;
}

void service_close(struct service *service) {
    timer_free(service->heartbeat);
}

void service_say_ready(struct service *service, const char *status) {
    SCOPED_BUFFER(state);
    buffer_append_text(&state, "READY=1\nSTATUS=");
    text_append_line(&state, span_text(status));
    say(service, buffer_text(&state));
    if (service->heartbeat_ms > 0)
        beat(service);
}

void service_say_stopping(const struct service *service) {
    say(service, "STOPPING=1\nSTATUS=finishing open requests");
}
