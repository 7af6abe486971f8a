#include "daemon/cache/relocation.h"

#include "daemon/base/alloc.h"
#include "daemon/cache/manifest.h"
#include "util/path.h"

/* With the dots that tell it from a folder of the client's. */
static struct span spelling_of(struct span place) {
    return span_skip(place, strlen("-I"));
}

static struct span folder_of(struct span place) {
    return path_without_dots(spelling_of(place));
}

struct span places_of(struct span options, size_t count) {
    struct span skipped;
    size_t total = wire_list_count(options);
    for (size_t i = count; i < total; i++)
        wire_list_next(&options, &skipped);
    wire_for_each (place, options) {
        if (count > total || !span_starts_with(place, span_text("-I/")) || span_has_nul(place))
            return span_text("");
    }
    return options;
}

struct span places_matching(struct span options, struct span folders) {
    struct span places = places_of(options, wire_list_count(folders)), folder;
    wire_for_each (place, places) {
        if (!wire_list_next(&folders, &folder) || !span_equal(folder_of(place), folder))
            return span_text("");
    }
    return places;
}

void places_append_like(struct buffer *places, struct span folders, struct span model) {
    struct span folder;
    wire_for_each (place, model) {
        SCOPED_BUFFER(option);
        if (!wire_list_next(&folders, &folder))
            return;
        buffer_append(&option, span_of(place.data, place.size - folder_of(place).size));
        buffer_append(&option, folder);
        wire_list_add(places, must_span(&option));
    }
}

static bool is_in_any(const struct span *texts, size_t count, const char *folder) {
    for (size_t i = 0; i < count; i++) {
        if (span_contains(texts[i], folder))
            return true;
    }
    return false;
}

/* PTX has a string, such as the __FILE__ of an assert, as a list of numbers. */
static bool is_in_ptx(struct span ptx, struct span folder) {
    SCOPED_BUFFER(numbers);
    for (size_t i = 0; i < folder.size; i++)
        buffer_printf(&numbers, i ? ", %d" : "%d", (unsigned char)folder.data[i]);
    must_span(&numbers);
    return span_contains(ptx, folder.data) || span_contains(ptx, buffer_text(&numbers));
}

/* A header there can reach into the folder by a relative path. */
static bool has_header_above(struct span manifest, struct span folder) {
    for (struct manifest_item item;
         wire_list_next_message(&manifest, &manifest_item_schema, &item);) {
        struct span directory = path_directory(item.path);
        if (item.state == FILE_REGULAR && directory.size > 0 && path_is_within(folder, directory))
            return true;
    }
    return false;
}

/* `job` lacks its places. LTO-IR is packed, and could hold anything. */
static bool can_move(const struct job_message *job, struct span manifest,
                     const struct module_body *body, struct span from, struct span to) {
    const struct span inputs[] = {job->source,  job->name,          job->options, job->headers,
                                  job->workdir, job->shell_workdir, manifest};
    const struct span outputs[] = {body->cubin, body->image, body->log, body->non_kernels};
    struct span new;
    if (body->ltoir.size > 0 || !body->is_movable)
        return false;
    wire_for_each (old, from) {
        if (!wire_list_next(&to, &new))
            return false;
        if (!span_equal(old, new) &&
            (is_in_any(inputs, COUNT_OF(inputs), folder_of(old).data) ||
             is_in_any(inputs, COUNT_OF(inputs), folder_of(new).data) ||
             is_in_any(outputs, COUNT_OF(outputs), folder_of(old).data) ||
             is_in_ptx(body->ptx, folder_of(old)) || has_header_above(manifest, folder_of(old))))
            return false;
    }
    return to.size == 0;
}

/* One place may be within another, so the longest counts. */
static void move_header(struct span path, struct span from, struct span to, struct buffer *list) {
    SCOPED_BUFFER(moved);
    struct span old_start = span_text(""), new_start = old_start, new;
    wire_for_each (old, from) {
        if (wire_list_next(&to, &new) && spelling_of(old).size > old_start.size &&
            path_is_within(path, spelling_of(old))) {
            old_start = spelling_of(old);
            new_start = spelling_of(new);
        }
    }
    buffer_append(&moved, new_start);
    buffer_append(&moved, span_skip(path, old_start.size));
    wire_list_add(list, must_span(&moved));
}

bool relocate(const struct job_message *job, struct span manifest, struct span encoded_body,
              struct span from, struct span to, struct buffer *new_job, struct buffer *new_body) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    struct job_message moved = *job;
    struct module_body body;
    moved.options.size -= from.size;
    if (wire_decode(encoded_body, &module_body_schema, &body) < 0 ||
        !span_starts_with(body.options, job->options) ||
        !can_move(&moved, manifest, &body, from, to))
        return false;
    buffer_append(&options, moved.options);
    buffer_append(&options, to);
    moved.options = must_span(&options);
    wire_encode(new_job, &job_schema, &moved);

    /* The compiler may have added some. */
    buffer_append(&options, span_skip(body.options, job->options.size));
    wire_for_each (path, body.headers)
        move_header(path, from, to, &headers);
    body.options = must_span(&options);
    body.headers = must_span(&headers);
    wire_encode(new_body, &module_body_schema, &body);
    return true;
}
