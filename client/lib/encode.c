#include "client/lib/encode.h"

#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/files/pieces.h"
#include "client/lib/options_file.h"
#include "proto/locations.h"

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
    *request = (kcache_request)KCACHE_REQUEST_INIT;
    kcache_error *error = READ_SIZED_STRUCT(request, given, kcache_request, flags);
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

void workdir_find(struct workdir *workdir) {
    workdir->is_known = true;
    workdir->path = span_text(getcwd(workdir->storage, sizeof workdir->storage));
    workdir->shell_path = workdir->path.size ? shell_workdir(workdir->storage) : workdir->path;
}

static kcache_error *too_large(void) {
    return error_new(KCACHE_ERROR_LIMIT,
                     "the request passes the limit of %d MiB for source, link inputs and options "
                     "together; with any-names, in-memory headers count too",
                     LIMIT_REQUEST_BYTES >> 20);
}

/* Renaming any-names changes a header's text, which the daemon does before it makes the key. */
static bool is_worth_pieces(const kcache_request *request, size_t bytes) {
    enum { MOST_INLINE_BYTES = 256 << 10 };
    return bytes > MOST_INLINE_BYTES && request->any_name_count == 0;
}

static kcache_error *list_headers(const kcache_request *request, struct compile_message *own,
                                  struct buffer *list, struct buffer *pieces) {
    SCOPED_BUFFER(names);
    size_t count = own->link_inputs.size == 0 ? request->header_count : 0, bytes = 0;
    for (size_t i = 0; i < count && bytes <= LIMIT_HEADERS_TOTAL_BYTES; i++)
        bytes += strlen(request->headers[i].text);
    if (bytes > LIMIT_HEADERS_TOTAL_BYTES)
        return error_new(KCACHE_ERROR_LIMIT,
                         "the in-memory headers pass the limit of %d MiB in all",
                         LIMIT_HEADERS_TOTAL_BYTES >> 20);
    if (!is_worth_pieces(request, bytes))
        own->flags &= ~(uint64_t)COMPILE_IN_PIECES;
    if (!(own->flags & COMPILE_IN_PIECES) && bytes > LIMIT_REQUEST_BYTES)
        return too_large();
    for (size_t i = 0; i < count; i++) {
        struct named_text header = {span_text(request->headers[i].name),
                                    span_text(request->headers[i].text)};
        if (own->flags & COMPILE_IN_PIECES) {
            names.size = 0;
            pieces_cut(header.text, pieces, &names);
            header.text = buffer_span(&names);
        }
        wire_list_add_message(list, &named_text_schema, &header);
    }
    return names.failed || pieces->failed ? error_no_memory() : NULL;
}

kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct workdir *workdir, struct rpc *rpc) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    SCOPED_BUFFER(kernels);
    SCOPED_BUFFER(any_names);
    struct buffer *payload = &rpc->payload;
    kcache_error *error = own.source.size > LIMIT_REQUEST_BYTES
                              ? too_large()
                              : list_headers(request, &own, &headers, &rpc->pieces);
    if (error)
        return error;
    own.flags |= request->flags;
    own.arch = span_text(request->arch);
    own.headers = buffer_span(&headers);
    if (own.options.size == 0 && (own.flags & COMPILE_RAW)) {
        own.options = list_strings(&options, request->options, request->option_count);
    } else if (own.options.size == 0) {
        if ((error = options_expand(request->options, request->option_count, &options)))
            return error;
        own.options = buffer_span(&options);
    }
    own.name_expressions = list_strings(&kernels, request->kernels, request->kernel_count);
    own.any_names = list_strings(&any_names, request->any_names, request->any_name_count);

    if (own.options.size > 0) { /* only an option makes it count */
        if (!workdir->is_known)
            workdir_find(workdir);
        own.workdir = workdir->path;
        own.shell_workdir = workdir->shell_path;
    }
    wire_encode(payload, &compile_schema, &own);
    if (options.failed || headers.failed || kernels.failed || any_names.failed || payload->failed)
        return error_no_memory();
    return payload->size > LIMIT_REQUEST_BYTES ? too_large() : NULL;
}
