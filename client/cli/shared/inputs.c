#include "client/cli/shared/inputs.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/manage/manage.h"
#include "proto/limits.h"
#include "util/io.h"

kcache_code input_read(const char *path, struct buffer *contents) {
    int result = strcmp(path, "-") == 0 ? fd_read_all(STDIN_FILENO, LIMIT_REQUEST_BYTES, contents)
                                        : file_read(path, LIMIT_REQUEST_BYTES, contents);
    if (result == -EFBIG)
        return manage_fail(KCACHE_ERROR_LIMIT, "%s passes the limit of %d MiB for a request", path,
                           LIMIT_REQUEST_BYTES >> 20);
    if (result < 0)
        return manage_fail(KCACHE_ERROR_FILE, "cannot read %s: %s", path, strerror(-result));
    return KCACHE_OK;
}

kcache_code inputs_read(struct inputs *inputs, const word_vector *paths) {
    assert(paths->count > 0);
    *inputs = (struct inputs){calloc(paths->count, sizeof *inputs->files),
                              calloc(paths->count, sizeof *inputs->contents), 0};
    require_memory(inputs->files && inputs->contents);
    kcache_code code = KCACHE_OK;
    for (; code == KCACHE_OK && inputs->count < paths->count; inputs->count++) {
        const char *path = paths->items[inputs->count];
        struct buffer *contents = &inputs->contents[inputs->count];
        code = input_read(path, contents);
        inputs->files[inputs->count] = (kcache_link_input){
            strcmp(path, "-") == 0 ? "stdin.cu" : path, buffer_text(contents), contents->size};
    }
    return code;
}

void inputs_free(struct inputs *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        buffer_free(&inputs->contents[i]);
    free(inputs->contents);
    free(inputs->files);
}

void inputs_fill_request(const struct inputs *inputs, kcache_request *request) {
    request->name = inputs->files[0].name;
    request->source = inputs->files[0].data;
    request->source_size = inputs->files[0].size;
    request->links = inputs->files + 1;
    request->link_count = inputs->count - 1;
}
