#pragma once

#include "client/lib/base/error.h"

/* Starts this user's own daemon on `socket_path`, and waits until it listens or has given up. */
kcache_error *autostart_daemon(const char *socket_path, uint64_t deadline);
