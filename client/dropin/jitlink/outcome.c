#include "client/dropin/jitlink/outcome.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/dropin/jitlink/library.h"
#include "proto/limits.h"

enum output { ERROR_LOG, INFO_LOG, LOGS, CUBIN = LOGS, PTX, LTOIR, OUTPUTS };

/* Each getter has a twin whose name ends in "Size". The note under a getter's name holds three
 * numbers: the twin's result, the size that it reports, and how many bytes the getter writes. */
static const char *const getters[OUTPUTS] = {"GetErrorLog", "GetInfoLog", "GetLinkedCubin",
                                             "GetLinkedPtx", "GetLinkedLTOIR"};

static void add_note(struct buffer *notes, const char *name, struct span text) {
    wire_list_add_message(notes, &named_text_schema, &(struct named_text){span_text(name), text});
}

static struct span find_note(const struct module_body *body, const char *name) {
    struct named_text note;
    for (struct span rest = body->lowered_names;
         wire_list_next_message(&rest, &named_text_schema, &note);) {
        if (span_is(note.name, name) && note.text.size > 0)
            return note.text;
    }
    return span_text("");
}

/* A getter that this release lacks gets no note. */
static bool capture_output(const struct linker *linker, enum output output, struct buffer *bytes,
                           struct buffer *notes) {
    char text[64];
    snprintf(text, sizeof text, "%sSize", getters[output]);
    int (*get_size)(void *, size_t *) = library_function(linker->library, span_text(text));
    int (*get)(void *, char *) = library_function(linker->library, span_text(getters[output]));
    if (!get_size || !get)
        return true;
    size_t size = 0, written = 0;
    int result = get_size(linker->handle, &size);
    if (result == NVJITLINK_SUCCESS) {
        char *data = size <= LIMIT_OUTPUT_BYTES ? buffer_reserve(bytes, size + 1) : NULL;
        if (!data)
            return false;
        data[size] = '?'; /* an empty log has a size of 0, yet its getter writes a NUL */
        if (get(linker->handle, data) != NVJITLINK_SUCCESS)
            return false;
        written = size + (data[size] == '\0');
        /* The encoding puts a NUL after every field, so a text need not keep its own. */
        bool is_text = output != CUBIN && output != LTOIR;
        bytes->size = written - (is_text && written > 0 && data[written - 1] == '\0');
    }
    snprintf(text, sizeof text, "%d %zu %zu", result, size, written);
    add_note(notes, getters[output], span_text(text));
    return true;
}

static void note_time_and_files(struct buffer *notes, const struct link_watch *watch,
                                uint64_t took_us) {
    char number[32];
    snprintf(number, sizeof number, "%" PRIu64, took_us);
    add_note(notes, "microseconds", span_text(number));
    add_note(notes, "stamps", buffer_span(&watch->stamps));
    wire_for_each (path, buffer_span(&watch->paths))
        add_note(notes, "source file", path);
}

bool outcome_capture(const struct linker *linker, const struct step *step,
                     const struct link_watch *watch, uint64_t took_us, struct buffer *encoded) {
    SCOPED_BUFFER(notes);
    struct buffer bytes[OUTPUTS] = {0};
    bool is_whole = !watch->paths.failed && !watch->stamps.failed;
    for (enum output i = 0; is_whole && i < (step->kind == STEP_COMPLETE ? OUTPUTS : LOGS); i++)
        is_whole = capture_output(linker, i, &bytes[i], &notes);
    add_note(&notes, "error log", buffer_span(&bytes[ERROR_LOG]));
    note_time_and_files(&notes, watch, took_us);
    wire_encode(encoded, &module_body_schema,
                &(struct module_body){.arch = buffer_span(&linker->arch),
                                      .cubin = buffer_span(&bytes[CUBIN]),
                                      .ptx = buffer_span(&bytes[PTX]),
                                      .ltoir = buffer_span(&bytes[LTOIR]),
                                      .log = buffer_span(&bytes[INFO_LOG]),
                                      .lowered_names = buffer_span(&notes)});
    for (enum output i = 0; i < OUTPUTS; i++)
        buffer_free(&bytes[i]);
    return is_whole && !notes.failed && !encoded->failed && encoded->size <= LIMIT_OUTPUT_BYTES;
}

static bool give_output(const struct module_body *body, enum output output, bool wants_size,
                        void *out, int *result) {
    const struct span outputs[OUTPUTS] = {find_note(body, "error log"), body->log, body->cubin,
                                          body->ptx, body->ltoir};
    struct span bytes = outputs[output], note = find_note(body, getters[output]);
    char *rest = NULL;
    *result = (int)strtol(note.data, &rest, 10);
    size_t size = strtoull(rest, &rest, 10), written = strtoull(rest, NULL, 10);
    if (note.size == 0 || written > bytes.size + 1)
        return false;
    if (*result != NVJITLINK_SUCCESS)
        return wants_size;
    if (wants_size)
        *(size_t *)out = size;
    else
        memcpy(out, bytes.size > 0 ? bytes.data : "", written);
    return true;
}

bool outcome_answer(const struct module_body *body, struct span function, void *out, int *result) {
    for (enum output i = 0; out && i < OUTPUTS; i++) {
        struct span rest = function;
        if (span_strip(&rest, getters[i]) && (rest.size == 0 || span_is(rest, "Size")))
            return give_output(body, i, rest.size > 0, out, result);
    }
    return false;
}

uint64_t outcome_took_us(const struct module_body *body) {
    return strtoull(find_note(body, "microseconds").data, NULL, 10);
}

bool outcome_check_stamps(const struct module_body *body, struct buffer *stamps) {
    SCOPED_BUFFER(paths);
    struct named_text note;
    for (struct span rest = body->lowered_names;
         wire_list_next_message(&rest, &named_text_schema, &note);) {
        if (span_is(note.name, "source file"))
            wire_list_add(&paths, note.text);
    }
    watch_append_stamps(stamps, buffer_span(&paths));
    return span_equal(buffer_span(stamps), find_note(body, "stamps"));
}
