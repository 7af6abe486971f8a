#include "client/dropin/nvrtc/serve.h"

#include "client/dropin/daemon_client.h"
#include "client/dropin/nvrtc/bundled_headers.h"
#include "client/dropin/nvrtc/local_worker.h"
#include "client/dropin/nvrtc/rooted.h"
#include "client/dropin/nvrtc/variables.h"
#include "client/dropin/report.h"
#include "proto/locations.h"
#include "proto/worker.h"

_Static_assert(sizeof(kcache_header) == 2 * sizeof(char *) && offsetof(kcache_header, name) == 0,
               "a program's headers are used as they lie");

struct compile_request {
    struct rpc rpc;
    struct rooted rooted;
    struct compiler *compiler;
    uint32_t worker;
};

static void compile_request_free(struct compile_request *request) {
    rpc_free(&request->rpc);
    rooted_free(&request->rooted);
}

static kcache_error *take_lease(struct rpc *rpc, const struct lease_message *lease, int socket) {
    struct compile_request *request = CONTAINER_OF(rpc, struct compile_request, rpc);
    if (!lease->is_for_pch)
        lender_end(request->compiler, request->worker);
    return lender_begin(request->compiler, lease, socket, &request->worker);
}

/* `features` are the flags that the request may have: COMPILE_ROOTED and COMPILE_IN_PIECES. */
static kcache_error *encode(const struct program *program, const struct buffer *options,
                            uint64_t features, struct compile_request *request) {
    struct rooted *rooted = &request->rooted;
    if (!rooted_init(rooted, program, options, !(features & COMPILE_ROOTED)))
        return error_no_memory();
    kcache_request raw = {.headers = (const kcache_header *)program->headers.data,
                          .header_count = strings_count(&program->headers) / 2,
                          .kernels = strings_of(&program->expressions),
                          .kernel_count = strings_count(&program->expressions),
                          .flags = KCACHE_REQUEST_RAW};
    struct compile_message own = {
        .source = span_text(strings_of(&program->texts)[0]),
        .name = buffer_span(&rooted->name),
        .options = buffer_span(&rooted->options),
        .flags = rooted->roots.count > 0 ? features : features & ~(uint64_t)COMPILE_ROOTED,
        .nvrtc_id = buffer_span(&request->compiler->id),
        .worker_revision = span_text(COMPILER_REVISION)};
    return request_encode(&raw, own, &rooted->workdir, &request->rpc);
}

static void ask(struct compile_request *request, const struct program *program,
                const struct buffer *options, struct compiler *compiler, uint64_t features) {
    compile_request_free(request);
    *request = (struct compile_request){
        .rpc = {.type = MESSAGE_COMPILE, .roots = &request->rooted.roots, .take_lease = take_lease},
        .compiler = compiler};
    request->rpc.error = encode(program, options, features, request);
    if (!request->rpc.error)
        daemon_ask(&request->rpc);
    lender_end(compiler, request->worker);
}

static bool has_failed_with(const struct compile_request *request, enum failure failure) {
    return request->rpc.error && (int)request->rpc.error->code == (int)failure;
}

static bool accept_result(struct program *program, const struct bundled_headers *bundled,
                          struct compile_request *request) {
    struct rpc *rpc = &request->rpc;
    const kcache_module *module = rpc->module;
    roots_expand(&request->rooted.roots,
                 module ? module->body.log : span_of(rpc->error->log, rpc->error->log_size),
                 &program->log);
    bundled_headers_restore(bundled, &program->log);
    buffer_text(&program->log);
    program->error_outputs = buffer_take(&rpc->compile_error.outputs);
    if (module)
        program->body = module->body;
    if (program->log.failed || program->error_outputs.failed ||
        (!module && wire_decode(buffer_span(&program->error_outputs), &module_body_schema,
                                &program->body) < 0))
        return false;
    bool is_hit = (module ? module->origin : rpc->compile_error.origin) != ORIGIN_COMPILED;
    uint64_t compile_us = module ? module->compile_us : rpc->compile_error.compile_us;
    report_tally(
        (struct tally){.compiles = !is_hit, .hits = is_hit, .saved_us = is_hit ? compile_us : 0});
    program->result = (int)rpc->compile_error.nvrtc_result;
    program->module = rpc->module;
    rpc->module = NULL;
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
    CLEANUP(compile_request_free) struct compile_request request = {0};
    struct compiler *compiler = compiler_of(program->library);
    CLEANUP(bundled_headers_free) struct bundled_headers bundled = {0};
    if (!may_ask(compiler) || !bundled_headers_arrange(&bundled, program))
        return false;
    ask(&request, program, &bundled.options, compiler,
        COMPILE_IN_PIECES | (environment_value(EXACT_PATHS_VARIABLE) ? 0 : COMPILE_ROOTED));
    if (has_failed_with(&request, FAILURE_NEEDS_EXACT_PATHS))
        ask(&request, program, &bundled.options, compiler, COMPILE_IN_PIECES);
    if (has_failed_with(&request,
                        FAILURE_PROTOCOL)) /* a daemon of release 0.3 knows neither flag */
        ask(&request, program, &bundled.options, compiler, 0);
    if (request.rpc.module || request.rpc.compile_error.nvrtc_result != 0)
        return accept_result(program, &bundled, &request);
    /* The source's own faults, and options that only the real library can serve, are no news. */
    if (!has_failed_with(&request, FAILURE_COMPILE) && !has_failed_with(&request, FAILURE_INVALID))
        report_warning(request.rpc.error->message);
    return false;
}
