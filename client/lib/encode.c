#include "client/lib/encode.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/cuda/source_text.h"
#include "proto/locations.h"
#include "proto/words.h"
#include "proto/worker.h"
#include "util/io.h"

_Static_assert(KCACHE_REQUEST_RAW == COMPILE_RAW && KCACHE_REQUEST_EXPLAIN == COMPILE_EXPLAIN &&
                   KCACHE_REQUEST_UPLOAD == COMPILE_UPLOAD,
               "flags cross the socket as they are");

/* These flags are the library's own, and the daemon never sees them. */
#define COMPILER_FLAGS ((uint64_t)(KCACHE_REQUEST_NVCC | KCACHE_REQUEST_AUTO))

static bool has_null(const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!strings || !strings[i])
            return true;
    }
    return false;
}

kcache_error *request_read(kcache_request *request, const void *given) {
    *request = (kcache_request)KCACHE_REQUEST_INIT;
    kcache_error *error = READ_SIZED_STRUCT(request, given, kcache_request, flags);
    if (error)
        return error;
    if (!request->source && request->link_count == 0)
        return error_new(KCACHE_ERROR_INVALID, "the request has no source");
    if (request->flags & ~(uint64_t)(KCACHE_REQUEST_RAW | KCACHE_REQUEST_EXPLAIN |
                                     KCACHE_REQUEST_UPLOAD | COMPILER_FLAGS))
        return error_new(KCACHE_ERROR_INVALID, "the request has a flag that libkcache %s lacks",
                         KCACHE_RELEASE);
    if ((request->flags & KCACHE_REQUEST_NVCC) &&
        (request->flags & (KCACHE_REQUEST_RAW | KCACHE_REQUEST_AUTO)))
        return error_new(
            KCACHE_ERROR_INVALID,
            "a request for nvcc cannot also be raw or automatic; remove one of the two");
    if (request->link_count >= LIMIT_LINK_INPUTS)
        return error_new(KCACHE_ERROR_LIMIT, "the request passes the limit of %d link inputs",
                         LIMIT_LINK_INPUTS);
    bool is_broken = has_null(request->options, request->option_count) ||
                     has_null(request->kernels, request->kernel_count) ||
                     has_null(request->any_names, request->any_name_count);
    for (size_t i = 0; i < request->header_count; i++)
        is_broken = is_broken || !request->headers || !request->headers[i].name ||
                    !request->headers[i].text;
    for (size_t i = 0; i < request->link_count; i++)
        is_broken =
            is_broken || !request->links || !request->links[i].name || !request->links[i].data;
    return is_broken
               ? error_new(KCACHE_ERROR_INVALID, "the request has a NULL in one of its arrays")
               : NULL;
}

/* The library expands nvcc's --options-file itself, as the daemon opens no file of a client's. */
struct expansion {
    struct buffer *list;
    size_t files_read;
    bool expects_paths; /* the last word was --options-file, without its value */
};

/* If `word` is an --options-file option, cuts it down to its value, which may be empty. */
static bool strip_option(struct span *word) {
    struct span rest = span_trim(*word, BLANKS);
    if (!span_strip(&rest, "--options-file") && !span_strip(&rest, "-optf"))
        return false;
    if (rest.size > 0 && !strchr("=" BLANKS, rest.data[0]))
        return false;
    *word = span_trim(rest, "=" BLANKS);
    return true;
}

static kcache_error *read_words(struct span path, struct buffer *words) {
    SCOPED_BUFFER(name);
    SCOPED_BUFFER(contents);
    SCOPED_BUFFER(storage);
    SCOPED_BUFFER(problem);
    buffer_append(&name, path);
    buffer_text(&name);
    int result =
        name.failed ? -ENOMEM : file_read(buffer_text(&name), LIMIT_OPTIONS_FILE_BYTES, &contents);
    if (result == -ENOMEM)
        return error_no_memory();
    if (result == -EFBIG)
        return error_new(KCACHE_ERROR_LIMIT, "the options file %s passes the limit of %d MiB",
                         buffer_text(&name), LIMIT_OPTIONS_FILE_BYTES >> 20);
    if (result < 0)
        return error_new(KCACHE_ERROR_FILE, "cannot read the options file %s: %s",
                         buffer_text(&name), strerror(-result));
    struct span text = buffer_span(&contents);
    if (!source_text_clean(&text, &storage, buffer_span(&name), &problem))
        return storage.failed ? error_no_memory()
                              : error_new(KCACHE_ERROR_INVALID, "%s", buffer_text(&problem));
    bool is_closed = words_split(text, BLANKS, "\"", words);
    if (storage.failed || words->failed)
        return error_no_memory();
    return is_closed ? NULL
                     : error_new(KCACHE_ERROR_INVALID,
                                 "the options file %s has a quote that is not closed",
                                 buffer_text(&name));
}

// NOLINTNEXTLINE(misc-no-recursion): LIMIT_OPTIONS_FILES bounds the depth
static kcache_error *expand_word(struct expansion *expansion, struct span word) {
    kcache_error *error = NULL;
    if (!expansion->expects_paths && !strip_option(&word)) {
        wire_list_add(expansion->list, word);
        return NULL;
    }
    expansion->expects_paths = word.size == 0;
    while (!error && word.size > 0) {
        SCOPED_BUFFER(words);
        if (++expansion->files_read > LIMIT_OPTIONS_FILES)
            return error_new(KCACHE_ERROR_LIMIT,
                             "the request passes the limit of %d options files; see whether one "
                             "names itself",
                             LIMIT_OPTIONS_FILES);
        error = read_words(span_trim(span_cut(&word, ','), "\"'"), &words);
        wire_for_each (inner, buffer_span(&words))
            error = error ? error : expand_word(expansion, inner);
    }
    return error;
}

kcache_error *request_expand_options(const kcache_request *request, struct buffer *list) {
    struct expansion expansion = {.list = list};
    kcache_error *error = NULL;
    for (size_t i = 0; !error && i < request->option_count; i++) {
        const char *option = request->options[i];
        error = expand_word(&expansion, span_of(option, strlen(option)));
    }
    if (!error && expansion.expects_paths)
        return error_new(KCACHE_ERROR_INVALID, "the option --options-file lacks its file");
    return error;
}

static struct span list_strings(struct buffer *list, const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++)
        wire_list_add(list, span_text(strings[i]));
    return buffer_span(list);
}

/* NVRTC prefers $PWD to getcwd where both name one directory. */
static struct span shell_workdir(const char *workdir) {
    const char *path = environment_value("PWD");
    struct stat here, there;
    bool is_alias = path && path[0] == '/' && strcmp(path, workdir) != 0 && stat(".", &here) == 0 &&
                    stat(path, &there) == 0 && here.st_dev == there.st_dev &&
                    here.st_ino == there.st_ino;
    return span_text(is_alias ? path : NULL);
}

void workdir_find(struct workdir *workdir) {
    workdir->is_known = true;
    workdir->path = span_text(getcwd(workdir->storage, sizeof workdir->storage));
    workdir->shell_path = workdir->path.size ? shell_workdir(workdir->storage) : workdir->path;
}

static kcache_error *too_large(void) {
    return error_new(KCACHE_ERROR_LIMIT,
                     "the request passes the limit of %d MiB for source, link inputs and options "
                     "together; with any-names, in-memory headers count too",
                     LIMIT_REQUEST_BYTES >> 20);
}

static kcache_error *list_headers(const kcache_request *request, struct compile_message *own,
                                  struct buffer *list, piece_vector *pieces) {
    enum { MOST_INLINE_BYTES = 256 << 10 };
    SCOPED_BUFFER(names);
    size_t count = own->link_inputs.size == 0 ? request->header_count : 0, bytes = 0;
    for (size_t i = 0; i < count && bytes <= LIMIT_HEADERS_TOTAL_BYTES; i++)
        bytes += strlen(request->headers[i].text);
    if (bytes > LIMIT_HEADERS_TOTAL_BYTES)
        return error_new(KCACHE_ERROR_LIMIT,
                         "the in-memory headers pass the limit of %d MiB in all",
                         LIMIT_HEADERS_TOTAL_BYTES >> 20);
    /* The daemon needs a header's text to replace any-names in it, before it makes the key. */
    if (bytes <= MOST_INLINE_BYTES || request->any_name_count > 0)
        own->flags &= ~(uint64_t)COMPILE_IN_PIECES;
    if (!(own->flags & COMPILE_IN_PIECES) && bytes > LIMIT_REQUEST_BYTES)
        return too_large();
    for (size_t i = 0; i < count; i++) {
        struct named_text header = {span_text(request->headers[i].name),
                                    span_text(request->headers[i].text)};
        if (own->flags & COMPILE_IN_PIECES) {
            names.size = 0;
            pieces_cut(header.text, pieces, &names);
            header.text = buffer_span(&names);
        }
        wire_list_add_message(list, &named_text_schema, &header);
    }
    return names.failed || pieces->failed ? error_no_memory() : NULL;
}

kcache_error *request_encode(const kcache_request *request, struct compile_message own,
                             struct workdir *workdir, struct rpc *rpc) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    SCOPED_BUFFER(kernels);
    SCOPED_BUFFER(any_names);
    struct buffer *payload = &rpc->payload;
    kcache_error *error = own.source.size > LIMIT_REQUEST_BYTES
                              ? too_large()
                              : list_headers(request, &own, &headers, &rpc->pieces);
    if (error)
        return error;
    own.flags |= request->flags & ~COMPILER_FLAGS;
    own.arch = span_text(request->arch);
    own.headers = buffer_span(&headers);
    if (own.options.size == 0) {
        if (own.flags & COMPILE_RAW)
            list_strings(&options, request->options, request->option_count);
        else if ((error = request_expand_options(request, &options)))
            return error;
        own.options = buffer_span(&options);
    }
    own.name_expressions = list_strings(&kernels, request->kernels, request->kernel_count);
    own.any_names = list_strings(&any_names, request->any_names, request->any_name_count);

    if (own.options.size > 0) { /* without options, the directory cannot affect the result */
        if (!workdir->is_known)
            workdir_find(workdir);
        own.workdir = workdir->path;
        own.shell_workdir = workdir->shell_path;
    }
    wire_encode(payload, &compile_schema, &own);
    if (options.failed || headers.failed || kernels.failed || any_names.failed || payload->failed)
        return error_no_memory();
    return payload->size > LIMIT_REQUEST_BYTES ? too_large() : NULL;
}
