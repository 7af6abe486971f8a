#include "client/dropin/jitlink/step.h"

#include "client/dropin/jitlink/input.h"
#include "client/dropin/jitlink/library.h"
#include "util/text.h"

void step_free(struct step *step) {
    input_file_close(&step->file);
    buffer_free(&step->own_bytes);
    buffer_free(&step->own_name);
}

bool step_load(struct step *step) {
    if (step->kind == STEP_COMPLETE)
        return true;
    if (step->kind == STEP_ADD_FILE) {
        if (!library_function(step->hook->library, span_text("AddData")) ||
            !input_file_open(&step->file, step->name))
            return false;
        step->bytes = step->file.bytes;
    }
    if (!input_is_self_contained(step->type, step->bytes))
        return false;
    step->key = fast_hash_of(step->bytes);
    return true;
}

static bool has_key(struct span bytes, struct key key) {
    struct key found = fast_hash_of(bytes);
    return span_equal(BYTES_OF(found), BYTES_OF(key));
}

void step_describe(const struct step *step, struct buffer *text) {
    buffer_append_text(text, step->hook->name);
    if (step->kind != STEP_COMPLETE) {
        struct key key = key_extend(step->key, span_text(step->name));
        buffer_printf(text, " type %d, %zu bytes, key ", step->type, step->bytes.size);
        text_append_hex(text, BYTES_OF(key));
        buffer_append_text(text, step->name ? ", named " : ", unnamed");
        text_append_line(text, span_text(step->name));
    }
    buffer_append_text(text, "\n");
}

bool step_detach(struct step *step) {
    buffer_append(&step->own_bytes, step->bytes);
    buffer_append_text(&step->own_name, step->name);
    if (step->own_bytes.failed || step->own_name.failed ||
        (step->file.is_mapped && !has_key(buffer_span(&step->own_bytes), step->key)))
        return false;
    input_file_close(&step->file);
    step->bytes.data = buffer_text(&step->own_bytes);
    step->name = step->name ? buffer_text(&step->own_name) : NULL;
    return true;
}

static int call(enum step_kind kind, void *real, const struct step *step, void *handle) {
    if (kind == STEP_ADD_DATA)
        return ((int (*)(void *, int, const void *, size_t, const char *))real)(
            handle, step->type, step->bytes.data, step->bytes.size, step->name);
    if (kind == STEP_ADD_FILE)
        return ((int (*)(void *, int, const char *))real)(handle, step->type, step->name);
    return ((int (*)(void *))real)(handle);
}

int step_perform(const struct step *step, void *handle, struct watch *watch) {
    watch->input_path = step->kind == STEP_ADD_FILE ? step->name : NULL;
    watch_begin(watch);
    int result = call(step->kind, step->hook->real, step, handle);
    watch_end(watch);
    return result;
}

int step_replay(const struct step *step, void *handle) {
    CLEANUP(watch_free) struct watch watch = {0};
    if (step_is_current(step))
        return step_perform(step, handle, &watch);
    void *add_data = library_function(step->hook->library, span_text("AddData"));
    watch_begin(&watch);
    int result = call(STEP_ADD_DATA, add_data, step, handle);
    watch_end(&watch);
    return result;
}

bool step_is_current(const struct step *step) {
    CLEANUP(input_file_close) struct input_file file = {0};
    return step->kind != STEP_ADD_FILE ||
           (input_file_open(&file, step->name) && has_key(file.bytes, step->key));
}
