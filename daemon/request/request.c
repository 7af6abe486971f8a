#include "daemon/request/request.h"

#include <assert.h>

#include "util/alloc.h"
#include "util/path.h"

struct request *request_from_canonical(struct buffer canonical) {
    struct request *request = must_alloc(sizeof *request);
    request->references = 1;
    request->canonical = canonical;
    request->key = fast_hash_of(must_span(&canonical));
    return request;
}

struct request *request_for_job(const struct job_message *job) {
    struct buffer canonical = {0};
    wire_encode(&canonical, &job_schema, job);
    struct request *request = request_from_canonical(canonical);
    wire_decode(buffer_span(&canonical), &job_schema, &request->job);
    return request;
}

struct request *request_ref(struct request *request) {
    assert(request->references > 0);
    request->references++;
    return request;
}

void request_unref(struct request *request) {
    if (!request || --request->references > 0)
        return;
    buffer_free(&request->canonical);
    buffer_free(&request->notes);
    buffer_free(&request->piece_paths);
    free(request);
}

static bool is_within_any(struct span path, struct span directories) {
    wire_for_each (directory, directories) {
        if (path_is_within(path, directory))
            return true;
    }
    return false;
}

bool request_path_is_toolkits(const struct request *request, struct span include_dirs,
                              struct span *path) {
    struct span rest = *path;
    if (!request->kind->uses_toolkit_headers)
        return false;
    for (size_t i = 0; i < request->toolkit_dots; i++) {
        if (!span_strip(&rest, "/."))
            return false;
    }
    if (!is_within_any(rest, include_dirs))
        return false;
    SCOPED_BUFFER(normal);
    path_append_normal(&normal, rest);
    if (!is_within_any(must_span(&normal), include_dirs)) /* ".." leads out of the toolkit */
        return false;
    *path = rest;
    return true;
}
