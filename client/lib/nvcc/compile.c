#include "client/lib/nvcc/compile.h"

#include <errno.h>
#include <stdlib.h>

#include "client/lib/nvcc/failures.h"
#include "client/lib/nvcc/locate.h"
#include "client/lib/nvcc/outputs.h"
#include "client/lib/nvcc/process.h"
#include "client/lib/nvcc/workspace.h"
#include "proto/cuda/diagnostics.h"
#include "proto/dropin.h"
#include "proto/locations.h"
#include "proto/messages.h"
#include "util/io.h"
#include "util/path.h"

#define PTX_FILE "kcache_module.ptx"
#define CUBIN_FILE "kcache_module.cubin"
#define DEPENDENCY_FILE "kcache_module.d"
#define LOG_FILE "log"
#define TALLY_FILE "tally"

struct compilation {
    const struct nvcc_job *job;
    struct nvcc_result *result;
    struct workspace workspace;
    bool *is_refused; /* for each of the request's kernels: nvcc does not take it in a marker */
    struct buffer log, ptx, cubin, lowered_names, headers, options;
};

static void compilation_free(struct compilation *compilation) {
    struct buffer *buffers[] = {&compilation->log,     &compilation->ptx,
                                &compilation->cubin,   &compilation->lowered_names,
                                &compilation->headers, &compilation->options};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    workspace_free(&compilation->workspace);
    free(compilation->is_refused);
}

/* The launcher appends its counts to the tally. Without a launcher, the tally stays empty. */
static kcache_error *count_run(struct compilation *compilation, uint64_t run_us) {
    SCOPED_BUFFER(tally);
    struct compile_counts counts = {0};
    kcache_error *error = workspace_take(&compilation->workspace, TALLY_FILE, &tally);
    if (tally.size >= sizeof counts)
        memcpy(&counts, tally.data, sizeof counts);
    compilation->result->has_compiled |= counts.hits == 0;
    compilation->result->compile_us += counts.hits && counts.saved_us ? counts.saved_us : run_us;
    return error;
}

static kcache_error *start_error(const struct nvcc_job *job, int result) {
    if (result == -ENOMEM)
        return error_no_memory();
    if (result == -EINTR)
        return error_interrupted();
    if (result == -ETIMEDOUT)
        return error_new(KCACHE_ERROR_TIMEOUT,
                         "nvcc did not finish %s within the client's time-out; raise that",
                         job->name.data);
    return error_new(KCACHE_ERROR_TOOLKIT, "%s cannot be started: %s", job->nvcc,
                     strerror(-result));
}

static kcache_error *run_process(struct compilation *compilation, const struct buffer *arguments,
                                 const char *output, int *status) {
    const struct nvcc_job *job = compilation->job;
    const struct workspace *workspace = &compilation->workspace;
    SCOPED_BUFFER(words);
    SCOPED_BUFFER(variables);
    SCOPED_BUFFER(path);
    nvcc_locate_launcher(&path);
    if (path.size > 0)
        wire_list_add(&words, buffer_span(&path));
    wire_list_printf(&words, "%s", job->nvcc);
    buffer_append(&words, buffer_span(arguments));
    wire_list_printf(&words, "-o");
    wire_list_printf(&words, "%s", workspace_path(workspace, output, &path));
    wire_list_printf(&variables, QUIET_VARIABLE "=1");
    wire_list_printf(&variables, TALLY_VARIABLE "=%s",
                     workspace_path(workspace, TALLY_FILE, &path));
    if (environment_value("TMPDIR"))
        wire_list_printf(&variables, "TMPDIR=%s", workspace_base());
    if (job->socket_path)
        wire_list_printf(&variables, "KCACHE_SOCKET=%s", job->socket_path);
    struct process process = {buffer_span(&words), buffer_span(&variables),
                              workspace_path(workspace, LOG_FILE, &path), job->deadline};
    if (arguments->failed || words.failed || variables.failed || path.failed)
        return error_no_memory();
    kcache_error *error = workspace_write(workspace, TALLY_FILE, span_text(""));
    if (error)
        return error;
    uint64_t started_us = monotonic_us();
    int result = process_run(&process, status);
    return result < 0 ? start_error(job, result)
                      : count_run(compilation, monotonic_us() - started_us);
}

/* Runs nvcc to make the file `output`, and reads that into `contents`. */
static kcache_error *run_nvcc(struct compilation *compilation, const struct buffer *arguments,
                              const char *output, struct buffer *contents) {
    SCOPED_BUFFER(log);
    const struct workspace *workspace = &compilation->workspace;
    int status = 0;
    kcache_error *error = run_process(compilation, arguments, output, &status);
    if (error || (error = workspace_take(workspace, LOG_FILE, &log)) ||
        (error = workspace_take(workspace, output, contents)))
        return error;
    workspace_strip_paths(workspace, buffer_span(&log), &compilation->log);
    if (status == 0 && contents->size > 0)
        return NULL;
    return error_from_nvcc(compilation->job->nvcc, status, buffer_span(&compilation->log));
}

/* No path may follow these: the last of the user's options may take the next word for its value. */
static void add_shared_options(const struct nvcc_job *job, struct buffer *list) {
    buffer_append(list, buffer_span(&job->options->passed));
    if (job->is_for_link || job->options->is_relocatable)
        wire_list_printf(list, "-rdc=true");
}

static bool is_for_real_arch(const struct nvcc_job *job) {
    return span_starts_with(span_text(job->arch), span_text("sm_"));
}

/* PTX does not depend on the real arch. But the launcher labels a run with the arch that its
 * command line names, and an export by arch must find both runs. */
static void add_target(const struct nvcc_job *job, struct buffer *list) {
    if (is_for_real_arch(job))
        wire_list_printf(list, "-gencode=arch=compute_%s,code=%s", job->source_arch, job->arch);
    else
        wire_list_printf(list, "-arch=compute_%s", job->source_arch);
}

static kcache_error *try_source(struct compilation *compilation) {
    const struct nvcc_job *job = compilation->job;
    struct workspace *workspace = &compilation->workspace;
    SCOPED_BUFFER(markers);
    SCOPED_BUFFER(arguments);
    for (size_t i = 0; i < job->request->kernel_count; i++) {
        if (!compilation->is_refused[i])
            marker_append(&markers, i, span_text(job->request->kernels[i]));
    }
    kcache_error *error = markers.failed
                              ? error_no_memory()
                              : workspace_set_source(workspace, job->name, job->source,
                                                     buffer_span(&markers), job->request);
    if (error)
        return error;
    wire_list_printf(&arguments, "--ptx");
    add_target(job, &arguments);
    buffer_append(&arguments, buffer_span(&workspace->options));
    buffer_append(&arguments, buffer_span(&job->options->quoted));
    buffer_append(&arguments, buffer_span(&workspace->last_options));
    add_shared_options(job, &arguments);
    wire_list_printf(&arguments, "-MD");
    wire_list_printf(&arguments, "-MF");
    wire_list_printf(&arguments, "%s/" DEPENDENCY_FILE, workspace->root.data);
    wire_list_printf(&arguments, "-x");
    wire_list_printf(&arguments, "cu");
    wire_list_add(&arguments, buffer_span(&workspace->input));
    compilation->log.size = compilation->ptx.size = 0;
    return run_nvcc(compilation, &arguments, PTX_FILE, &compilation->ptx);
}

/* A name that is no valid expression may still be a kernel's, with its namespace left out, or
 * belong to another source of a link. So it loses its marker, and the daemon looks for it. */
static bool drop_refused_names(struct compilation *compilation) {
    const struct nvcc_job *job = compilation->job;
    bool has_dropped = false;
    for (struct span log = buffer_span(&compilation->log), error;
         (error = nvcc_first_error(log)).size > 0 && span_strip(&error, MARKER_FILE "(");) {
        size_t index = strtoul(error.data, NULL, 10) - 1;
        log = span_skip(log, (size_t)(error.data + error.size - log.data));
        if (index >= job->request->kernel_count || compilation->is_refused[index])
            continue;
        compilation->is_refused[index] = has_dropped = true;
        span_skip_past(&error, "error: ");
        if (!job->is_for_link)
            buffer_printf(&compilation->result->notes,
                          NOTE_PREFIX "nvcc cannot instantiate %s: %.*s\n",
                          job->request->kernels[index], SPAN_FORMAT(error));
    }
    return has_dropped;
}

static kcache_error *make_ptx(struct compilation *compilation) {
    for (;;) {
        kcache_error *error = try_source(compilation);
        buffer_text(&compilation->log);
        if (!error || error->code != KCACHE_ERROR_COMPILE || compilation->log.failed ||
            !drop_refused_names(compilation))
            return error;
        kcache_error_free(error);
    }
}

/* Debug information refers to the markers, which must then stay. */
static void take_markers(struct compilation *compilation) {
    const kcache_request *request = compilation->job->request;
    struct buffer *ptx = &compilation->ptx;
    bool must_stay = request->kernel_count > 0 && span_contains(buffer_span(ptx), ".debug_info");
    for (size_t i = 0; i < request->kernel_count; i++) {
        struct span line, symbol = marker_find(buffer_span(ptx), i, &line);
        if (symbol.size == 0)
            continue;
        wire_list_add_message(&compilation->lowered_names, &named_text_schema,
                              &(struct named_text){span_text(request->kernels[i]), symbol});
        size_t start = (size_t)(line.data - ptx->data);
        if (!must_stay) {
            ptx->size -= line.size;
            memmove(ptx->data + start, line.data + line.size, ptx->size - start);
        }
    }
}

static kcache_error *make_cubin(struct compilation *compilation) {
    const struct nvcc_job *job = compilation->job;
    SCOPED_BUFFER(arguments);
    wire_list_printf(&arguments, "--cubin");
    add_target(job, &arguments);
    wire_list_printf(&arguments, "%s/" PTX_FILE, compilation->workspace.root.data);
    add_shared_options(job, &arguments);
    kcache_error *error =
        workspace_write(&compilation->workspace, PTX_FILE, buffer_span(&compilation->ptx));
    return error ? error : run_nvcc(compilation, &arguments, CUBIN_FILE, &compilation->cubin);
}

/* For a quoted name in another header, the host compiler looks beside the program name before it
 * looks in any -I folder, and so before it finds an in-memory header. */
static kcache_error *check_shadowing(const struct nvcc_job *job, struct span files) {
    struct span beside = path_directory(job->name);
    for (size_t i = 0; i < job->request->header_count; i++) {
        SCOPED_BUFFER(rival);
        buffer_printf(&rival, "%.*s/%s", SPAN_FORMAT(beside.size ? beside : span_text(".")),
                      job->request->headers[i].name);
        struct span path = buffer_span(&rival), shorter = path;
        span_strip(&shorter, "./");
        if (wire_list_has(files, path) || wire_list_has(files, shorter))
            return error_new(KCACHE_ERROR_INVALID,
                             "nvcc read the file %s in place of the in-memory header of that name; "
                             "rename one of the two",
                             buffer_text(&rival));
    }
    return NULL;
}

/* The in-memory headers come first, as in NVRTC's list. */
static kcache_error *list_headers(struct compilation *compilation) {
    SCOPED_BUFFER(dependencies);
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(on_disk);
    const struct workspace *workspace = &compilation->workspace;
    kcache_error *error = workspace_take(workspace, DEPENDENCY_FILE, &dependencies);
    nvcc_list_headers(buffer_span(&dependencies), &paths);
    wire_for_each (path, buffer_span(&paths)) {
        SCOPED_BUFFER(name);
        struct span relative = path;
        span_strip(&relative, "./");
        workspace_strip_paths(workspace, path, &name);
        paths.failed |= name.failed;
        if (!span_equal(relative, compilation->job->name) &&
            !span_equal(path, compilation->job->name))
            wire_list_add(name.size < path.size ? &compilation->headers : &on_disk,
                          buffer_span(&name));
    }
    buffer_append(&compilation->headers, buffer_span(&on_disk));
    compilation->headers.failed |= paths.failed || on_disk.failed;
    return error ? error : check_shadowing(compilation->job, buffer_span(&on_disk));
}

static kcache_error *encode_body(struct compilation *compilation) {
    const struct nvcc_job *job = compilation->job;
    wire_list_printf(&compilation->options, NVCC_MODULE_OPTION);
    wire_list_printf(&compilation->options, "-arch=%s", job->arch);
    buffer_append(&compilation->options, buffer_span(&job->options->quoted));
    add_shared_options(job, &compilation->options);
    struct module_body body = {.arch = span_text(job->arch),
                               .cubin = buffer_span(&compilation->cubin),
                               .ptx = buffer_span(&compilation->ptx),
                               .log = buffer_span(&compilation->log),
                               .options = buffer_span(&compilation->options),
                               .lowered_names = buffer_span(&compilation->lowered_names),
                               .headers = buffer_span(&compilation->headers)};
    wire_encode(&compilation->result->body, &module_body_schema, &body);
    bool has_failed = compilation->log.failed || compilation->options.failed ||
                      compilation->lowered_names.failed || compilation->headers.failed ||
                      compilation->result->body.failed || compilation->result->notes.failed;
    return has_failed ? error_no_memory() : NULL;
}

static struct key key_of_job(const struct nvcc_job *job) {
    const kcache_request *request = job->request;
    struct key key =
        key_extend(key_extend(fast_hash_of(job->source), job->name), span_text(job->arch));
    key = key_extend(key, buffer_span(&job->options->quoted));
    key = key_extend(key, buffer_span(&job->options->passed));
    for (size_t i = 0; i < request->kernel_count; i++)
        key = key_extend(key, span_text(request->kernels[i]));
    for (size_t i = 0; i < request->header_count; i++)
        key = key_extend(key, span_text(request->headers[i].text));
    return key;
}

kcache_error *nvcc_compile(const struct nvcc_job *job, struct nvcc_result *result) {
    CLEANUP(compilation_free)
    struct compilation compilation = {.job = job, .result = result};
    compilation.is_refused = calloc(job->request->kernel_count + 1, sizeof(bool));
    if (!compilation.is_refused)
        return error_no_memory();
    kcache_error *error = workspace_create(&compilation.workspace, key_of_job(job), job->deadline);
    if (error || (error = make_ptx(&compilation)) || (error = list_headers(&compilation)))
        return error;
    take_markers(&compilation);
    if (!job->is_for_link && is_for_real_arch(job))
        error = make_cubin(&compilation);
    return error ? error : encode_body(&compilation);
}

void nvcc_result_free(struct nvcc_result *result) {
    buffer_free(&result->body);
    buffer_free(&result->notes);
}
