#include "client/dropin/nvrtc/serve.h"

#include <stdlib.h>

#include "client/dropin/daemon_client.h"
#include "client/dropin/nvrtc/folder.h"
#include "client/dropin/nvrtc/local_worker.h"
#include "client/dropin/nvrtc/variables.h"
#include "client/dropin/report.h"
#include "client/lib/deadline.h"
#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "proto/compiler.h"
#include "proto/text.h"

_Static_assert(sizeof(kcache_header) == 2 * sizeof(char *) && offsetof(kcache_header, name) == 0,
               "a program's headers are used as they lie");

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
    const char *variable = nvrtc_steering_variable();
    if (variable)
        buffer_printf(&cause, "%s is set, which changes what NVRTC does", variable);
    else if (compiler)
        buffer_append(&cause, buffer_span(&compiler->problem));
    if (cause.size > 0)
        report_warning(buffer_text(&cause));
    return compiler && !variable && compiler->problem.size == 0 && daemon_is_worth_asking();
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
        daemon_ask(errand);
    lender_end(request.compiler, request.worker);
    /* The source's own faults, and options that only the real library can serve, are no news. */
    if (errand->error && errand->error->code != KCACHE_ERROR_COMPILE &&
        errand->error->code != KCACHE_ERROR_INVALID)
        report_warning(errand->error->message);
    bool is_served = errand->module && accept_module(program, folder, &errand->module);
    errand_free(errand);
    return is_served;
}
