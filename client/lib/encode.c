#include "client/lib/encode.h"

#include <sys/stat.h>
#include <unistd.h>

#include "proto/places.h"

_Static_assert(KCACHE_REQUEST_RAW == COMPILE_RAW && KCACHE_REQUEST_EXPLAIN == COMPILE_EXPLAIN &&
                   KCACHE_REQUEST_UPLOAD == COMPILE_UPLOAD,
               "flags cross the socket as they are");

static bool has_null(const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return true;
    }
    return false;
}

kcache_error *request_read(kcache_request *request, const void *given) {
    kcache_error *error = read_sized_struct(request, sizeof *request, given, "kcache_request");
    if (error)
        return error;
    if (!request->source && request->link_count == 0)
        return error_new(KCACHE_ERROR_INVALID, "the request has no source");
    if (request->flags &
        ~(uint64_t)(KCACHE_REQUEST_RAW | KCACHE_REQUEST_EXPLAIN | KCACHE_REQUEST_UPLOAD))
        return error_new(KCACHE_ERROR_INVALID, "the request has a flag that libkcache %s lacks",
                         KCACHE_RELEASE);
    if (request->link_count >= LIMIT_LINK_INPUTS)
        return error_new(KCACHE_ERROR_LIMIT, "the request passes the limit of %d link inputs",
                         LIMIT_LINK_INPUTS);
    bool is_broken = has_null(request->options, request->option_count) ||
                     has_null(request->kernels, request->kernel_count) ||
                     has_null(request->any_names, request->any_name_count);
    for (size_t i = 0; i < request->header_count; i++)
        is_broken = is_broken || !request->headers || !request->headers[i].name ||
                    !request->headers[i].text;
    for (size_t i = 0; i < request->link_count; i++)
        is_broken =
            is_broken || !request->links || !request->links[i].name || !request->links[i].data;
    return is_broken
               ? error_new(KCACHE_ERROR_INVALID, "the request has a NULL in one of its arrays")
               : NULL;
}

struct span request_source(const kcache_request *request) {
    return request->source && request->source_size ? span_of(request->source, request->source_size)
                                                   : span_text(request->source);
}

static struct span list_strings(struct buffer *list, const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++)
        wire_list_add(list, span_text(strings[i]));
    return buffer_span(list);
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

static void find_workdir(struct workdir *workdir) {
    workdir->is_known = true;
    workdir->path = span_text(getcwd(workdir->storage, sizeof workdir->storage));
    workdir->shell_path = workdir->path.size ? shell_workdir(workdir->storage) : workdir->path;
}

static kcache_error *too_large(void) {
    return error_new(KCACHE_ERROR_LIMIT,
                     "the request passes the limit of %d MiB for source, in-memory headers, link "
                     "inputs and options together",
                     LIMIT_REQUEST_BYTES >> 20);
}

kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct workdir *workdir, struct buffer *payload) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    SCOPED_BUFFER(kernels);
    SCOPED_BUFFER(any_names);
    if (own.source.size > LIMIT_REQUEST_BYTES)
        return too_large();
    for (size_t i = 0; own.link_inputs.size == 0 && i < request->header_count; i++)
        wire_list_add_message(&headers, &named_text_schema,
                              &(struct named_text){span_text(request->headers[i].name),
                                                   span_text(request->headers[i].text)});
    own.flags |= request->flags;
    own.arch = span_text(request->arch);
    own.headers = buffer_span(&headers);
    own.options = list_strings(&options, request->options, request->option_count);
    own.name_expressions = list_strings(&kernels, request->kernels, request->kernel_count);
    own.any_names = list_strings(&any_names, request->any_names, request->any_name_count);

    if (request->option_count > 0) { /* only an option makes it count */
        if (!workdir->is_known)
            find_workdir(workdir);
        own.workdir = workdir->path;
        own.shell_workdir = workdir->shell_path;
    }
    wire_encode(payload, &compile_schema, &own);
    if (options.failed || headers.failed || kernels.failed || any_names.failed || payload->failed)
        return error_no_memory();
    return payload->size > LIMIT_REQUEST_BYTES ? too_large() : NULL;
}
