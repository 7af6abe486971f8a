#include "tests/support/redis.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/dropin.h"

static const char *free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    CLEANUP(fd_close) int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(fd >= 0 && bind(fd, (struct sockaddr *)&address, size) == 0 &&
            getsockname(fd, (struct sockaddr *)&address, &size) == 0);
    return text("%d", ntohs(address.sin_port));
}

void redis_restart(struct server *server) {
    server->process = process_start(
        joined(WORDS("redis-server", "--bind", "127.0.0.1", "--port", server->port, "--unixsocket",
                     scratch_path("redis.sock"), "--save", "", "--dir", scratch_path("")),
               server->flags));
    WAIT_UNTIL(span_contains(read_bytes(server->process->out_path), "eady to accept connections"));
}

struct server *redis_start(const char *const *flags) {
    static const char *const none[] = {NULL};
    if (run(WORDS("redis-server", "--version"))->status != 0)
        skip();
    struct server *server = at_end(free, calloc(1, sizeof *server));
    require(server);
    server->port = free_port();
    server->url = text("redis://127.0.0.1:%s", server->port);
    server->flags = joined(flags ? flags : none, none);
    write_text("fleet.key", "the key of this test's fleet\n");
    chmod("fleet.key", 0600);
    redis_restart(server);
    return server;
}

void redis_kill(struct server *server) {
    kill(server->process->pid, SIGKILL);
    process_wait(server->process);
}

static const cJSON *remote_of(const struct daemon *host) {
    return cJSON_GetObjectItem(status_of(host->client), "remote");
}

long remote_count(const struct daemon *host, const char *name) {
    return json_number(remote_of(host), name);
}

bool remote_is(const struct daemon *host, const char *state) {
    return strcmp(json_string(remote_of(host), "state"), state) == 0;
}

const char *remote_problem(const struct daemon *host) {
    return span_text(
               cJSON_GetStringValue(cJSON_GetObjectItem(status_of(host->client), "remote_problem")))
        .data;
}

/* The time-out is one that a busy test machine does not reach by itself. */
struct daemon *host_start(const char *name, const struct server *server, const char *const *flags) {
    struct daemon *host =
        daemon_start(name, joined(WORDS("--cache-dir", scratch_path(text("store-%s", name)),
                                        "--remote", server->url, "--remote-key",
                                        scratch_path("fleet.key"), "--remote-timeout", "20000"),
                                  flags ? flags : WORDS("--remote-prefix", "kcache")));
    WAIT_UNTIL(!remote_is(host, "connecting"));
    return host;
}

const kcache_module *compile_and_upload(const struct daemon *host, kcache_request request) {
    const kcache_module *module = must_compile(host->client, request);
    assert_origin(module, "compiled");
    WAIT_UNTIL(remote_count(host, "pending_uploads") == 0);
    return module;
}
