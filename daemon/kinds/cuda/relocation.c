#include "daemon/kinds/cuda/relocation.h"

#include "daemon/cache/manifest.h"
#include "proto/worker.h"
#include "util/alloc.h"
#include "util/path.h"

/* `dir` is an -I option. Its spelling includes the leading "/." parts, and its folder does not. */
static struct span spelling_of(struct span dir) {
    return span_skip(dir, strlen("-I"));
}

static struct span folder_of(struct span dir) {
    return path_without_dots(spelling_of(dir));
}

struct span toolkit_dirs_of(struct span options, size_t count) {
    struct span skipped;
    size_t total = wire_list_count(options);
    for (size_t i = count; i < total; i++)
        wire_list_next(&options, &skipped);
    wire_for_each (dir, options) {
        if (count > total || !span_starts_with(dir, span_text("-I/")) || span_has_nul(dir))
            return span_text("");
    }
    return options;
}

struct span toolkit_dirs_matching(struct span options, struct span folders) {
    struct span dirs = toolkit_dirs_of(options, wire_list_count(folders)), folder;
    wire_for_each (dir, dirs) {
        if (!wire_list_next(&folders, &folder) || !span_equal(folder_of(dir), folder))
            return span_text("");
    }
    return dirs;
}

void toolkit_dirs_append_like(struct buffer *dirs, struct span folders, struct span model) {
    struct span folder;
    wire_for_each (dir, model) {
        SCOPED_BUFFER(option);
        if (!wire_list_next(&folders, &folder))
            return;
        buffer_append(&option, span_of(dir.data, dir.size - folder_of(dir).size));
        buffer_append(&option, folder);
        wire_list_add(dirs, must_span(&option));
    }
}

static bool is_in_any(const struct span *texts, size_t count, const char *folder) {
    for (size_t i = 0; i < count; i++) {
        if (span_contains(texts[i], folder))
            return true;
    }
    return false;
}

/* PTX spells a string, such as the __FILE__ of an assert, as a list of numbers. */
static bool is_in_ptx(struct span ptx, struct span folder) {
    SCOPED_BUFFER(numbers);
    for (size_t i = 0; i < folder.size; i++)
        buffer_printf(&numbers, i ? ", %d" : "%d", (unsigned char)folder.data[i]);
    must_span(&numbers);
    return span_contains(ptx, folder.data) || span_contains(ptx, buffer_text(&numbers));
}

/* A client's header in a folder above the toolkit's can include from it by a relative path. */
static bool has_header_above(struct span manifest, struct span folder) {
    for (struct manifest_item item;
         wire_list_next_message(&manifest, &manifest_item_schema, &item);) {
        struct span directory = path_directory(item.path);
        if (item.state == FILE_REGULAR && directory.size > 0 && path_is_within(folder, directory))
            return true;
    }
    return false;
}

/* True if the folders that change appear nowhere but in the lists that relocate rewrites. `job`
 * must lack its toolkit dirs. LTO-IR is compressed, so we cannot tell what it contains. */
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

/* One toolkit dir may lie within another, so the longest that contains the path is replaced. */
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

bool relocate(struct portable *portable, struct span to) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    const struct portable_message *message = &portable->message;
    struct job_message job;
    struct module_body body;
    wire_skim(message->request, &job_schema, &job);
    wire_skim(message->body, &module_body_schema, &body);
    struct span old_options = job.options;
    struct span from = toolkit_dirs_of(old_options, message->toolkit_dir_count);
    if (span_equal(from, to))
        return true;
    job.options.size -= from.size;
    if (!span_starts_with(body.options, old_options) ||
        !can_move(&job, message->manifest, &body, from, to))
        return false;

    struct buffer new_request = {0}, new_body = {0};
    buffer_append(&options, job.options);
    buffer_append(&options, to);
    job.options = must_span(&options);
    wire_encode(&new_request, &job_schema, &job);

    /* The compiler may have added options of its own after the job's. */
    buffer_append(&options, span_skip(body.options, old_options.size));
    wire_for_each (path, body.headers)
        move_header(path, from, to, &headers);
    body.options = must_span(&options);
    body.headers = must_span(&headers);
    wire_encode(&new_body, &module_body_schema, &body);
    portable_replace_request(portable, new_request);
    portable_replace_body(portable, new_body);
    return true;
}
