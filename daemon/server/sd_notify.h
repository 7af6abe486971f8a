/*
 * Tells a service manager how the daemon is doing, in sd_notify's stable protocol. It is spoken
 * here because a build without libsystemd would never start under Type=notify.
 */
#pragma once

#include <stdbool.h>

#include "daemon/base/timer.h"

struct service {
    bool is_managed;
    uint64_t heartbeat_ms;
    struct timer *heartbeat;
};

/* A daemon that a client started is not managed: the variables that it inherits are the client's.
 */
void service_open(struct service *service, bool is_managed);
void service_close(struct service *service);

/* From here on the loop feeds the manager's watchdog, if there is one. */
void service_say_ready(struct service *service, const char *status);
void service_say_stopping(const struct service *service);
