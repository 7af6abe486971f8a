/*
 * Turns a client's COMPILE message into the canonical request of an NVRTC or nvJitLink job.
 *
 * cuda_make_request, at the end, lists the steps: check the message, translate its options, clean
 * its text, scan the options for what they imply, and choose the arch. make_canonical then adds
 * what the daemon knows, such as the toolchain and its include folders. A raw request is one that a
 * program made for NVRTC itself. Its options are not translated, and it gets no folders.
 */
#include "daemon/kinds/cuda/canonical.h"

#include <errno.h>
#include <stdio.h>

#include "daemon/request/arch.h"
#include "daemon/request/option_rules.h"
#include "daemon/request/options.h"
#include "daemon/request/request_text.h"
#include "daemon/request/translate.h"
#include "proto/cuda/diagnostics.h"
#include "proto/limits.h"
#include "proto/virtual_paths.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/text.h"

static bool check_limit(size_t count, size_t limit, const char *what, struct buffer *problem) {
    if (count > limit)
        buffer_printf(problem, "the request passes the limit of %zu %s", limit, what);
    return count <= limit;
}

static enum failure read_message(struct span payload, struct compile_message *message,
                                 struct buffer *problem) {
    int result = wire_decode(payload, &compile_schema, message);
    if (result < 0 || (message->flags & ~(uint64_t)COMPILE_KNOWN_FLAGS) ||
        message->caller_job.size > 0) {
        buffer_append_text(problem, result == -EBADMSG
                                        ? "the request is malformed"
                                        : "the request uses a feature that this daemon "
                                          "(" KCACHE_RELEASE ") lacks; upgrade or restart kcached");
        return FAILURE_PROTOCOL;
    }
    if (!check_limit(wire_list_count(message->options), LIMIT_OPTIONS, "options", problem) ||
        !check_limit(wire_list_count(message->link_inputs), LIMIT_LINK_INPUTS, "link inputs",
                     problem) ||
        !check_limit(wire_list_count(message->any_names), LIMIT_ANY_NAMES, "any-names", problem) ||
        !check_limit(message->name.size, LIMIT_PATH_BYTES, "bytes in a program name", problem))
        return FAILURE_LIMIT;
    if (message->nvrtc_id.size > 0 &&
        ((message->flags & ~(uint64_t)(COMPILE_EXPLAIN | COMPILE_CLIENTS_LINK | COMPILE_ROOTED |
                                       COMPILE_IN_PIECES)) != COMPILE_RAW ||
         message->link_inputs.size > 0)) {
        buffer_append_text(problem, "only a raw request with a source can name its NVRTC");
        return FAILURE_PROTOCOL;
    }
    if (message->name.size == 0)
        message->name = span_text("default_program"); /* as NVRTC would */
    return FAILURE_NONE;
}

/* See `toolkit_dots` in request.h. It must exceed the dots of each overlapping client folder. */
static size_t count_toolkit_dots(struct span named_dirs, struct span toolkit_dirs) {
    size_t needed = 0;
    wire_for_each (named, named_dirs) {
        size_t dots = (named.size - path_without_dots(named).size) / strlen("/.");
        named = path_without_dots(named);
        wire_for_each (toolkit, toolkit_dirs) {
            if (dots >= needed &&
                (path_is_within(named, toolkit) || path_is_within(toolkit, named)))
                needed = dots + 1;
        }
    }
    return needed;
}

static void add_toolkit_folder(struct buffer *options, size_t dots, struct span folder) {
    SCOPED_BUFFER(option);
    buffer_append_text(&option, "-I");
    for (size_t i = 0; i < dots; i++)
        buffer_append_text(&option, "/.");
    buffer_append(&option, folder);
    wire_list_add(options, must_span(&option));
}

/* The state of the steps. As they rewrite `message`, it comes to point into the other fields. */
struct draft {
    struct compile_message message;
    struct translation translation;
    struct buffer asked_arch;
    struct request_text text;
    struct option_facts facts;
    char arch[ARCH_NAME_BYTES], source_arch[ARCH_NAME_BYTES];
    struct buffer notes;
};

static void draft_free(struct draft *draft) {
    translation_free(&draft->translation);
    buffer_free(&draft->asked_arch);
    request_text_free(&draft->text);
    option_facts_free(&draft->facts);
    buffer_free(&draft->notes);
}

static bool is_raw(const struct draft *draft) {
    return draft->message.flags & COMPILE_RAW;
}

static bool translate(struct draft *draft, struct buffer *problem) {
    struct compile_message *message = &draft->message;
    struct translation *translation = &draft->translation;
    if (!options_translate(message->options, translation, &draft->notes, problem))
        return false;
    bool is_unit = message->flags & COMPILE_UNIT;
    if ((is_unit || translation->asks_for_link) && !translation->is_relocatable)
        wire_list_add(&translation->options, span_text("-rdc=true"));
    if (translation->asks_for_link && !is_unit)
        message->flags |= JOB_LINKS_ITSELF;
    arch_translate(message->arch, &draft->asked_arch);
    message->options = must_span(&translation->options);
    message->arch = must_span(&draft->asked_arch);
    draft->facts.arch = must_span(&translation->arch);
    return true;
}

static bool choose_arch(struct draft *draft, const struct request_context *context,
                        struct buffer *problem) {
    struct span asked = draft->message.arch, in_options = draft->facts.arch;
    if (asked.size > 0 && in_options.size > 0 && !span_equal(asked, in_options)) {
        buffer_append_text(problem, "the arch is given twice, as ");
        text_append_line(problem, asked);
        buffer_append_text(problem, " and, in the options, as ");
        text_append_line(problem, in_options);
        buffer_append_text(problem, "; remove one of the two");
        return false;
    }
    asked = in_options.size > 0 ? in_options : asked;
    if (is_raw(draft) || (draft->message.flags & COMPILE_IMPORT)) {
        snprintf(draft->arch, sizeof draft->arch, "%.*s", SPAN_FORMAT(asked));
        return true;
    }
    struct span source_arch = must_span(&draft->translation.source_arch);
    if (!arch_choose(asked, context->gpu_arch, context->archs, draft->arch, problem) ||
        (source_arch.size > 0 &&
         !arch_choose(source_arch, 0, context->archs, draft->source_arch, problem)))
        return false;
    if (asked.size == 0 && draft->arch[0] == 'c')
        buffer_printf(&draft->notes,
                      NOTE_PREFIX
                      "this NVRTC does not know the GPU's sm_%u, so it gives PTX for %s, "
                      "which the driver compiles at each load; a newer toolkit avoids that\n",
                      context->gpu_arch, draft->arch);
    return true;
}

/* A client's nvrtc_id is two build IDs, joined by "-". The daemon's build_id starts with the same
 * two, and goes on with the linker's, which a raw request does not use. */
static bool needs_own_nvrtc(const struct compile_message *message,
                            const struct request_context *context) {
    if (message->nvrtc_id.size == 0)
        return false;
    struct span rest = context->build_id;
    span_cut(&rest, '-');
    size_t size = context->build_id.size - rest.size;
    size += span_cut(&rest, '-').size;
    return !span_equal(message->nvrtc_id, span_of(context->build_id.data, size));
}

static void list_pieces(struct span headers, struct buffer *paths) {
    for (struct named_text header; wire_list_next_message(&headers, &named_text_schema, &header);) {
        for (struct piece_path path;
             paths->size < LIMIT_ANSWER_BYTES && piece_next(&header.text, &path);)
            wire_list_add(paths, span_text(path.text));
    }
}

/* NVRTC's -arch sets both the virtual and the real arch, but its ptxas can be given another. */
static void add_arch_options(struct buffer *options, const struct draft *draft) {
    if (draft->source_arch[0] && draft->message.link_inputs.size == 0) {
        option_add(options, "-arch=", span_text(draft->source_arch));
        option_add(options, ASSEMBLER_ARCH_OPTION, span_text(draft->arch));
    } else if (draft->arch[0] && !(is_raw(draft) && draft->facts.arch.size > 0)) {
        option_add(options, "-arch=", span_text(draft->arch));
    }
}

/* Adds the include folders in nvcc's order: the toolkit's main folder, the -isystem folders, CCCL,
 * and the stand-ins for the host's headers, which end `include_dirs`. Returns the number of the
 * toolkit's folders if they end the options, as relocation.h requires, and otherwise 0. */
static size_t add_folders(struct buffer *options, size_t dots,
                          const struct translation *translation, struct span include_dirs) {
    struct span system_paths = must_span(&translation->system_paths);
    size_t toolkit_dir_count =
        system_paths.size + translation->last_paths.size == 0 ? wire_list_count(include_dirs) : 0;
    for (struct span folder; wire_list_next(&include_dirs, &folder);) {
        bool is_stand_ins = include_dirs.size == 0;
        if (is_stand_ins || strcmp(basename(folder.data), "cccl") == 0) {
            buffer_append(options, system_paths);
            system_paths.size = 0;
        }
        add_toolkit_folder(options, dots, folder);
    }
    buffer_append(options, system_paths);
    buffer_append(options, must_span(&translation->last_paths));
    return toolkit_dir_count;
}

static struct request *make_canonical(struct draft *draft, const struct request_context *context) {
    const struct compile_message *message = &draft->message;
    const struct option_facts *facts = &draft->facts;
    size_t dots = count_toolkit_dots(must_span(&facts->directories), context->include_dirs);
    size_t toolkit_dir_count = 0;
    SCOPED_BUFFER(options);
    add_arch_options(&options, draft);
    buffer_append(&options, message->options);
    if (!is_raw(draft) && message->link_inputs.size == 0)
        toolkit_dir_count = add_folders(&options, dots, &draft->translation, context->include_dirs);

    struct job_message job = {
        .toolchain = facts->embeds_mtimes ? context->timed_toolchain : context->toolchain,
        .source = message->source,
        .name = message->name,
        .arch = span_text(draft->arch),
        .options = must_span(&options),
        .headers = message->headers,
        .name_expressions = message->name_expressions,
        .flags = message->flags & ~(uint64_t)(COMPILE_EXPLAIN | COMPILE_UPLOAD),
        .link_inputs = message->link_inputs,
    };
    SCOPED_BUFFER(lent_toolchain);
    if (needs_own_nvrtc(message, context)) {
        buffer_printf(&lent_toolchain, LENT_TOOLCHAIN_PREFIX "%u, revision %s, NVRTC ",
                      context->user, message->worker_revision.data);
        buffer_append(&lent_toolchain, message->nvrtc_id);
        job.toolchain = must_span(&lent_toolchain);
    }
    if (facts->embeds_workdir) {
        job.workdir = message->workdir;
        job.shell_workdir = message->shell_workdir;
    }
    struct request *request = request_for_job(&job);
    request->mtimes_count = facts->embeds_mtimes;
    request->wants_explanation = message->flags & COMPILE_EXPLAIN;
    request->wants_upload = message->flags & COMPILE_UPLOAD;
    request->is_unit = message->flags & COMPILE_UNIT;
    request->notes = buffer_take(&draft->notes);
    request->toolkit_dir_count = toolkit_dir_count;
    request->toolkit_dots = dots;
    request->rules_out_pch = options_rule_out_pch(facts, &job);
    request->has_pre_include = facts->has_pre_include;
    if (job.flags & COMPILE_IN_PIECES)
        list_pieces(job.headers, &request->piece_paths);
    return request;
}

struct request *cuda_make_request(struct span payload, const struct request_context *context,
                                  enum failure *failure, struct buffer *problem) {
    CLEANUP(draft_free) struct draft draft = {0};
    struct compile_message *message = &draft.message;
    *failure = read_message(payload, message, problem);
    if (*failure != FAILURE_NONE)
        return NULL;
    if (!request_text_check_lists(message, problem) ||
        (!is_raw(&draft) && !translate(&draft, problem)) ||
        !request_text_prepare(message, &draft.text, problem) ||
        !options_scan(message->options, &draft.facts, problem) ||
        !options_scan(must_span(&draft.translation.system_paths), &draft.facts, problem) ||
        !options_scan(must_span(&draft.translation.last_paths), &draft.facts, problem) ||
        !choose_arch(&draft, context, problem)) {
        *failure = FAILURE_INVALID;
        return NULL;
    }
    if (!check_limit(message->source.size + message->headers.size, 2 * LIMIT_REQUEST_BYTES,
                     "bytes of text once it is decoded and its any-names are replaced", problem)) {
        *failure = FAILURE_LIMIT;
        return NULL;
    }
    if (message->name.data[0] == '/')
        wire_list_add(&draft.facts.directories, path_directory(message->name));
    return make_canonical(&draft, context);
}
