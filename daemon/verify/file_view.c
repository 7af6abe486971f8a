#include "daemon/verify/file_view.h"

#include "proto/limits.h"
#include "proto/revalidation.h"
#include "proto/virtual_paths.h"

/* Hashing more than this on the loop would hold up hits. */
enum { HASHED_ON_LOOP_BYTES = 64 << 10 };

enum activity { VIEW_IDLE, VIEW_CHECKING, VIEW_LOOKING_AHEAD, VIEW_READING, VIEW_SETTLING };

struct seen_path {
    struct map_node node;
    struct reported_file seen;
    char path[];
};

/* An answer with contents, which is hashed before it is taken in. */
struct answer {
    struct task task;
    struct file_view *view; /* NULL once that is freed */
    struct buffer files;
    struct buffer digests; /* one for each file */
};

struct file_view {
    struct file_view_services *services;
    struct file_view_options options;
    struct map seen;
    size_t seen_bytes;

    struct buffer asked; /* the paths of the open question */
    bool asked_for_contents;
    struct answer *hashing;

    enum activity activity;
    void *owner;
    verdict_callback checked;
    file_view_was_read was_read;
    file_view_settled settled;

    struct buffer wanted; /* the path that is being read */
    struct buffer expected;
    bool has_looked_ahead;

    struct span unchecked; /* the rest of the manifest */
    struct file_numbering numbering;
    bool knows_paths;
    struct buffer found; /* the item that the last check found in place of the one it wanted */
};

void prefetch_paths_free(struct prefetch_paths *prefetch) {
    map_clear(&prefetch->known, map_node_free);
    buffer_free(&prefetch->paths);
}

void prefetch_paths_add(struct prefetch_paths *prefetch, struct span path) {
    enum { MOST_BYTES = 256 << 10 };
    if (map_find(&prefetch->known, path))
        return;
    if (prefetch->known.count >= LIMIT_PATHS_PER_QUESTION || prefetch->paths.size > MOST_BYTES)
        prefetch_paths_free(prefetch);
    struct map_node *node = must_alloc(sizeof *node + path.size);
    map_insert(&prefetch->known, node, span_of(memcpy(node + 1, path.data, path.size), path.size));
    wire_list_add(&prefetch->paths, path);
}

struct file_view *file_view_new(struct file_view_services *services,
                                struct file_view_options options) {
    struct file_view *view = must_alloc(sizeof *view);
    view->services = services;
    view->options = options;
    return view;
}

static void forget_seen(struct file_view *view) {
    map_clear(&view->seen, map_node_free);
    endpoint_refund(view->options.endpoint, view->seen_bytes);
    view->seen_bytes = 0;
}

static void answer_free(struct answer *answer) {
    buffer_free(&answer->files);
    buffer_free(&answer->digests);
    free(answer);
}

void file_view_free(struct file_view *view) {
    if (!view)
        return;
    if (view->hashing) {
        endpoint_refund(view->options.endpoint, view->hashing->files.size);
        view->hashing->view = NULL;
        if (task_withdraw(&view->hashing->task))
            answer_free(view->hashing);
    }
    forget_seen(view);
    file_numbering_free(&view->numbering);
    buffer_free(&view->asked);
    buffer_free(&view->found);
    buffer_free(&view->wanted);
    buffer_free(&view->expected);
    free(view);
}

static struct reported_file *find_seen(const struct file_view *view, struct span path) {
    struct seen_path *known = (struct seen_path *)map_find(&view->seen, path);
    return known ? &known->seen : NULL;
}

static bool lacks_digest(const struct reported_file *seen) {
    return seen && seen->state == FILE_REGULAR && !seen->has_digest;
}

static void ask(struct file_view *view, bool for_contents) {
    view->asked_for_contents = for_contents;
    endpoint_send(view->options.endpoint, MESSAGE_QUESTION, view->options.request_id,
                  &question_schema,
                  &(struct question_message){must_span(&view->asked), for_contents}, -1);
}

/* Asks about the next unchecked path, and about as many more that need the same as is allowed. */
static void ask_ahead(struct file_view *view, bool for_contents) {
    size_t room = view->knows_paths ? LIMIT_PATHS_PER_QUESTION : 1;
    struct manifest_item item;
    for (struct span rest = view->unchecked;
         room > 0 && wire_list_next_message(&rest, &manifest_item_schema, &item);) {
        const struct reported_file *seen = find_seen(view, item.path);
        if (for_contents ? lacks_digest(seen) : !seen) {
            wire_list_add(&view->asked, item.path);
            room--;
        }
    }
    ask(view, for_contents);
}

static enum verdict continue_check(struct file_view *view) {
    struct manifest_item wanted;
    for (struct span rest = view->unchecked;
         wire_list_next_message(&rest, &manifest_item_schema, &wanted); view->unchecked = rest) {
        const struct reported_file *seen = find_seen(view, wanted.path);
        if (!seen || lacks_digest(seen)) {
            ask_ahead(view, seen != NULL);
            return VERDICT_PENDING;
        }
        struct manifest_item found =
            manifest_item_for(wanted.path, seen, &view->numbering, view->options.mtimes_count);
        if (!manifest_items_agree(&found, &wanted)) {
            view->found.size = 0;
            wire_encode(&view->found, &manifest_item_schema, &found);
            break;
        }
    }
    view->activity = VIEW_IDLE;
    return view->unchecked.size == 0 ? VERDICT_HOLDS : VERDICT_DIFFERS;
}

enum verdict file_view_check(struct file_view *view, struct span manifest, bool knows_paths,
                             verdict_callback done, void *owner) {
    file_numbering_free(&view->numbering);
    view->activity = VIEW_CHECKING;
    view->unchecked = manifest;
    view->knows_paths = knows_paths;
    view->checked = done;
    view->owner = owner;
    return continue_check(view);
}

struct key file_view_difference(const struct file_view *view) {
    return fast_hash_of(must_span(&view->found));
}

void file_view_explain_difference(const struct file_view *view, struct buffer *out) {
    struct manifest_item wanted, found;
    struct span rest = view->unchecked;
    if (wire_list_next_message(&rest, &manifest_item_schema, &wanted) &&
        wire_decode(buffer_span(&view->found), &manifest_item_schema, &found) == 0)
        manifest_explain_difference(&wanted, &found, out);
}

bool file_view_list_stamps(const struct file_view *view, struct span manifest, struct buffer *paths,
                           struct buffer *stamps) {
    CLEANUP(file_numbering_free) struct file_numbering numbering = {0};
    for (struct manifest_item item;
         wire_list_next_message(&manifest, &manifest_item_schema, &item);) {
        const struct reported_file *seen =
            item.state == FILE_REGULAR ? find_seen(view, item.path) : NULL;
        if (item.state == FILE_REGULAR) {
            if (!seen || !seen->has_digest || seen->stamp_size == 0)
                return false;
            /* A file that was read twice may have changed in between. */
            struct manifest_item found =
                manifest_item_for(item.path, seen, &numbering, view->options.mtimes_count);
            if (!manifest_items_agree(&found, &item))
                return false;
        } else if (item.state != FILE_ABSENT && item.state != FILE_DIRECTORY) {
            return false; /* only an open tells that a file is unreadable */
        }
        wire_list_add(paths, item.path);
        stamps_append(stamps, (enum file_state)item.state,
                      seen ? span_of(seen->stamp, seen->stamp_size) : span_text(""));
    }
    return true;
}

struct file_numbering file_view_take_numbering(struct file_view *view) {
    struct file_numbering numbering = view->numbering;
    view->numbering = (struct file_numbering){0};
    return numbering;
}

static bool recall(struct file_view *view, struct span path, struct reported_file *seen,
                   struct span *contents) {
    for (size_t end = 1; end < path.size; end++) {
        const struct reported_file *above =
            path.data[end] == '/' ? find_seen(view, span_of(path.data, end)) : NULL;
        if (above && above->state == FILE_ABSENT) {
            *seen = (struct reported_file){.state = FILE_ABSENT, .absent_prefix = end};
            return true;
        }
    }
    const struct reported_file *known = find_seen(view, path);
    if (!known)
        return false;
    *seen = *known;
    return known->state == FILE_ABSENT || known->state == FILE_DIRECTORY ||
           (known->has_digest &&
            file_cache_find_contents(&view->services->files, &known->digest, contents));
}

static void finish_read(struct file_view *view, const struct reported_file *seen,
                        struct span contents) {
    struct span path = must_span(&view->wanted);
    if (seen->state == FILE_ABSENT && seen->absent_prefix > 0 && seen->absent_prefix < path.size)
        path.size = seen->absent_prefix;
    if (!span_starts_with(path, span_text(PIECE_PREFIX))) /* each request names its own */
        prefetch_paths_add(view->options.prefetch_paths, path);
    view->activity = VIEW_IDLE;
    view->was_read(view->owner, seen, contents);
}

static void continue_read(struct file_view *view) {
    struct reported_file seen;
    struct span path = must_span(&view->wanted), contents = span_text("");
    if (recall(view, path, &seen, &contents)) {
        finish_read(view, &seen, contents);
        return;
    }
    view->activity = VIEW_READING;
    wire_list_add(&view->asked, path);
    ask(view, true);
}

void file_view_expect(struct file_view *view, struct span paths) {
    view->expected.size = 0;
    buffer_append(&view->expected, paths);
}

void file_view_read(struct file_view *view, struct span path, file_view_was_read done,
                    void *owner) {
    view->was_read = done;
    view->owner = owner;
    view->wanted.size = 0;
    buffer_append(&view->wanted, path);
    if (!view->has_looked_ahead) {
        buffer_append(&view->asked, must_span(&view->expected));
        buffer_append(&view->asked, must_span(&view->options.prefetch_paths->paths));
    }
    view->has_looked_ahead = true;
    view->activity = VIEW_LOOKING_AHEAD;
    if (view->asked.size > 0)
        ask(view, false);
    else
        continue_read(view);
}

bool file_view_reset(struct file_view *view, file_view_settled done, void *owner) {
    bool is_ready = view->asked.size == 0;
    forget_seen(view);
    view->has_looked_ahead = false;
    view->activity = is_ready ? VIEW_IDLE : VIEW_SETTLING;
    view->settled = done;
    view->owner = owner;
    return is_ready;
}

/* `digest` is that of the file's contents, or NULL if only its stamp came. */
static struct reported_file observe(struct file_view *view, const struct file_record *file,
                                    const struct digest *digest) {
    struct reported_file seen = {.state = (enum file_state)file->state,
                                 .absent_prefix = file->absent_prefix,
                                 .error_number = (int)file->error_number,
                                 .mtime = file->mtime};
    memcpy(seen.identity, file->identity.data, file->identity.size);
    if (file->stamp.size <= sizeof seen.stamp) {
        seen.stamp_size = (uint8_t)file->stamp.size;
        memcpy(seen.stamp, file->stamp.data, file->stamp.size);
    }
    struct file_cache *cache = &view->services->files;
    if (seen.state == FILE_REGULAR && digest) {
        view->services->received_bytes += file->contents.size;
        seen.has_digest = true;
        seen.digest = *digest;
        file_cache_keep_digest(cache, view->options.user, file->stamp, *digest);
    } else if (seen.state == FILE_REGULAR) {
        seen.has_digest =
            file_cache_find_digest(cache, view->options.user, file->stamp, &seen.digest);
    }
    return seen;
}

static void note_seen(struct file_view *view, struct span path, struct reported_file seen) {
    struct reported_file *earlier = find_seen(view, path);
    if (earlier) {
        *earlier = seen;
        return;
    }
    struct seen_path *known = must_alloc(sizeof *known + path.size);
    memcpy(known->path, path.data, path.size);
    known->seen = seen;
    view->seen_bytes += sizeof *known + path.size;
    endpoint_charge(view->options.endpoint, sizeof *known + path.size);
    map_insert(&view->seen, &known->node, span_of(known->path, path.size));
}

/* Ends the open question and takes the next step, after which the view may be gone. */
static void take_in(struct file_view *view, struct span files, const struct digest *digests) {
    CLEANUP(buffer_free) struct buffer asked = buffer_take(&view->asked);
    enum activity activity = view->activity;
    struct file_record file;
    view->activity = VIEW_IDLE;
    if (activity == VIEW_SETTLING) {
        view->settled(view->owner);
    } else if (activity == VIEW_READING) {
        wire_list_next_message(&files, &file_schema, &file);
        struct reported_file seen = observe(view, &file, digests);
        if (seen.has_digest) {
            file_cache_keep_contents(&view->services->files, &seen.digest, file.contents);
            note_seen(view, must_span(&view->wanted), seen);
        }
        finish_read(view, &seen, file.contents);
    } else {
        wire_for_each (path, buffer_span(&asked)) {
            if (wire_list_next_message(&files, &file_schema, &file))
                note_seen(view, path, observe(view, &file, digests ? digests++ : NULL));
        }
        if (activity == VIEW_LOOKING_AHEAD) {
            continue_read(view);
            return;
        }
        view->activity = VIEW_CHECKING;
        enum verdict verdict = continue_check(view);
        if (verdict != VERDICT_PENDING)
            view->checked(view->owner, verdict);
    }
}

static void hash_contents(struct task *task) {
    struct answer *answer = CONTAINER_OF(task, struct answer, task);
    struct file_record file;
    for (struct span rest = must_span(&answer->files);
         wire_list_next_message(&rest, &file_schema, &file);) {
        struct digest digest = digest_of(file.contents);
        buffer_append(&answer->digests, BYTES_OF(digest));
    }
}

static void take_in_hashed(struct task *task) {
    struct answer *answer = CONTAINER_OF(task, struct answer, task);
    if (answer->view) {
        answer->view->hashing = NULL;
        endpoint_refund(answer->view->options.endpoint, answer->files.size);
        take_in(answer->view, buffer_span(&answer->files),
                (const struct digest *)must_span(&answer->digests).data);
    }
    answer_free(answer);
}

static bool is_valid_answer(const struct file_view *view, struct span files) {
    size_t count = 0;
    for (struct file_record file; wire_list_next_message(&files, &file_schema, &file); count++) {
        if (file.state < FILE_ABSENT || file.state > FILE_FAILED ||
            file.identity.size > FILE_IDENTITY_MAX_BYTES ||
            file.contents.size > LIMIT_HEADER_BYTES ||
            (file.state != FILE_REGULAR && file.contents.size > 0))
            return false;
    }
    return files.size == 0 && count > 0 && count <= wire_list_count(buffer_span(&view->asked));
}

bool file_view_take_answer(struct file_view *view, struct span payload) {
    struct files_message message;
    if (view->hashing || wire_decode(payload, &files_schema, &message) < 0 ||
        !is_valid_answer(view, message.files))
        return false;
    if (!view->asked_for_contents) {
        take_in(view, message.files, NULL);
        return true;
    }
    struct answer *answer = must_alloc(sizeof *answer);
    answer->view = view;
    answer->task.user = view->options.user;
    buffer_append(&answer->files, message.files);
    endpoint_charge(view->options.endpoint, answer->files.size);
    if (message.files.size > HASHED_ON_LOOP_BYTES) {
        view->hashing = answer;
        work_queue_submit(&view->services->hashing, &answer->task, hash_contents, take_in_hashed);
    } else {
        hash_contents(&answer->task);
        take_in_hashed(&answer->task);
    }
    return true;
}
