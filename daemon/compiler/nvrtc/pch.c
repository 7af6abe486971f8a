#include "daemon/compiler/nvrtc/pch.h"

#include <sys/mman.h>

#include "daemon/compiler/files/path_dependence.h"
#include "daemon/compiler/files/pch_memory.h"
#include "daemon/compiler/files/virtual_files.h"
#include "daemon/compiler/nvrtc/nvrtc.h"

/* Templates instantiated in the PCH would warn in another order, or not at all. */
#define LATE_INSTANCES "--instantiate-templates-in-pch=false"

struct notes {
    struct span log;   /* the preamble's log, up to NVRTC's line about the PCH */
    struct span files; /* from virtual_files_save_for_pch */
    uint64_t is_tied_to_toolkit_path;
};

// clang-format off
SCHEMA(pch_notes, STRICT,
       FIELD(notes, 1, BYTES, log),
       FIELD(notes, 2, BYTES, files),
       FIELD(notes, 3, NUMBER, is_tied_to_toolkit_path));
// clang-format on

static struct {
    int fd;
    struct pch_message sizes;
    bool was_rejected, is_tied_to_toolkit_path;
} accepted = {.fd = -1};

static void compile_with(const struct job_message *job, const char *option,
                         struct job_output *output) {
    SCOPED_BUFFER(options);
    struct job_message own = *job;
    buffer_append(&options, job->options);
    wire_list_add(&options, span_text(LATE_INSTANCES));
    wire_list_add(&options, span_text(option));
    own.options = buffer_span(&options);
    nvrtc_prepare_pch();
    nvrtc_compile(&own, output);
}

/* Splits the log at NVRTC's line about the PCH. Returns false if there is no such line. */
static bool split_log(struct span log, const struct job_message *job, const char *verb,
                      struct span *before, struct span *after) {
    SCOPED_BUFFER(line);
    buffer_printf(&line, "\"%s\": %s precompiled header file \"" PCH_PATH "\"\n", job->name.data,
                  verb);
    *after = log;
    bool is_found = span_skip_past(after, buffer_text(&line));
    *before = span_of(log.data, is_found ? log.size - after->size - line.size : 0);
    return is_found;
}

static bool mentions_preamble(struct span text) {
    return span_contains(text, PCH_PROGRAM_MARK);
}

/* __BASE_FILE__ would expand to the preamble's name, and not to the name of the later source. */
static bool mentions_base_file(const struct job_message *job) {
    for (struct job_text header = {0}; virtual_files_next_opened(&header);) {
        if (span_contains(header.contents, "__BASE_"))
            return true;
    }
    return span_contains(job->headers, "__BASE_");
}

/* However __BASE_FILE__ was spelled, each expansion adds a copy of the name to the image. */
static bool has_expanded_name(struct span image) {
    enum { COPIES_OF_EVERY_IMAGE = 3 };
    int copies = 0;
    while (span_skip_past(&image, PCH_PROGRAM_MARK))
        copies++;
    return copies > COPIES_OF_EVERY_IMAGE;
}

/* A warning would quote the preamble's line, which lacks what stood before the # in the source. */
static bool warns_of_preamble(const struct job_message *job, struct span log) {
    SCOPED_BUFFER(place);
    buffer_printf(&place, "%s(", job->name.data);
    return mentions_preamble(log) || span_contains(log, buffer_text(&place));
}

void pch_make(const struct job_message *job, int fd, struct pch_message *sizes) {
    CLEANUP(job_output_free) struct job_output output = {0};
    SCOPED_BUFFER(files);
    SCOPED_BUFFER(encoded);
    struct notes notes;
    size_t room = sizes->size;
    char *bytes = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    *sizes = (struct pch_message){0};
    if (bytes == MAP_FAILED)
        return;
    pch_memory_begin(fd, span_of(bytes, room), true);
    compile_with(job, "--create-pch=" PCH_PATH, &output);
    size_t image_size = (pch_memory_end() + 7) & ~(size_t)7;
    if (output.failure == FAILURE_NONE && !virtual_files_problem() && !mentions_base_file(job) &&
        image_size > 0 &&
        split_log(buffer_span(&output.log), job, "creating", &notes.log, &(struct span){0}) &&
        !warns_of_preamble(job, notes.log) && image_size <= room &&
        !has_expanded_name(span_of(bytes, image_size))) {
        virtual_files_save_for_pch(&files);
        notes.files = buffer_span(&files);
        notes.is_tied_to_toolkit_path = path_dependence_may_be_computed_with(job);
        wire_encode(&encoded, &pch_notes_schema, &notes);
        if (image_size + encoded.size <= room) {
            memcpy(bytes + image_size, buffer_span(&encoded).data, encoded.size);
            *sizes =
                (struct pch_message){.image_size = image_size, .size = image_size + encoded.size};
        }
    }
    munmap(bytes, room);
}

void pch_accept(int fd, struct pch_message sizes) {
    accepted.fd = fd;
    accepted.sizes = sizes;
}

/* NVRTC's remark on how to silence warnings follows only the first warning of a compile. */
static void join_logs(struct span first, struct span second, struct buffer *log) {
    static const char remark[] = "\nRemark: The warnings can be suppressed";
    struct span rest = second;
    buffer_append(log, first);
    if (span_contains(first, remark) && span_skip_past(&rest, remark)) {
        buffer_append(log, span_of(second.data, second.size - rest.size - strlen(remark) + 1));
        span_skip_past(&rest, "\n\n");
        second = rest;
    }
    buffer_append(log, second);
}

/* To NVRTC, the preamble is another file than the source, even under the same name. */
static bool reveals_pch(const struct job_message *job, const struct job_output *output,
                        struct span log) {
    SCOPED_BUFFER(place);
    buffer_printf(&place, " of %s)", job->name.data);
    return mentions_preamble(log) || mentions_preamble(buffer_span(&output->cubin)) ||
           mentions_preamble(buffer_span(&output->ptx)) ||
           span_contains(log, buffer_text(&place)) || span_contains(log, PCH_PATH);
}

static bool try_pch(const struct job_message *job, int fd, struct job_output *output) {
    struct notes notes;
    struct span before, after;
    const char *bytes = mmap(NULL, accepted.sizes.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    struct span image = span_of(bytes, accepted.sizes.image_size);
    bool is_right = wire_decode(span_of(bytes + image.size, accepted.sizes.size - image.size),
                                &pch_notes_schema, &notes) == 0 &&
                    virtual_files_load_from_pch(notes.files);
    if (is_right) {
        pch_memory_begin(fd, image, false);
        compile_with(job, "--use-pch=" PCH_PATH, output);
        pch_memory_end();
        is_right = output->failure == FAILURE_NONE && !virtual_files_missed_pragma_once() &&
                   split_log(buffer_span(&output->log), job, "using", &before, &after) &&
                   before.size == 0 && !reveals_pch(job, output, after);
    }
    if (is_right) {
        CLEANUP(buffer_free) struct buffer own = buffer_take(&output->log);
        join_logs(notes.log, after, &output->log);
        accepted.is_tied_to_toolkit_path = notes.is_tied_to_toolkit_path;
    }
    munmap((void *)bytes, accepted.sizes.size);
    return is_right;
}

void pch_compile(const struct job_message *job, struct job_output *output) {
    int fd = accepted.fd;
    accepted.fd = -1;
    if (fd >= 0 && try_pch(job, fd, output))
        return;
    if (fd >= 0) {
        accepted.was_rejected = true;
        job_output_free(output);
        virtual_files_forget_opened();
    }
    nvrtc_compile(job, output);
}

bool pch_was_rejected(void) {
    return accepted.was_rejected;
}

bool pch_is_tied_to_toolkit_path(void) {
    return accepted.is_tied_to_toolkit_path;
}
