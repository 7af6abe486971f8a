/* A real redis-server on loopback and on redis.sock, and daemons that stand for a fleet's hosts. */
#pragma once

#include "tests/support/daemon.h"

struct server {
    struct process *process;
    const char *port, *url;
    const char *const *flags;
};

/* It saves nothing. `flags` may be NULL. The test is skipped without redis-server. */
struct server *redis_start(const char *const *flags);
void redis_kill(struct server *server);
void redis_restart(struct server *server);

/* What redis-cli prints. */
#define REDIS(...) expect(run(WORDS("redis-cli", "-s", scratch_path("redis.sock"), __VA_ARGS__)), 0)

/* With a store of its own, and fleet.key. It has heard from the server, or failed to. */
struct daemon *host_start(const char *name, const struct server *server, const char *const *flags);

long remote_count(const struct daemon *host, const char *name);
bool remote_is(const struct daemon *host, const char *state);
/* The status's remote_problem, or "". */
const char *remote_problem(const struct daemon *host);

/* Compiles it there, and waits until the upload has ended. */
const kcache_module *compile_and_upload(const struct daemon *host, kcache_request request);
