#include "client/cli/inputs.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/messages.h"
#include "proto/text.h"

int inputs_read(struct inputs *inputs, const char *const *paths, size_t count, bool as_json) {
    *inputs = (struct inputs){calloc(count, sizeof *inputs->files),
                              calloc(count, sizeof *inputs->contents), 0};
    if (!inputs->files || !inputs->contents)
        abort();
    int status = KEEP_GOING;
    for (; status == KEEP_GOING && inputs->count < count; inputs->count++) {
        const char *path = paths[inputs->count];
        struct buffer *contents = &inputs->contents[inputs->count];
        status = read_input(path, as_json, contents);
        inputs->files[inputs->count] = (kcache_link_input){
            strcmp(path, "-") == 0 ? "stdin.cu" : path, buffer_text(contents), contents->size};
    }
    return status;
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
