#include "client/cli/warm/warm_plan.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/shared/archs.h"
#include "proto/cuda/source_text.h"

static const char usage[] =
    "Usage: kcache warm LIST|FILE... [OPTION]... [-- NVRTC-OPTION...]\n"
    "Compiles many kernels side by side, each for every arch. It needs no GPU.\n"
    "A FILE has a source's ending, such as .cu. Any other is a LIST ('-' for standard input),\n"
    "each line of which has the arguments of one 'kcache compile'; # starts a comment,\n"
    "and nothing is expanded.\n"
    "\n"
    "  --arch ARCH    sm_90, or several: sm_80,sm_90 (the daemon's GPU). A line's replace these.\n"
    "  --kernel NAME  for each: a kernel that must be there, or a template's instance to make\n"
    "  --json         print the result as JSON\n"
    "\n"
    "The first two may be repeated. Examples:\n"
    "  kcache warm kernels/*.cu --arch sm_80,sm_90 -- -Iinclude\n"
    "  kcache warm kernels.txt --arch sm_90 && kcache export kernels.kcb\n";

enum { MOST_JOBS = 1 << 20, MOST_LINE_BYTES = 1 << 20, MOST_WORDS = 8 << 20 };

/* Before a letter or a digit it stays, so that a path from Windows is named as it was written. */
static bool is_escape(struct span rest, char quote) {
    return rest.data[0] == '\\' && quote != '\'' && rest.size > 1 &&
           (quote ? strchr("\"\\$`", rest.data[1]) != NULL : !isalnum((unsigned char)rest.data[1]));
}

static bool skip_continuation(struct span *text) {
    return span_strip(text, "\\\n") || span_strip(text, "\\\r\n");
}

static bool take_word(struct span *text, struct buffer *word) {
    char quote = '\0';
    while (text->size > 0 && text->data[0] != '\n' && (quote || !strchr(" \t", text->data[0]))) {
        char byte = text->data[0];
        if (quote != '\'' && skip_continuation(text))
            continue;
        if (quote ? byte == quote : byte == '\'' || byte == '"') {
            quote = (char)(quote ? '\0' : byte);
        } else {
            *text = span_skip(*text, is_escape(*text, quote));
            buffer_append(word, span_of(text->data, 1));
        }
        *text = span_skip(*text, 1);
    }
    return !quote;
}

bool take_line_of_words(struct span *text, struct buffer *words) {
    while (text->size > 0 && !strchr("#\n", text->data[0])) {
        SCOPED_BUFFER(word);
        if (span_strip(text, " ") || span_strip(text, "\t") || skip_continuation(text))
            continue;
        if (!take_word(text, &word))
            return false;
        words->failed |= word.failed;
        wire_list_add(words, buffer_span(&word));
    }
    span_cut(text, '\n');
    return true;
}

static void *checked(void *memory) {
    if (!memory)
        exit(report_failure(KCACHE_ERROR_MEMORY, false, "out of memory"));
    return memory;
}

/* The command's own flags and options come first, as they would in a build's rule. -1 if an
 * --arch has no value. */
static int list_argv(const struct warm_plan *plan, struct kernel_line *line) {
    struct span parts[] = {buffer_span(&plan->shared_flags), buffer_span(&line->words),
                           buffer_span(&plan->shared_options)},
                word;
    size_t room =
        3 + wire_list_count(parts[0]) + wire_list_count(parts[1]) + wire_list_count(parts[2]);
    char **next = line->argv = checked(line->words.failed ? NULL : calloc(room, sizeof(char *)));
    *next++ = "compile";
    while (wire_list_next(&parts[0], &word))
        *next++ = (char *)word.data;
    while (wire_list_next(&parts[1], &word) && !span_is(word, "--")) {
        if (!span_strip(&word, "--arch=") && !span_is(word, "--arch"))
            *next++ = (char *)word.data;
        else if (!span_is(word, "--arch") ||
                 (wire_list_next(&parts[1], &word) && !span_is(word, "--")))
            archs_add(&line->archs, word.data);
        else
            return -1;
    }
    *next++ = "--";
    while (wire_list_next(&parts[2], &word) || wire_list_next(&parts[1], &word))
        *next++ = (char *)word.data;
    return (int)(next - line->argv);
}

static void add_jobs(struct warm_plan *plan, const struct kernel_line *line) {
    struct warm_job job = {line, line->arguments.request.arch};
    struct span archs = buffer_span(line->archs.size > 0 ? &line->archs : &plan->archs), arch;
    if (archs.size == 0)
        buffer_append(&plan->jobs, span_of(&job, sizeof job));
    while (wire_list_next(&archs, &arch))
        buffer_append(&plan->jobs, span_of(&(struct warm_job){line, arch.data}, sizeof job));
    checked(plan->jobs.failed || line->archs.failed ? NULL : plan);
}

static bool reads_standard_input(const struct compile_arguments *arguments) {
    for (size_t i = 0; i < arguments->file_count; i++) {
        if (strcmp(arguments->files[i], "-") == 0)
            return true;
    }
    return false;
}

/* Takes `words` and `place`. */
static int add_line(struct warm_plan *plan, struct buffer *words, char *place) {
    struct kernel_line *line = checked(calloc(1, sizeof *line));
    *line = (struct kernel_line){
        .place = place, .words = buffer_take(words), .arguments.request = KCACHE_REQUEST_INIT};
    buffer_append(&plan->lines, span_of(&line, sizeof(void *)));
    int argc = list_argv(plan, line);
    if (argc < 0)
        return report_usage("warm", "%s has an --arch with no value", place);
    optind = 0;
    int status = compile_arguments_read(&line->arguments, argc, line->argv);
    if (status != KEEP_GOING)
        return report_usage("warm",
                            "%s is taken for a line of a list, which has just the arguments of one "
                            "kcache compile; a source's name must end in .cu",
                            place ? place : "a FILE");
    if (line->arguments.output_path || reads_standard_input(&line->arguments))
        return report_usage(
            "warm", "%s has -o or '-', and warm only fills the cache from files; drop that", place);
    add_jobs(plan, line);
    return KEEP_GOING;
}

/* Takes a line's words, and may keep them. Returns KEEP_GOING, or the exit status. */
typedef int (*line_visitor)(struct warm_plan *plan, struct buffer *words, const char *place);

static int keep_line(struct warm_plan *plan, struct buffer *words, const char *place) {
    return add_line(plan, words, place ? checked(strdup(place)) : NULL);
}

static int count_line(struct warm_plan *plan, struct buffer *words, const char *place) {
    SCOPED_BUFFER(archs);
    plan->word_count += wire_list_count(buffer_span(words));
    if (plan->word_count > MOST_WORDS)
        return report_failure(
            KCACHE_ERROR_LIMIT, plan->as_json,
            "at %s the lists pass the limit of %d words; warm them in several runs", place,
            MOST_WORDS);
    for (struct span rest = buffer_span(words), word;
         wire_list_next(&rest, &word) && !span_is(word, "--");) {
        if (span_strip(&word, "--arch=") ||
            (span_is(word, "--arch") && wire_list_next(&rest, &word)))
            archs_add(&archs, word.data);
    }
    size_t count = wire_list_count(buffer_span(archs.size > 0 ? &archs : &plan->archs));
    plan->job_count += count > 0 ? count : 1;
    return plan->job_count <= MOST_JOBS
               ? KEEP_GOING
               : report_failure(KCACHE_ERROR_LIMIT, plan->as_json,
                                "that passes the limit of %d compiles; warm them in several runs",
                                MOST_JOBS);
}

static int visit_list(struct warm_plan *plan, const char *path, struct span text,
                      line_visitor visit) {
    SCOPED_BUFFER(words);
    SCOPED_BUFFER(place);
    int status = KEEP_GOING;
    for (size_t number = 1; status == KEEP_GOING && text.size > 0;) {
        struct span window =
            span_of(text.data, text.size <= MOST_LINE_BYTES ? text.size : MOST_LINE_BYTES + 1);
        words.size = place.size = 0;
        bool is_closed = take_line_of_words(&window, &words);
        size_t length = (size_t)(window.data - text.data);
        if (words.size > 0 || !is_closed || length > MOST_LINE_BYTES)
            buffer_printf(&place, "%s:%zu", path, number);
        if (length > MOST_LINE_BYTES)
            return report_failure(KCACHE_ERROR_LIMIT, plan->as_json,
                                  "%s passes the limit of %d MiB for a line; give each compile a "
                                  "line of its own",
                                  buffer_text(&place), MOST_LINE_BYTES >> 20);
        if (!is_closed)
            return report_usage("warm", "%s has a quote that is not closed", buffer_text(&place));
        for (; text.data < window.data; text = span_skip(text, 1))
            number += text.data[0] == '\n';
        if (words.size > 0)
            status = visit(plan, &words, buffer_text(&place));
    }
    return status;
}

/* Adds the list's text to `texts`. */
static int read_list(const struct warm_plan *plan, const char *path, struct buffer *texts) {
    SCOPED_BUFFER(contents);
    SCOPED_BUFFER(cleaned);
    SCOPED_BUFFER(problem);
    struct stat kind;
    if (stat(path, &kind) == 0 && S_ISDIR(kind.st_mode))
        return report_usage("warm", "%s is a folder; name its sources, as in %s/*.cu", path, path);
    int status = read_input(path, plan->as_json, &contents);
    struct span text = buffer_span(&contents);
    if (status != KEEP_GOING)
        return status;
    if (!source_text_clean(&text, &cleaned, span_text(path), &problem))
        return report_usage("warm",
                            "%s is taken for a list, and is not text; save it as UTF-8, or end a "
                            "source's name in .cu",
                            path);
    wire_list_add(texts, text);
    checked(texts->failed ? NULL : texts);
    return KEEP_GOING;
}

static bool is_source(const char *path) {
    static const char *const endings[] = {".cu",  ".cuh", ".c",   ".cc", ".cpp",
                                          ".cxx", ".h",   ".hpp", ".ptx"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    }
    return false;
}

static int read_flags(struct warm_plan *plan, int argc, char **argv, struct buffer *paths) {
    static const struct option flags[] = {{"arch", required_argument, NULL, 'A'},
                                          {"kernel", required_argument, NULL, 'K'},
                                          {"json", no_argument, NULL, 'J'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    opterr = 0;
    for (int flag, word = 1; (flag = getopt_long(argc, argv, "-:h", flags, NULL)) != -1;
         word = optind) {
        if (flag == 'h')
            return print_usage(usage);
        if (flag == ':' || flag == '?')
            return report_usage("warm", "%s %s", argv[word],
                                flag == ':' ? "needs a value"
                                            : "is not an option; NVRTC's own go after --");
        plan->as_json |= flag == 'J';
        if (flag == 'A')
            archs_add(&plan->archs, optarg);
        if (flag == 'K')
            wire_list_add(&plan->shared_flags, span_text("--kernel"));
        if (flag == 'K' || flag == 1)
            wire_list_add(flag == 1 ? paths : &plan->shared_flags, span_text(optarg));
    }
    for (char **option = argv + optind; *option; option++)
        wire_list_add(&plan->shared_options, span_text(*option));
    checked(paths->failed || plan->archs.failed || plan->shared_flags.failed ||
                    plan->shared_options.failed
                ? NULL
                : plan);
    return paths->size > 0 ? KEEP_GOING
                           : report_usage("warm", "give the sources, or a LIST of them");
}

/* `texts` gets each list that it lacks: standard input can be read only once. */
static int visit_paths(struct warm_plan *plan, struct span paths, struct buffer *texts,
                       line_visitor visit) {
    int status = KEEP_GOING;
    size_t visited_bytes = 0;
    for (struct span path; status == KEEP_GOING && wire_list_next(&paths, &path);) {
        SCOPED_BUFFER(words);
        if (is_source(path.data)) {
            wire_list_add(&words, path);
            status = visit(plan, &words, NULL);
            continue;
        }
        if (visited_bytes == texts->size)
            status = read_list(plan, path.data, texts);
        struct span rest = span_skip(buffer_span(texts), visited_bytes), text;
        if (wire_list_next(&rest, &text))
            status = visit_list(plan, path.data, text, visit);
        visited_bytes = texts->size - rest.size;
    }
    return status;
}

/* A line takes a kilobyte once it is kept, so all are counted first. */
int warm_plan_read(struct warm_plan *plan, int argc, char **argv) {
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(texts);
    int status = read_flags(plan, argc, argv, &paths);
    if (status == KEEP_GOING)
        status = visit_paths(plan, buffer_span(&paths), &texts, count_line);
    if (status == KEEP_GOING)
        status = visit_paths(plan, buffer_span(&paths), &texts, keep_line);
    return status == KEEP_GOING && plan->jobs.size == 0
               ? report_usage("warm", "the lists name no source")
               : status;
}

void warm_plan_free(struct warm_plan *plan) {
    for (size_t i = 0; i < plan->lines.size / sizeof(void *); i++) {
        struct kernel_line *line = ((struct kernel_line **)plan->lines.data)[i];
        compile_arguments_free(&line->arguments);
        buffer_free(&line->words);
        buffer_free(&line->archs);
        free(line->argv);
        free(line->place);
        free(line);
    }
    buffer_free(&plan->archs);
    buffer_free(&plan->shared_flags);
    buffer_free(&plan->shared_options);
    buffer_free(&plan->lines);
    buffer_free(&plan->jobs);
}
