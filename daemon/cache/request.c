#include "daemon/cache/request.h"

#include <errno.h>

#include "daemon/base/alloc.h"
#include "daemon/base/path.h"
#include "daemon/cache/arch.h"
#include "daemon/cache/options.h"
#include "proto/limits.h"
#include "proto/text.h"

/* NVRTC takes C strings, and would silently drop whatever follows a NUL. */
static bool is_free_of_nul(struct span text, struct span name, struct buffer *problem) {
    const char *nul = memchr(text.data, '\0', text.size);
    if (!nul)
        return true;
    size_t line = 1;
    for (const char *at = text.data; at < nul; at++)
        line += *at == '\n';
    text_append_line(problem, name);
    buffer_printf(problem,
                  " has a NUL byte on line %zu, and NVRTC would drop all that follows; remove it, "
                  "or save the file as UTF-8",
                  line);
    return false;
}

static bool all_text_is_whole(const struct compile_message *message, struct buffer *problem) {
    bool is_whole = is_free_of_nul(message->name, span_text("the program name"), problem) &&
                    is_free_of_nul(message->source, message->name, problem);
    wire_for_each (option, message->options)
        is_whole = is_whole && is_free_of_nul(option, span_text("an option"), problem);
    wire_for_each (expression, message->name_expressions)
        is_whole = is_whole && is_free_of_nul(expression, span_text("a kernel name"), problem);
    struct span rest = message->headers;
    for (struct named_text header; wire_list_next_message(&rest, &named_text_schema, &header);) {
        is_whole = is_whole && is_free_of_nul(header.name, span_text("a header's name"), problem) &&
                   is_free_of_nul(header.text, header.name, problem);
    }
    if (is_whole && rest.size > 0)
        buffer_append_text(problem, "an in-memory header is malformed");
    return is_whole && rest.size == 0;
}

static enum failure read_message(struct span payload, struct compile_message *message,
                                 struct buffer *problem) {
    int result = wire_decode(payload, &compile_schema, message);
    if (result < 0) {
        buffer_append_text(problem, result == -ENOTSUP
                                        ? "the request uses a feature that this daemon "
                                          "(" KCACHE_RELEASE ") lacks; upgrade or restart kcached"
                                        : "the request is malformed");
        return FAILURE_PROTOCOL;
    }
    if (wire_list_count(message->options) > LIMIT_OPTIONS) {
        buffer_printf(problem, "the request passes the limit of %d options", LIMIT_OPTIONS);
        return FAILURE_LIMIT;
    }
    if (message->name.size > LIMIT_PATH_BYTES) {
        buffer_printf(problem, "the program name passes the limit of %d bytes", LIMIT_PATH_BYTES);
        return FAILURE_LIMIT;
    }
    if (message->name.size == 0)
        message->name = span_text("default_program"); /* as NVRTC would */
    return all_text_is_whole(message, problem) ? FAILURE_NONE : FAILURE_INVALID;
}

static size_t count_toolkit_dots(struct span named_dirs, struct span toolkit_dirs) {
    size_t needed = 0;
    wire_for_each (named, named_dirs) {
        size_t dots = 0;
        for (; span_starts_with(named, span_text("/./")); dots++)
            span_strip(&named, "/.");
        wire_for_each (toolkit, toolkit_dirs) {
            if (dots >= needed &&
                (path_is_within(named, toolkit) || path_is_within(toolkit, named)))
                needed = dots + 1;
        }
    }
    return needed;
}

bool request_path_is_toolkits(const struct request *request, struct span include_dirs,
                              struct span *path) {
    struct span rest = *path;
    for (size_t i = 0; i < request->toolkit_dots; i++) {
        if (!span_strip(&rest, "/."))
            return false;
    }
    wire_for_each (directory, include_dirs) {
        if (path_is_within(rest, directory)) {
            *path = rest;
            return true;
        }
    }
    return false;
}

static void add_option(struct buffer *options, const char *flag, size_t dots, struct span value) {
    SCOPED_BUFFER(option);
    buffer_append_text(&option, flag);
    for (size_t i = 0; i < dots; i++)
        buffer_append_text(&option, "/.");
    buffer_append(&option, value);
    wire_list_add(options, must_span(&option));
}

static bool settle_arch(const struct compile_message *message, const struct option_facts *facts,
                        const struct request_context *context, char arch[ARCH_NAME_BYTES],
                        struct buffer *problem) {
    if (message->arch.size > 0 && facts->arch.size > 0 && !span_equal(message->arch, facts->arch)) {
        buffer_append_text(problem, "the arch is given twice, as ");
        text_append_line(problem, message->arch);
        buffer_append_text(problem, " and, in the options, as ");
        text_append_line(problem, facts->arch);
        buffer_append_text(problem, "; drop one");
        return false;
    }
    return arch_choose(facts->arch.size > 0 ? facts->arch : message->arch, context->gpu_arch,
                       context->archs, arch, problem);
}

static struct request *make_canonical(const struct compile_message *message,
                                      const struct option_facts *facts, struct span arch,
                                      const struct request_context *context) {
    struct request *request = must_alloc(sizeof *request);
    request->references = 1;
    request->mtimes_count = facts->embeds_mtimes;
    request->toolkit_dots =
        count_toolkit_dots(must_span(&facts->directories), context->include_dirs);

    SCOPED_BUFFER(options);
    if (facts->arch.size == 0)
        add_option(&options, "-arch=", 0, arch);
    buffer_append(&options, message->options);
    wire_for_each (directory, context->include_dirs)
        add_option(&options, "-I", request->toolkit_dots, directory);

    struct job_message job = {
        .toolchain = facts->embeds_mtimes ? context->timed_toolchain : context->toolchain,
        .source = message->source,
        .name = message->name,
        .arch = arch,
        .options = must_span(&options),
        .headers = message->headers,
        .name_expressions = message->name_expressions,
    };
    if (facts->embeds_workdir) {
        job.workdir = message->workdir;
        job.shell_workdir = message->shell_workdir;
    }
    wire_encode(&request->canonical, &job_schema, &job);
    wire_decode(must_span(&request->canonical), &job_schema, &request->job);
    request->key = key_of(buffer_span(&request->canonical));
    return request;
}

struct request *request_new(struct span payload, const struct request_context *context,
                            enum failure *failure, struct buffer *problem) {
    struct compile_message message;
    *failure = read_message(payload, &message, problem);
    if (*failure != FAILURE_NONE)
        return NULL;

    CLEANUP(option_facts_free) struct option_facts facts = {0};
    char arch[ARCH_NAME_BYTES];
    if (!options_scan(message.options, &facts, problem) ||
        !settle_arch(&message, &facts, context, arch, problem)) {
        *failure = FAILURE_INVALID;
        return NULL;
    }
    if (message.name.data[0] == '/')
        wire_list_add(&facts.directories, path_directory(message.name));
    return make_canonical(&message, &facts, span_text(arch), context);
}

struct request *request_ref(struct request *request) {
    request->references++;
    return request;
}

void request_unref(struct request *request) {
    if (!request || --request->references > 0)
        return;
    buffer_free(&request->canonical);
    free(request);
}
