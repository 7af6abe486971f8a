/*
 * The events drive a compilation from the end of this file. compilation_start sends the job, and
 * on_worker_frame takes the worker's probes and then its result. A probe goes to probe_toolkit or
 * probe_client, and each ends in answer_worker. A result or a failure ends in `end`.
 */
#include "daemon/toolchain/compilation.h"

#include <assert.h>
#include <sys/wait.h>

#include "daemon/base/timer.h"
#include "proto/limits.h"
#include "proto/listing.h"
#include "util/io.h"
#include "util/path.h"
#include "util/text.h"

enum { LENT_WORKER_START_MS = 5000 };

enum phase {
    AWAITING_WORKER, /* a client is starting the worker that it lends */
    COMPILING,
    READING_TOOLKIT, /* the worker waits for the answer to a probe, in this phase and the next */
    AWAITING_CLIENT,
    ENDING, /* the worker is gone, and the outcome is being hashed */
};

struct compilation {
    unsigned references; /* one for the owner, and one for each task that is under way */
    struct compilation_options options;
    const struct compilation_events *events; /* NULL once the owner has freed the compilation */
    void *owner;
    enum phase phase;
    struct worker *worker;
    struct timer *deadline;
    uint64_t started_us; /* moved on by each wait for a client, which is not the compiler's time */
    uint64_t awaiting_since_us, cost_us;
    bool uses_pch, makes_pch;
    struct compile_report report;

    struct manifest_draft manifest;
    size_t supplied_bytes;
    struct buffer wanted_path;

    struct task read_task;
    struct toolkit_file *toolkit_file;
    struct buffer toolkit_contents;
    bool is_toolkit_file_intact;

    struct task end_task;
    enum entry_kind outcome_kind;
    struct buffer outcome_body;
    struct entry *outcome;
};

static void release(struct compilation *compilation) {
    if (--compilation->references > 0)
        return;
    request_unref(compilation->options.request);
    toolchain_unref(compilation->options.toolchain);
    manifest_draft_free(&compilation->manifest);
    buffer_free(&compilation->wanted_path);
    buffer_free(&compilation->toolkit_contents);
    buffer_free(&compilation->outcome_body);
    entry_unref(compilation->outcome);
    free(compilation);
}

static void stop_worker(struct compilation *compilation) {
    compilation->phase = ENDING;
    worker_free(compilation->worker);
    timer_free(compilation->deadline);
    compilation->worker = NULL;
    compilation->deadline = NULL;
}

void compilation_free(struct compilation *compilation) {
    if (!compilation)
        return;
    stop_worker(compilation);
    compilation->events = NULL;
    release(compilation);
}

struct span compilation_manifest(const struct compilation *compilation) {
    return must_span(&compilation->manifest.items);
}

void compilation_change_header_source(struct compilation *compilation,
                                      struct file_numbering numbering) {
    file_numbering_free(&compilation->manifest.numbering);
    compilation->manifest.numbering = numbering;
}

static void make_outcome(struct task *task) {
    SCOPED_BUFFER(manifest);
    struct compilation *compilation = CONTAINER_OF(task, struct compilation, end_task);
    const struct request *request = compilation->options.request;
    if (compilation->outcome_kind == ENTRY_COMPILE_ERROR)
        entry_append_error_mark(&manifest);
    buffer_append(&manifest, compilation_manifest(compilation));
    compilation->outcome =
        entry_new_identified(compilation->outcome_kind, buffer_span(&request->canonical),
                             must_span(&manifest), must_span(&compilation->outcome_body));
    compilation->outcome->compile_us = compilation->cost_us;
}

static void deliver_outcome(struct task *task) {
    struct compilation *compilation = CONTAINER_OF(task, struct compilation, end_task);
    if (compilation->events)
        compilation->events->on_ended(compilation->owner, entry_ref(compilation->outcome),
                                      compilation->report);
    release(compilation);
}

/* Call once `outcome_body` is written. A large body takes too long to hash on the loop. */
static void end(struct compilation *compilation, enum entry_kind kind) {
    assert(compilation->phase != ENDING);
    stop_worker(compilation);
    compilation->outcome_kind = kind;
    compilation->references++;
    work_queue_submit(compilation->options.result_work_queue, &compilation->end_task, make_outcome,
                      deliver_outcome);
}

PRINTF_LIKE(4)
static void fail(struct compilation *compilation, enum entry_kind kind, enum failure code,
                 const char *format, ...) {
    SCOPED_BUFFER(raw);
    SCOPED_BUFFER(message);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    text_append_line(&message, buffer_span(&raw));
    wire_encode(&compilation->outcome_body, &error_schema,
                &(struct error_message){.code = code, .message = buffer_span(&message)});
    end(compilation, kind);
}

static void answer_worker(struct compilation *compilation, struct probed_message file) {
    compilation->phase = COMPILING;
    endpoint_send(compilation->worker->endpoint, WORKER_FILE, 0, &probed_schema, &file, -1);
}

/* Whether the folder is in the daemon's toolkit or above it. The client may have no such folder,
 * and the worker must not conclude from this that the toolkit's headers are absent. */
static bool overlaps_toolkit(const struct compilation *compilation, struct span folder) {
    const struct toolchain *toolchain = compilation->options.toolchain;
    if (!compilation->options.request->kind->uses_toolkit_headers)
        return false;
    assert(toolchain); /* only a lent request has none */
    folder = path_without_dots(folder);
    wire_for_each (directory, buffer_span(&toolchain->toolkit.include_dirs)) {
        if (path_is_within(directory, folder) || path_is_within(folder, directory))
            return true;
    }
    return false;
}

/* `absent` is the probed path or a folder above it. The worker probes nothing more beneath it. */
static void answer_absent(struct compilation *compilation, struct span absent) {
    size_t prefix = overlaps_toolkit(compilation, absent) ? 0 : absent.size;
    answer_worker(compilation, (struct probed_message){.state = FILE_ABSENT,
                                                       .device = DEVICE_OF_CLIENT_FILES,
                                                       .absent_prefix = prefix});
}

static void start_deadline(struct compilation *compilation) {
    uint64_t limit_ms = (uint64_t)compilation->options.timeout_s * 1000;
    uint64_t used_ms = (monotonic_us() - compilation->started_us) / 1000;
    timer_start(compilation->deadline, used_ms < limit_ms ? limit_ms - used_ms : 0);
}

void compilation_supply(struct compilation *compilation, const struct reported_file *seen,
                        struct span contents) {
    if (compilation->phase == ENDING) /* the worker died while the client was asked */
        return;
    assert(compilation->phase == AWAITING_CLIENT);
    compilation->started_us += monotonic_us() - compilation->awaiting_since_us;
    start_deadline(compilation);
    const char *path = buffer_text(&compilation->wanted_path);
    struct manifest_item item = manifest_draft_add(&compilation->manifest, span_text(path), seen,
                                                   compilation->options.request->mtimes_count);
    compilation->supplied_bytes += contents.size;
    if (seen->state == FILE_FAILED)
        fail(compilation, ENTRY_FAILURE, FAILURE_FILE, "cannot read %s: %s", path,
             strerror(seen->error_number));
    else if (seen->state == FILE_TOO_LARGE)
        fail(compilation, ENTRY_FAILURE, FAILURE_LIMIT,
             "%s passes the limit of %d MiB for one header", path, LIMIT_HEADER_BYTES >> 20);
    else if (compilation->supplied_bytes > LIMIT_HEADERS_TOTAL_BYTES)
        fail(compilation, ENTRY_FAILURE, FAILURE_LIMIT,
             "the headers of this compile pass the limit of %d MiB in all",
             LIMIT_HEADERS_TOTAL_BYTES >> 20);
    else if (seen->state == FILE_ABSENT)
        answer_absent(compilation, item.path);
    else if (seen->state == FILE_DIRECTORY)
        answer_worker(compilation, (struct probed_message){.state = FILE_DIRECTORY,
                                                           .device = DEVICE_OF_CLIENT_DIRECTORIES,
                                                           .inode = compilation->manifest.count});
    else /* The answer is made of the item, so the worker learns nothing that the manifest omits. */
        answer_worker(
            compilation,
            (struct probed_message){
                item.state, DEVICE_OF_CLIENT_FILES, {item.file_number}, item.mtime, contents});
}

static void read_toolkit_file(struct task *task) {
    struct compilation *compilation = CONTAINER_OF(task, struct compilation, read_task);
    compilation->is_toolkit_file_intact =
        toolkit_file_read(compilation->toolkit_file, &compilation->toolkit_contents);
}

static void supply_toolkit_file(struct compilation *compilation, const struct toolkit_file *file,
                                struct span contents) {
    uint64_t mtime = compilation->options.request->mtimes_count ? file->mtime : 0;
    answer_worker(
        compilation,
        (struct probed_message){FILE_REGULAR, DEVICE_OF_TOOLKIT, {file->inode}, mtime, contents});
}

static void on_toolkit_file_read(struct task *task) {
    struct compilation *compilation = CONTAINER_OF(task, struct compilation, read_task);
    struct span contents = buffer_span(&compilation->toolkit_contents);
    if (compilation->phase == READING_TOOLKIT && compilation->is_toolkit_file_intact) {
        supply_toolkit_file(compilation, compilation->toolkit_file, contents);
        toolkit_headers_keep(&compilation->options.toolchain->headers, compilation->toolkit_file,
                             contents);
    } else if (compilation->phase == READING_TOOLKIT) {
        compilation->options.toolchain->is_outdated = true;
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_TOOLKIT,
             "the toolkit keeps changing while it is in use; try again when it is installed");
    }
    release(compilation);
}

/* `file` is NULL if the toolkit has nothing at the path. */
static void probe_toolkit(struct compilation *compilation, struct toolkit_file *file) {
    if (!file) {
        answer_worker(compilation, (struct probed_message){.state = FILE_ABSENT});
    } else if (file->kind != TOOLKIT_HEADER) {
        answer_worker(compilation, (struct probed_message){.state = FILE_DIRECTORY,
                                                           .device = DEVICE_OF_TOOLKIT,
                                                           .inode = file->inode});
    } else if (file->kept.data) {
        supply_toolkit_file(compilation, file, file->kept);
    } else {
        compilation->phase = READING_TOOLKIT;
        compilation->toolkit_file = file;
        compilation->references++;
        work_queue_submit(compilation->options.file_work_queue, &compilation->read_task,
                          read_toolkit_file, on_toolkit_file_read);
    }
}

/* The client is not asked about a path beneath a folder that it has already called absent. */
static void probe_client(struct compilation *compilation, struct span path) {
    struct listing_path listing;
    size_t absent_prefix = manifest_draft_absent_prefix(&compilation->manifest, path);
    if (absent_prefix > 0) {
        answer_absent(compilation, span_of(path.data, absent_prefix));
    } else if (listing_path_read(path, &listing) && overlaps_toolkit(compilation, listing.folder)) {
        answer_absent(compilation, path);
    } else if (compilation->manifest.count >= LIMIT_MANIFEST_PATHS) {
        fail(compilation, ENTRY_FAILURE, FAILURE_LIMIT,
             "this compile passes the limit of %d paths tried for headers; give it fewer -I "
             "options",
             LIMIT_MANIFEST_PATHS);
    } else {
        compilation->phase = AWAITING_CLIENT;
        compilation->awaiting_since_us = monotonic_us();
        timer_stop(compilation->deadline);
        compilation->wanted_path.size = 0;
        buffer_append(&compilation->wanted_path, path);
        compilation->events->on_file_needed(compilation->owner,
                                            must_span(&compilation->wanted_path));
    }
}

static void probe(struct compilation *compilation, struct span path) {
    const struct toolchain *toolchain = compilation->options.toolchain;
    if (path.size == 0 || path.size > LIMIT_PATH_BYTES || span_has_nul(path)) {
        answer_worker(compilation, (struct probed_message){.state = FILE_ABSENT});
        return;
    }
    struct span undotted = path;
    bool is_toolkits = toolchain && request_path_is_toolkits(
                                        compilation->options.request,
                                        buffer_span(&toolchain->toolkit.include_dirs), &undotted);
    struct toolkit_file *file =
        is_toolkits ? toolkit_headers_find(&toolchain->headers, undotted) : NULL;
    if (is_toolkits && !(file && file->kind == TOOLKIT_LEFT_TO_CLIENT))
        probe_toolkit(compilation, file);
    else
        probe_client(compilation, path);
}

static void give_job(struct compilation *compilation) {
    compilation->phase = COMPILING;
    compilation->started_us = monotonic_us();
    start_deadline(compilation);
    endpoint_send_encoded(compilation->worker->endpoint, WORKER_JOB, 0,
                          buffer_span(&compilation->options.request->canonical));
}

/* The cost is the lesser of the elapsed time, which a busy machine inflates, and the processor time
 * in the frame's id, which a compile with several threads inflates. */
static void end_with_frame(struct compilation *compilation, enum entry_kind kind,
                           const struct frame *frame) {
    uint64_t elapsed_us = monotonic_us() - compilation->started_us;
    compilation->cost_us = frame->id > 0 && frame->id < elapsed_us ? frame->id : elapsed_us;
    buffer_append(&compilation->outcome_body, frame->payload);
    end(compilation, kind);
}

static bool is_result(const struct compilation *compilation, const struct frame *frame) {
    return compilation->makes_pch
               ? frame->type == WORKER_PCH
               : frame->type == WORKER_RESULT &&
                     compilation->options.request->kind->operations->accept_outputs(frame->payload);
}

static void on_worker_frame(void *owner, const struct frame *frame) {
    struct compilation *compilation = owner;
    struct probe_message question;
    struct error_message error;
    bool is_compiling = compilation->phase == COMPILING;
    if (compilation->phase == AWAITING_WORKER && frame->type == WORKER_CLAIM) {
        give_job(compilation);
    } else if (is_compiling && frame->type == WORKER_PROBE &&
               wire_decode(frame->payload, &probe_schema, &question) == 0) {
        compilation->report.header_us = monotonic_us() - compilation->started_us;
        probe(compilation, question.path);
    } else if (is_compiling && frame->type == WORKER_PCH_REJECTED) {
        compilation->report.has_rejected_pch = true;
    } else if (is_compiling && is_result(compilation, frame)) {
        /* In-memory headers need no probes, so guess that they took half the remaining time. */
        if (compilation->options.request->job.headers.size > 0 && !compilation->uses_pch)
            compilation->report.header_us =
                (monotonic_us() - compilation->started_us + compilation->report.header_us) / 2;
        end_with_frame(compilation, ENTRY_MODULE, frame);
    } else if (is_compiling && frame->type == MESSAGE_ERROR &&
               wire_decode(frame->payload, &error_schema, &error) == 0) {
        end_with_frame(compilation, error.is_repeatable ? ENTRY_COMPILE_ERROR : ENTRY_FAILURE,
                       frame);
    } else {
        fail(compilation, ENTRY_FAILURE, FAILURE_CRASH, "the compiler sent a malformed message");
    }
}

/* A request is retried after a transient failure, so a user sees that only if it recurs. */
static void on_worker_exit(void *owner, int status) {
    struct compilation *compilation = owner;
    SCOPED_BUFFER(memory);
    text_append_size(&memory, compilation->options.memory_limit);
    if (compilation->options.request->kind->is_lent)
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_CRASH,
             "the client's own compiler keeps dying; the source may crash NVRTC, or pass the "
             "memory limit of %s",
             buffer_text(&memory));
    else if (compilation->uses_pch) /* the retry will do without that PCH */
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_CRASH,
             "the compiler keeps dying with precompiled headers; give kcached --pch-memory 0");
    else if (status == WORKER_LOST || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_CRASH,
             "the compiler keeps being killed; if the machine is out of memory, lower kcached's "
             "--jobs or --compile-memory");
    else if (WIFSIGNALED(status) && compilation->options.request->kind->is_link)
        fail(compilation, ENTRY_FAILURE, FAILURE_CRASH,
             "nvJitLink crashed on these inputs (%s); one may be damaged, or from a newer toolkit",
             strsignal(WTERMSIG(status)));
    else if (WIFSIGNALED(status))
        fail(compilation, ENTRY_FAILURE, FAILURE_CRASH,
             "NVRTC crashed on this source (%s); an expression, macro or template that nests too "
             "deeply is the usual cause",
             strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) == WORKER_EXIT_MEMORY)
        fail(compilation, ENTRY_FAILURE, FAILURE_LIMIT,
             "the compile passed its memory limit of %s; shrink large arrays and templates, or "
             "raise kcached's --compile-memory",
             buffer_text(&memory));
    else if (WEXITSTATUS(status) == WORKER_EXIT_SANDBOX)
        fail(compilation, ENTRY_FAILURE, FAILURE_TOOLKIT,
             "the compiler cannot enter its sandbox; kcached needs a kernel and a container "
             "profile that allow seccomp filters");
    else
        fail(compilation, ENTRY_FAILURE, FAILURE_CRASH,
             "the compiler quit with status %d and no result; check the options",
             WEXITSTATUS(status));
}

static void on_deadline(void *owner) {
    struct compilation *compilation = owner;
    if (compilation->phase == AWAITING_WORKER)
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_CRASH,
             "no client has started its own compiler in %d s", LENT_WORKER_START_MS / 1000);
    else
        fail(compilation, ENTRY_FAILURE, FAILURE_LIMIT,
             "the compile passed its time limit of %u s; look for runaway templates, or raise "
             "kcached's --compile-timeout",
             compilation->options.timeout_s);
}

struct compilation *compilation_start(struct compilation_options options,
                                      const struct pch_input *pch,
                                      const struct compilation_events *events, void *owner,
                                      int *socket) {
    static const struct worker_events worker_events = {on_worker_frame, on_worker_exit};
    bool is_lent = options.request->kind->is_lent;
    struct compilation *compilation = must_alloc(sizeof *compilation);
    *compilation = (struct compilation){.references = 1,
                                        .options = options,
                                        .events = events,
                                        .owner = owner,
                                        .deadline = timer_new(on_deadline, compilation),
                                        .uses_pch = pch && !pch->sizes.is_to_be_made,
                                        .makes_pch = pch && pch->sizes.is_to_be_made};
    compilation->read_task.user = compilation->end_task.user = options.user;
    request_ref(options.request);
    toolchain_ref(options.toolchain);
    if (pch && compilation->uses_pch) {
        manifest_draft_adopt(&compilation->manifest, pch->manifest);
        compilation_change_header_source(compilation, pch->numbering);
    }
    compilation->worker = is_lent
                              ? worker_await(&worker_events, compilation, socket)
                              : worker_take(options.toolchain->server, &worker_events, compilation);
    if (!compilation->worker) {
        fail(compilation, ENTRY_TRANSIENT_FAILURE, FAILURE_CRASH,
             "the daemon cannot start a compiler; it may be out of file descriptors");
        return compilation;
    }
    if (pch)
        endpoint_send(compilation->worker->endpoint, WORKER_PCH, 0, &pch_schema, &pch->sizes,
                      pch->fd);
    if (is_lent)
        timer_start(compilation->deadline, LENT_WORKER_START_MS);
    else
        give_job(compilation);
    return compilation;
}
