/* The calls that ask the daemon for something: each checks its arguments and makes an errand. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/deadline.h"
#include "client/lib/exchange.h"
#include "proto/limits.h"
#include "proto/places.h"
#include "proto/text.h"

static bool add_strings(struct buffer *list, const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return false;
        wire_list_add(list, span_text(strings[i]));
    }
    return true;
}

static bool add_headers(struct buffer *list, const kcache_header *headers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!headers || !headers[i].name || !headers[i].text)
            return false;
        wire_list_add_message(
            list, &named_text_schema,
            &(struct named_text){span_text(headers[i].name), span_text(headers[i].text)});
    }
    return true;
}

/* NVRTC prefers $PWD to getcwd where both name one directory. */
static struct span shell_workdir(const char *workdir) {
    const char *path = environment_value("PWD");
    struct stat here, there;
    bool is_alias = path && path[0] == '/' && strcmp(path, workdir) != 0 && stat(".", &here) == 0 &&
                    stat(path, &there) == 0 && here.st_dev == there.st_dev &&
                    here.st_ino == there.st_ino;
    return span_text(is_alias ? path : NULL);
}

static kcache_error *too_large(void) {
    return error_new(KCACHE_ERROR_LIMIT,
                     "the request passes the limit of %d MiB for source, in-memory headers and "
                     "options together",
                     LIMIT_REQUEST_BYTES >> 20);
}

static kcache_error *encode_request(const void *given, struct buffer *payload) {
    kcache_request request = KCACHE_REQUEST_INIT;
    kcache_error *error = read_sized_struct(&request, sizeof request, given, "kcache_request");
    if (error)
        return error;
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    SCOPED_BUFFER(kernels);
    if (!request.source)
        return error_new(KCACHE_ERROR_INVALID, "the request has no source");
    if (!add_strings(&options, request.options, request.option_count) ||
        !add_strings(&kernels, request.kernels, request.kernel_count) ||
        !add_headers(&headers, request.headers, request.header_count))
        return error_new(KCACHE_ERROR_INVALID,
                         "the request has a NULL among its options, headers or kernels");

    struct compile_message message = {
        .source = request.source_size ? span_of(request.source, request.source_size)
                                      : span_text(request.source),
        .name = span_text(request.name),
        .arch = span_text(request.arch),
        .options = buffer_span(&options),
        .headers = buffer_span(&headers),
        .name_expressions = buffer_span(&kernels),
    };
    if (message.source.size > LIMIT_REQUEST_BYTES)
        return too_large();
    /* sizeof of a string, and what tools that embed files give, count the closing NUL. */
    while (message.source.size > 0 && message.source.data[message.source.size - 1] == '\0')
        message.source.size--;
    char workdir[LIMIT_PATH_BYTES + 1];
    if (request.option_count > 0 /* only an option makes it count */ &&
        getcwd(workdir, sizeof workdir)) {
        message.workdir = span_text(workdir);
        message.shell_workdir = shell_workdir(workdir);
    }
    wire_encode(payload, &compile_schema, &message);
    if (options.failed || headers.failed || kernels.failed || payload->failed)
        return error_no_memory();
    return payload->size > LIMIT_REQUEST_BYTES ? too_large() : NULL;
}

static kcache_code run_errand(kcache_client *client, struct errand *errand) {
    exchange(client, errand, 1, deadline_in(client->timeout_ms));
    buffer_free(&errand->payload);
    return error_raise(errand->error);
}

static kcache_code fetch_module(kcache_client *client, struct errand *errand,
                                kcache_module **module) {
    kcache_code code = run_errand(client, errand);
    if (code == KCACHE_OK)
        *module = errand->module;
    return code;
}

kcache_code kcache_compile(kcache_client *client, const kcache_request *request,
                           kcache_module **module) {
    if (!client || !module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_compile got a NULL client or module");
    struct errand errand = {.type = MESSAGE_COMPILE};
    errand.error = encode_request(request, &errand.payload);
    return fetch_module(client, &errand, module);
}

/* Does what it can of the batch. NULL if the errands were run. */
static kcache_error *run_batch(kcache_client *client, const kcache_request *requests,
                               struct errand *errands, size_t count) {
    kcache_request first;
    if (!errands)
        return error_no_memory();
    if (!client)
        return error_new(KCACHE_ERROR_INVALID, "kcache_compile_many got a NULL client");
    /* The array's stride is the size of the struct that the caller was compiled with. */
    kcache_error *error = read_sized_struct(&first, sizeof first, requests, "first kcache_request");
    if (error)
        return error;
    for (size_t i = 0; i < count; i++) {
        errands[i].type = MESSAGE_COMPILE;
        errands[i].error =
            encode_request((const char *)requests + i * first.size, &errands[i].payload);
    }
    exchange(client, errands, count, deadline_in(client->timeout_ms));
    return NULL;
}

kcache_code kcache_compile_many(kcache_client *client, const kcache_request *requests, size_t count,
                                kcache_module **modules, kcache_error **errors) {
    if (count == 0)
        return KCACHE_OK;
    if (!modules || count > INT32_MAX)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_compile_many got no modules, or a wild count");
    struct errand *errands = calloc(count, sizeof *errands);
    kcache_error *batch_error = run_batch(client, requests, errands, count);
    kcache_code code = KCACHE_OK;
    for (size_t i = 0; i < count; i++) {
        kcache_error *error = batch_error ? error_copy(batch_error) : errands[i].error;
        modules[i] = batch_error ? NULL : errands[i].module;
        if (error && code == KCACHE_OK)
            code = error_raise(error_copy(error));
        if (errors)
            errors[i] = error;
        else
            kcache_error_free(error);
        if (errands)
            buffer_free(&errands[i].payload);
    }
    kcache_error_free(batch_error);
    free(errands);
    return code;
}

kcache_code kcache_open(kcache_client *client, const char *id, kcache_module **module) {
    unsigned char bytes[MODULE_ID_BYTES];
    if (!client || !id || !module)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_open got a NULL client, id or module");
    if (!text_parse_hex(id, bytes, sizeof bytes))
        return FAIL(KCACHE_ERROR_INVALID, "\"%.80s\" is not a module id, which is %zu hex digits",
                    id, sizeof bytes * 2);
    struct errand errand = {.type = MESSAGE_OPEN};
    wire_encode(&errand.payload, &open_schema,
                &(struct open_message){span_of(bytes, sizeof bytes)});
    if (errand.payload.failed)
        errand.error = error_no_memory();
    return fetch_module(client, &errand, module);
}

kcache_code kcache_status(kcache_client *client, char **json) {
    if (!client || !json)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_status got a NULL client or json");
    struct errand errand = {.type = MESSAGE_STATUS};
    kcache_code code = run_errand(client, &errand);
    if (code == KCACHE_OK)
        *json = errand.text;
    return code;
}
