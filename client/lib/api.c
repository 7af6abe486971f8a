/* The calls that ask the daemon for something. */
#include <stdlib.h>

#include "client/lib/base/deadline.h"
#include "client/lib/batch.h"
#include "client/lib/encode.h"
#include "client/lib/exchange.h"
#include "util/text.h"

/* Leaves the errand's module or text to the caller. */
static kcache_code run_rpc(kcache_client *client, struct rpc *rpc) {
    exchange(client, rpc, 1, deadline_in(client->timeout_ms));
    buffer_free(&rpc->payload);
    buffer_free(&rpc->notes);
    buffer_free(&rpc->explanation);
    return error_raise(rpc->error);
}

static kcache_code fetch_module(kcache_client *client, struct rpc *rpc, kcache_module **module) {
    kcache_code code = run_rpc(client, rpc);
    if (code == KCACHE_OK)
        *module = rpc->module;
    return code;
}

kcache_code kcache_compile(kcache_client *client, const kcache_request *request,
                           kcache_module **module) {
    kcache_module *result = NULL;
    kcache_error *error = NULL;
    if (!client || !module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_compile got a NULL client or module");
    batch_run(client, (const char *)request, 0, 1, &result, &error);
    if (result)
        *module = result;
    return error_raise(error);
}

kcache_code kcache_compile_many(kcache_client *client, const kcache_request *requests, size_t count,
                                kcache_module **modules, kcache_error **errors) {
    if (count == 0)
        return KCACHE_OK;
    if (!client || !requests || !modules || count > INT32_MAX)
        return FAIL(KCACHE_ERROR_INVALID,
                    "kcache_compile_many got a NULL argument, or a wild count");
    memset(modules, 0, count * sizeof(void *));
    kcache_error **all =
        errors ? memset(errors, 0, count * sizeof(void *)) : calloc(count, sizeof(void *));
    if (!all)
        return error_raise(error_no_memory());
    /* The array's stride is the size of the struct that the caller was compiled with. */
    kcache_request first = KCACHE_REQUEST_INIT;
    kcache_error *size_error = READ_SIZED_STRUCT(&first, requests, kcache_request, flags);
    batch_run(client, (const char *)requests, size_error ? 0 : requests->size, count, modules, all);
    kcache_error_free(size_error);

    kcache_code code = KCACHE_OK;
    for (size_t i = 0; i < count; i++) {
        if (all[i] && code == KCACHE_OK)
            code = error_raise(error_copy(all[i]));
        if (!errors)
            kcache_error_free(all[i]);
    }
    if (!errors)
        free(all);
    return code;
}

kcache_code kcache_import(kcache_client *client, const kcache_link_input *image,
                          kcache_module **module) {
    if (!client || !image || !image->name || !image->data || !module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_import got a NULL argument");
    SCOPED_BUFFER(inputs);
    struct rpc rpc = {.type = MESSAGE_COMPILE};
    struct link_record input = {.name = span_text(image->name),
                                .bytes = span_of(image->data, image->size)};
    wire_list_add_message(&inputs, &link_schema, &input);
    struct compile_message own = {
        .name = input.name, .link_inputs = buffer_span(&inputs), .flags = COMPILE_IMPORT};
    rpc.error =
        inputs.failed ? error_no_memory() : request_encode(&(kcache_request){0}, own, NULL, &rpc);
    return fetch_module(client, &rpc, module);
}

kcache_code kcache_open(kcache_client *client, const char *id, kcache_module **module) {
    unsigned char bytes[MODULE_ID_BYTES];
    if (!client || !id || !module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_open got a NULL client, id or module");
    if (!text_parse_hex(id, bytes, sizeof bytes))
        return FAIL(KCACHE_ERROR_INVALID, "\"%.80s\" is not a module id, which is %zu hex digits",
                    id, sizeof bytes * 2);
    struct rpc rpc = {.type = MESSAGE_OPEN};
    wire_encode(&rpc.payload, &open_schema, &(struct open_message){span_of(bytes, sizeof bytes)});
    if (rpc.payload.failed)
        rpc.error = error_no_memory();
    return fetch_module(client, &rpc, module);
}

kcache_code kcache_status(kcache_client *client, char **json) {
    if (!client || !json)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_status got a NULL client or json");
    struct rpc rpc = {.type = MESSAGE_STATUS};
    kcache_code code = run_rpc(client, &rpc);
    if (code == KCACHE_OK)
        *json = rpc.text;
    return code;
}
