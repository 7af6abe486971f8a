#include "client/cli/shared/inputs.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/messages.h"
#include "util/text.h"

kcache_error *inputs_load(struct inputs *inputs, const char *const *paths, size_t count) {
    *inputs = (struct inputs){calloc(count, sizeof *inputs->files),
                              calloc(count, sizeof *inputs->contents), 0};
    if (!inputs->files || !inputs->contents)
        abort();
    kcache_error *error = NULL;
    for (; !error && inputs->count < count; inputs->count++) {
        const char *path = paths[inputs->count];
        struct buffer *contents = &inputs->contents[inputs->count];
        error = load_input(path, contents);
        inputs->files[inputs->count] = (kcache_link_input){
            strcmp(path, "-") == 0 ? "stdin.cu" : path, buffer_text(contents), contents->size};
    }
    return error;
}

int inputs_read(struct inputs *inputs, const char *const *paths, size_t count, bool as_json) {
    return report_if_error(inputs_load(inputs, paths, count), as_json);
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

bool names_a_module_id(const char *word) {
    unsigned char id[MODULE_ID_BYTES];
    return text_parse_hex(word, id, sizeof id) && access(word, F_OK) != 0;
}
