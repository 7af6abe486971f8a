/* A real kcached for one test, and short ways to ask things of it. */
#pragma once

#include <cJSON.h>

#include "kcache.h"
#include "tests/support/scratch.h"

struct daemon {
    struct process *process;
    const char *socket;
    kcache_client *client;
};

/*
 * Listens on NAME.sock, with its store in cache/ and no GPU, unless `flags` (or NULL) say
 * otherwise. "a" is where $KCACHE_SOCKET points. When the test ends it must exit cleanly,
 * sanitizers included.
 */
struct daemon *daemon_start(const char *name, const char *const *flags);
void daemon_stop(struct daemon *daemon);
void daemon_kill(struct daemon *daemon);
/* SIGSTOP makes every compile take until SIGCONT. */
void signal_compilers(const struct daemon *daemon, int signal_number);

/* By default a slow compile earns a PCH, so what a test sees would depend on the machine's load.
 * Daemons therefore make none, unless their flags say so or this was called. */
void use_default_pchs(bool is_wanted);

/* It asks the daemon every time. */
kcache_client *client_for(const char *socket, uint32_t timeout_ms);

const cJSON *parse_json(const char *json);
const char *json_string(const cJSON *object, const char *name);
long json_number(const cJSON *object, const char *name);

const cJSON *status_of(kcache_client *client);
long status_count(const struct daemon *daemon, const char *name);
/* How many ask for the compiles that are in this state. */
long askers_in_state(const struct daemon *daemon, const char *state);

/* For sm_90, named k.cu. `options` may be NULL. */
kcache_request request_for(const char *source, const char *const *options);

const kcache_module *must_compile(kcache_client *client, kcache_request request);
const kcache_error *must_fail(kcache_client *client, kcache_request request, kcache_code code);

struct span output_of(const kcache_module *module, kcache_output output);

#define assert_origin(module, name)                                                                \
    assert_string_equal(kcache_origin_name(kcache_module_origin(module)), name)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != KCACHE_OK)                                                                   \
            fail_msg("%s: %s", #call, kcache_last_error()->message);                               \
    } while (0)

/* Runs `kcache compile FILE --arch sm_90 --json` against that socket, without waiting. */
struct process *start_compile(const char *socket, const char *file);
/* Waits for it, requires success, and returns its JSON. */
const cJSON *finish_compile(struct process *process);

/* Runs `kcache compile --arch sm_90` with more arguments, against $KCACHE_SOCKET. */
#define COMPILE(...) run(WORDS(built("kcache"), "compile", "--arch", "sm_90", __VA_ARGS__))

/* Requires that exit status. Returns standard output or, of a failure, standard error if it has
 * any. */
const char *expect(const struct process *process, int status);

/* The request, with these names in its `kernels`. */
kcache_request naming(kcache_request request, const char *const *kernels);
