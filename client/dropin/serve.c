#include "client/dropin/serve.h"

#include <stdlib.h>

#include "client/dropin/folder.h"
#include "client/dropin/lender.h"
#include "client/dropin/report.h"
#include "client/lib/deadline.h"
#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "proto/compiler.h"
#include "proto/text.h"

/* A daemon that hangs or will not start costs seconds to find out, so it is left alone a while. */
enum { CONNECT_TIMEOUT_MS = 10 * 1000, SLOW_FAILURE_US = 500 * 1000, REST_US = 60 * 1000 * 1000 };

_Static_assert(sizeof(kcache_header) == 2 * sizeof(char *) && offsetof(kcache_header, name) == 0,
               "a program's headers are used as they lie");

static _Atomic(kcache_client *) shared_client;
static _Atomic uint64_t resting_until_us;

/* NVRTC reads these, and they can change its output. A worker does not get them. */
static const char *find_steering_variable(void) {
    static const char *const names[] = {
        "NVRTC_APPEND_FLAGS",     "NVRTCWIZ",           "NV_NVVM_VERSION",
        "NVVM_IR_VER_CHK",        "EDG_BASE",           "EDG_MODULES_PATH",
        "LLVM_OVERRIDE_PRODUCER", "DUMP_KNOBS_TO_FILE", "CAN_FINALIZE_DEBUG",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (getenv(names[i]))
            return names[i];
    }
    return NULL;
}

static kcache_error *get_client(kcache_client **out) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL, *first = NULL;
    options.timeout_ms = CONNECT_TIMEOUT_MS;
    options.flags =
        KCACHE_CONNECT_NO_REPEATS; /* the program may close the descriptor that those need */
    if (!shared_client) {
        kcache_error *error = client_connect(&options, PATIENCE_NONE, &client);
        if (error)
            return error;
        client->is_guest = true;
        if (!atomic_compare_exchange_strong(&shared_client, &first, client))
            kcache_disconnect(client);
    }
    *out = shared_client;
    return NULL;
}

struct request {
    struct errand errand;
    struct compiler *compiler;
    uint32_t worker;
};

static kcache_error *take_lease(struct errand *errand, const struct lease_message *lease,
                                int socket) {
    struct request *request = (struct request *)errand;
    lender_end(request->compiler, request->worker);
    return lender_begin(request->compiler, lease, socket, &request->worker);
}

static kcache_error *encode(const struct program *program, struct span folder,
                            struct request *request) {
    SCOPED_BUFFER(name);
    kcache_request raw = {.options = strings_of(&program->options),
                          .option_count = strings_count(&program->options),
                          .headers = (const kcache_header *)program->headers.data,
                          .header_count = strings_count(&program->headers) / 2,
                          .kernels = strings_of(&program->expressions),
                          .kernel_count = strings_count(&program->expressions),
                          .flags = KCACHE_REQUEST_RAW};
    buffer_printf(&name, "%s%s", folder.size ? FIXED_FOLDER : "",
                  strings_of(&program->texts)[1] + folder.size);
    struct compile_message own = {.source = span_text(strings_of(&program->texts)[0]),
                                  .name = buffer_span(&name),
                                  .nvrtc_id = buffer_span(&request->compiler->id),
                                  .worker_revision = span_text(COMPILER_REVISION)};
    return name.failed ? error_no_memory()
                       : request_encode(&raw, own, &(struct workdir){0}, &request->errand.payload);
}

static void ask_daemon(struct request *request) {
    struct errand *errand = &request->errand;
    kcache_client *client = NULL;
    uint64_t started_us = monotonic_us();
    errand->error = get_client(&client);
    if (!errand->error)
        exchange(client, errand, 1, NO_DEADLINE);
    lender_end(request->compiler, request->worker);
    kcache_code code = errand->error ? errand->error->code : KCACHE_OK;
    if ((code == KCACHE_ERROR_NO_DAEMON || code == KCACHE_ERROR_TIMEOUT) &&
        monotonic_us() - started_us > SLOW_FAILURE_US)
        resting_until_us = monotonic_us() + REST_US;
}

static bool accept_module(struct program *program, struct span folder, kcache_module **module) {
    struct span log = (*module)->body.log;
    if (folder.size > 0)
        text_append_replacing(&program->log, log, span_text(FIXED_FOLDER), folder);
    else
        buffer_append(&program->log, log);
    buffer_text(&program->log);
    if (program->log.failed)
        return false;
    bool is_hit = (*module)->origin != KCACHE_ORIGIN_COMPILED;
    report_tally((struct tally){
        .compiles = !is_hit, .hits = is_hit, .saved_us = is_hit ? (*module)->compile_us : 0});
    program->module = *module;
    *module = NULL;
    return true;
}

static bool may_ask(const struct compiler *compiler) {
    SCOPED_BUFFER(cause);
    const char *variable = find_steering_variable();
    if (variable)
        buffer_printf(&cause, "%s is set, which changes what NVRTC does", variable);
    else if (compiler)
        buffer_append(&cause, buffer_span(&compiler->problem));
    if (cause.size > 0)
        report_warning(buffer_text(&cause));
    return compiler && !variable && compiler->problem.size == 0 &&
           monotonic_us() >= resting_until_us;
}

bool serve(struct program *program) {
    struct request request = {.errand = {.type = MESSAGE_COMPILE, .take_lease = take_lease},
                              .compiler = compiler_of(program->library)};
    if (!may_ask(request.compiler))
        return false;
    struct errand *errand = &request.errand;
    struct span folder = replaceable_folder(program);
    errand->error = encode(program, folder, &request);
    if (!errand->error)
        ask_daemon(&request);
    /* The source's own faults, and options that only the real library can serve, are no news. */
    if (errand->error && errand->error->code != KCACHE_ERROR_COMPILE &&
        errand->error->code != KCACHE_ERROR_INVALID)
        report_warning(errand->error->message);
    bool is_served = errand->module && accept_module(program, folder, &errand->module);
    errand_free(errand);
    return is_served;
}
