#include "tests/support/dropin.h"

#include <stdlib.h>

const char *own_nvrtc(const struct daemon *daemon) {
    const char *library =
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "library");
    const char *rest = getenv("LD_LIBRARY_PATH");
    setenv("LD_LIBRARY_PATH",
           text("%.*s:%s", (int)(strrchr(library, '/') - library), library, rest ? rest : "/none"),
           1);
    return library;
}

const char *other_nvrtc(void) {
    const char *folder = getenv("KCACHE_TEST_PYTHON");
    if (!folder)
        skip();
    return text("%s/12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", folder);
}

const char *newest_nvrtc(void) {
    const char *folder = getenv("KCACHE_TEST_PYTHON");
    if (!folder)
        skip();
    return text("%s/newest/nvidia/cu13/lib/libnvrtc.so.13", folder);
}

const char *test_source(const char *name) {
    return case_path(text("../%s", name));
}

const char *const *joined(const char *const *first, const char *const *second) {
    struct buffer all = {0};
    for (; *first; first++)
        buffer_append(&all, span_of(first, sizeof *first));
    do
        buffer_append(&all, span_of(second, sizeof *second));
    while (*second++);
    return at_end(free, all.data);
}

struct process *start_under_dropin(const char *const *command) {
    return process_start(joined(WORDS(built("kcache"), "run", "--summary", "--"), command));
}

static int number_before(const char *line, const char *word) {
    const char *end = strstr(line, word);
    while (end && end[-1] != ' ')
        end--;
    return end ? (int)strtol(end, NULL, 10) : 0;
}

struct summary summary_of(struct process *process) {
    expect(process->pid ? process_wait(process) : process, 0);
    const char *line = strstr(process->err, " s saved");
    require(line);
    while (line > process->err && line[-1] != '\n')
        line--;
    return (struct summary){number_before(line, " compile"), number_before(line, " hit"),
                            number_before(line, " left"),
                            (int)occurrences(process->err, "kcache: warning")};
}

const char *summary_text(struct summary summary) {
    return text("%d compiles, %d hits, %d bypassed, %d warnings", summary.compiles, summary.hits,
                summary.bypassed, summary.warnings);
}

struct summary run_expecting(const char *const *command, const char *expected) {
    struct process *process = start_under_dropin(command);
    struct summary summary = summary_of(process);
    size_t same = 0;
    while (expected[same] && process->out[same] == expected[same])
        same++;
    size_t shown = same > 200 ? same - 200 : 0;
    if (process->out[same] != expected[same])
        fail_msg("under the drop-in:\n%.400s\nwithout it:\n%.400s", process->out + shown,
                 expected + shown);
    return summary;
}

const char *plain_output(const char *const *command) {
    return expect(run(command), 0);
}

struct summary run_both_ways(const char *const *command) {
    return run_expecting(command, plain_output(command));
}
