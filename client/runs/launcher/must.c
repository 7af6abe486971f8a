#include "client/runs/launcher/must.h"

#include <stdio.h>
#include <stdlib.h>

void must(bool has_memory) {
    if (has_memory)
        return;
    fputs("kcache: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *must_alloc(size_t size) {
    void *memory = calloc(1, size);
    must(memory != NULL);
    return memory;
}

struct span must_span(struct buffer *buffer) {
    const char *text = buffer_text(buffer);
    must(!buffer->failed);
    return span_of(text, buffer->size);
}

char *must_copy(struct span text) {
    return memcpy(must_alloc(text.size + 1), text.data, text.size);
}
