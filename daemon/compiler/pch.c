#include "daemon/compiler/pch.h"

#include <sys/mman.h>

#include "daemon/compiler/nvrtc.h"
#include "daemon/compiler/path_dependence.h"
#include "daemon/compiler/pch_memory.h"
#include "daemon/compiler/virtual_files.h"
#include "util/text.h"

/* Instances made early would warn in another order, or not at all. */
#define LATE_INSTANCES "--instantiate-templates-in-pch=false"

struct notes {
    struct span log;   /* up to where the PCH ends */
    struct span files; /* as files_bequeath gives them */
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
                         struct product *product) {
    SCOPED_BUFFER(options);
    struct job_message own = *job;
    buffer_append(&options, job->options);
    wire_list_add(&options, span_text(LATE_INSTANCES));
    wire_list_add(&options, span_text(option));
    own.options = buffer_span(&options);
    nvrtc_prepare_pch();
    nvrtc_compile(&own, product);
}

/* Cuts the log at NVRTC's line about the PCH. False if there is none. */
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

static bool mentions_maker(struct span text) {
    return span_contains(text, PCH_PROGRAM_MARK);
}

static void note_use_of_base_file(void *owner, struct span path, struct span contents,
                                  bool is_clients) {
    (void)path;
    (void)is_clients;
    *(bool *)owner |= span_contains(contents, "__BASE_");
}

/* However __BASE_FILE__ was spelled, each expansion leaves one more copy of the name in the image.
 */
static bool has_expanded_name(struct span image) {
    enum { COPIES_OF_EVERY_IMAGE = 3 };
    int copies = 0;
    while (span_skip_past(&image, PCH_PROGRAM_MARK))
        copies++;
    return copies > COPIES_OF_EVERY_IMAGE;
}

/* A warning would quote the maker's line, which lacks what stood before the #. */
static bool warns_of_preamble(const struct job_message *job, struct span log) {
    SCOPED_BUFFER(place);
    buffer_printf(&place, "%s(", job->name.data);
    return mentions_maker(log) || span_contains(log, buffer_text(&place));
}

void pch_make(const struct job_message *job, int fd, struct pch_message *sizes) {
    CLEANUP(product_free) struct product product = {0};
    SCOPED_BUFFER(files);
    SCOPED_BUFFER(encoded);
    struct notes notes;
    size_t room = sizes->size;
    char *bytes = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    *sizes = (struct pch_message){0};
    if (bytes == MAP_FAILED)
        return;
    pch_memory_begin(fd, span_of(bytes, room), true);
    compile_with(job, "--create-pch=" PCH_PATH, &product);
    size_t image_size = (pch_memory_end() + 7) & ~(size_t)7;
    bool depends_on_name = span_contains(job->headers, "__BASE_");
    files_each_opened(note_use_of_base_file, &depends_on_name);
    if (product.failure == FAILURE_NONE && !files_problem() && !depends_on_name && image_size > 0 &&
        split_log(buffer_span(&product.log), job, "creating", &notes.log, &(struct span){0}) &&
        !warns_of_preamble(job, notes.log) && image_size <= room &&
        !has_expanded_name(span_of(bytes, image_size))) {
        files_bequeath(&files);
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

/* The remark on how to silence warnings follows the first of a compile, and no other. */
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

/* What the preamble declared belongs to another file than the program, even under the same name. */
static bool shows_the_seam(const struct job_message *job, const struct product *product,
                           struct span log) {
    SCOPED_BUFFER(place);
    buffer_printf(&place, " of %s)", job->name.data);
    return mentions_maker(log) || mentions_maker(buffer_span(&product->cubin)) ||
           mentions_maker(buffer_span(&product->ptx)) || span_contains(log, buffer_text(&place)) ||
           span_contains(log, PCH_PATH);
}

static bool try_pch(const struct job_message *job, int fd, struct product *product) {
    struct notes notes;
    struct span before, after;
    const char *bytes = mmap(NULL, accepted.sizes.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    struct span image = span_of(bytes, accepted.sizes.image_size);
    bool is_right = wire_decode(span_of(bytes + image.size, accepted.sizes.size - image.size),
                                &pch_notes_schema, &notes) == 0 &&
                    files_inherit(notes.files);
    if (is_right) {
        pch_memory_begin(fd, image, false);
        compile_with(job, "--use-pch=" PCH_PATH, product);
        pch_memory_end();
        is_right = product->failure == FAILURE_NONE && !files_has_read_once_twice() &&
                   split_log(buffer_span(&product->log), job, "using", &before, &after) &&
                   before.size == 0 && !shows_the_seam(job, product, after);
    }
    if (is_right) {
        CLEANUP(buffer_free) struct buffer own = buffer_take(&product->log);
        join_logs(notes.log, after, &product->log);
        accepted.is_tied_to_toolkit_path = notes.is_tied_to_toolkit_path;
    }
    munmap((void *)bytes, accepted.sizes.size);
    return is_right;
}

void pch_compile(const struct job_message *job, struct product *product) {
    int fd = accepted.fd;
    accepted.fd = -1;
    if (fd >= 0 && try_pch(job, fd, product))
        return;
    if (fd >= 0) {
        accepted.was_rejected = true;
        product_free(product);
        files_disinherit();
    }
    nvrtc_compile(job, product);
}

bool pch_was_rejected(void) {
    return accepted.was_rejected;
}

bool pch_is_tied_to_toolkit_path(void) {
    return accepted.is_tied_to_toolkit_path;
}
