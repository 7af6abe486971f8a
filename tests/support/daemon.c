#include "tests/support/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { MOST_WORDS = 48, CALL_TIMEOUT_MS = 300 * 1000 };

static void disconnect(void *client) {
    kcache_disconnect(client);
}

static void free_module(void *module) {
    kcache_module_free(module);
}

static void delete_json(void *json) {
    cJSON_Delete(json);
}

static kcache_client *try_connecting(const char *socket, uint32_t timeout_ms) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    options.socket_path = socket;
    options.flags = (socket ? KCACHE_CONNECT_NO_START : 0) | KCACHE_CONNECT_NO_REPEATS;
    options.timeout_ms = timeout_ms ? timeout_ms : CALL_TIMEOUT_MS;
    return kcache_connect(&options, &client) == KCACHE_OK ? at_end(disconnect, client) : NULL;
}

kcache_client *client_for(const char *socket, uint32_t timeout_ms) {
    kcache_client *client = try_connecting(socket, timeout_ms);
    if (!client)
        fail_msg("%s", kcache_last_error()->message);
    return client;
}

void daemon_stop(struct daemon *daemon) {
    if (daemon->process->pid == 0)
        return;
    kill(daemon->process->pid, SIGTERM);
    if (process_wait(daemon->process)->status != 0)
        fail_msg("kcached exited with %d:\n%s", daemon->process->status, daemon->process->err);
}

void daemon_kill(struct daemon *daemon) {
    kill(daemon->process->pid, SIGKILL);
    process_wait(daemon->process);
}

/* The fork server leads a process group, and is the daemon's only child. */
void signal_compilers(const struct daemon *daemon, int signal_number) {
    pid_t pid = daemon->process->pid;
    long fork_server =
        strtol(read_bytes(text("/proc/%d/task/%d/children", pid, pid)).data, NULL, 10);
    require(fork_server > 0 && kill(-(pid_t)fork_server, signal_number) == 0);
}

static void stop_at_end(void *daemon) {
    daemon_stop(daemon);
    free(daemon);
}

static bool has_answered(struct daemon *daemon) {
    siginfo_t ended = {0};
    waitid(P_PID, (id_t)daemon->process->pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid != 0)
        fail_msg("kcached did not start: %s", process_wait(daemon->process)->err);
    daemon->client = try_connecting(daemon->socket, 0);
    return daemon->client != NULL;
}

static bool has_default_pchs;

void use_default_pchs(bool is_wanted) {
    has_default_pchs = is_wanted;
}

struct daemon *daemon_start(const char *name, const char *const *flags) {
    const char *socket = scratch_path(text("%s.sock", name));
    const char *argv[MOST_WORDS] = {built("kcached"),      "--socket", socket, "--cache-dir",
                                    scratch_path("cache"), "--device", "none"};
    size_t count = 7;
    if (!has_default_pchs)
        argv[count++] = "--pch-threshold=100000";
    for (; flags && *flags; flags++)
        argv[count++] = *flags;
    struct daemon *daemon = calloc(1, sizeof *daemon);
    require(daemon);
    *daemon = (struct daemon){.process = process_start(argv), .socket = socket};
    at_end(stop_at_end, daemon);
    WAIT_UNTIL(has_answered(daemon));
    status_of(daemon->client); /* answered once the toolkit is loaded */
    return daemon;
}

const cJSON *parse_json(const char *json) {
    cJSON *parsed = cJSON_ParseWithOpts(json, NULL, true);
    if (!parsed)
        fail_msg("not JSON: %s", json);
    return at_end(delete_json, parsed);
}

const char *json_string(const cJSON *object, const char *name) {
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItem(object, name));
    if (!value)
        fail_msg("no string \"%s\" in %s", name, cJSON_Print(object));
    return value;
}

long json_number(const cJSON *object, const char *name) {
    const cJSON *item = cJSON_GetObjectItem(object, name);
    require(item && cJSON_IsNumber(item));
    return (long)item->valuedouble;
}

const cJSON *status_of(kcache_client *client) {
    char *json = NULL;
    assert_ok(kcache_status(client, &json));
    return parse_json(at_end(free, json));
}

long status_count(const struct daemon *daemon, const char *name) {
    return json_number(status_of(daemon->client), name);
}

long askers_in_state(const struct daemon *daemon, const char *state) {
    long askers = 0;
    const cJSON *running = cJSON_GetObjectItem(status_of(daemon->client), "running");
    for (const cJSON *compile = running->child; compile; compile = compile->next) {
        if (strcmp(json_string(compile, "state"), state) == 0)
            askers += json_number(compile, "askers");
    }
    return askers;
}

kcache_request request_for(const char *source, const char *const *options) {
    kcache_request request = KCACHE_REQUEST_INIT;
    request.source = source;
    request.name = "k.cu";
    request.arch = "sm_90";
    request.options = options;
    while (options && options[request.option_count])
        request.option_count++;
    return request;
}

const kcache_module *must_compile(kcache_client *client, kcache_request request) {
    kcache_module *module = NULL;
    if (kcache_compile(client, &request, &module) != KCACHE_OK)
        fail_msg("%s\n%s", kcache_last_error()->message, kcache_last_error()->log);
    return at_end(free_module, module);
}

const kcache_error *must_fail(kcache_client *client, kcache_request request, kcache_code code) {
    kcache_module *module = NULL;
    kcache_code result = kcache_compile(client, &request, &module);
    if (result != code)
        fail_msg("expected %s, got %s: %s", kcache_code_name(code), kcache_code_name(result),
                 result ? kcache_last_error()->message : "a module");
    assert_null(module);
    return kcache_last_error();
}

struct span output_of(const kcache_module *module, kcache_output output) {
    struct span bytes;
    bytes.data = kcache_module_output(module, output, &bytes.size);
    return bytes.data ? bytes : span_text("");
}

struct process *start_compile(const char *socket, const char *file) {
    return process_start(WORDS("env", text("KCACHE_SOCKET=%s", socket), built("kcache"), "compile",
                               file, "--arch", "sm_90", "--json"));
}

const cJSON *finish_compile(struct process *process) {
    if (process_wait(process)->status != 0)
        fail_msg("kcache exited with %d: %s%s", process->status, process->out, process->err);
    return parse_json(process->out);
}

const char *expect(const struct process *process, int status) {
    if (process->status != status)
        fail_msg("exit status %d, not %d: %s%s", process->status, status, process->out,
                 process->err);
    return status == 0 || process->err[0] == '\0' ? process->out : process->err;
}

kcache_request naming(kcache_request request, const char *const *kernels) {
    request.kernels = kernels;
    for (request.kernel_count = 0; kernels[request.kernel_count];)
        request.kernel_count++;
    return request;
}
