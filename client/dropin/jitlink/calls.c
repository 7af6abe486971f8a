/*
 * nvJitLink's functions, as the drop-in answers them.
 *
 * Every handle is a real one, and all work is done by the program's own library, in the calling
 * thread. The daemon only stores what came of it, and lets simultaneous askers share one link.
 *
 * A link is a series of steps: its Adds, then its Complete. The history of a link is a text that
 * determines it up to some step, and is that step's key. The outcome of a step is what the getters
 * give after it. A step whose outcome comes from the cache is served: the real library skips it,
 * and falls behind. When a later step misses, or a call comes that the outcome cannot answer, the
 * real library first catches up, by replaying the served steps from copies of their inputs.
 *
 * Adds that compile nothing go straight to the real library, until the first Add that may compile.
 * From there on every step is cached, because the real library may be behind. Only successes are
 * stored. So errors, odd uses and newer functions are exactly nvJitLink's.
 */
#include <sched.h>

#include "client/dropin/daemon_client.h"
#include "client/dropin/jitlink/library.h"
#include "client/dropin/jitlink/options.h"
#include "client/dropin/jitlink/outcome.h"
#include "client/dropin/jitlink/serve.h"
#include "client/dropin/report.h"
#include "util/fast_hash.h"
#include "util/text.h"

enum { LONGEST_HISTORY = 8 << 10, LONGEST_NAME = 200 };

static void take_option(struct linker *linker, struct span option) {
    cpu_set_t processors;
    linker->is_cacheable &= option_is_cacheable(option);
    buffer_printf(&linker->history, "option of %zu bytes: ", option.size);
    text_append_line(&linker->history, option);
    buffer_append_text(&linker->history, "\n");
    /* This value stands for the number of processors, which decides how the code is split. */
    if ((span_is(option, "-split-compile=0") || span_is(option, "-split-compile-extended=0")) &&
        sched_getaffinity(0, sizeof processors, &processors) == 0)
        buffer_printf(&linker->history, "%d processors\n", CPU_COUNT(&processors));
    if (span_strip(&option, "-arch=")) {
        linker->arch.size = 0;
        buffer_append(&linker->arch, option);
    }
}

static int create(const struct hook *hook, void *const *args) {
    void **handle = args[0];
    uint32_t count = (uint32_t)(uintptr_t)args[1];
    const char *const *options = args[2];
    bool is_watched = library_prepare(hook->library).size > 0;
    int result =
        ((int (*)(void **, uint32_t, const char *const *))hook->real)(handle, count, options);
    struct linker *linker = result == NVJITLINK_SUCCESS ? linker_add(*handle, hook->library) : NULL;
    if (!linker)
        return result;
    linker->is_cacheable = is_watched;
    buffer_printf(&linker->history, "%s\n", hook->name);
    for (uint32_t i = 0; options && i < count; i++)
        take_option(linker, span_text(options[i]));
    return result;
}

static void count_once(struct linker *linker) {
    if (linker->is_counted || !linker->has_steps)
        return;
    linker->is_counted = true;
    if (linker->is_cacheable && linker->has_missed)
        report_tally((struct tally){.compiles = 1});
    else if (linker->is_cacheable && linker->outcome)
        report_tally((struct tally){.hits = 1, .saved_us = linker->saved_us});
    else
        report_tally((struct tally){.bypassed = 1, .bypassed_us = linker->real_us});
}

static int destroy(const struct hook *hook, struct linker *linker, void **handle) {
    count_once(linker);
    linker_forget(linker);
    int result = ((int (*)(void **))hook->real)(handle);
    linker_free(linker);
    return result;
}

/* Each cached step sends the history, so a long one is replaced by its key. */
static void shorten_history(struct buffer *history) {
    if (history->size <= LONGEST_HISTORY)
        return;
    struct key key = fast_hash_of(buffer_span(history));
    history->size = 0;
    buffer_append_text(history, "earlier steps with key ");
    text_append_hex(history, BYTES_OF(key));
    buffer_append_text(history, "\n");
}

/* Adds a loaded step to the history. True if the step is one to cache. */
static bool record_step(struct linker *linker, const struct step *step) {
    shorten_history(&linker->history);
    step_describe(step, &linker->history);
    if (step->kind == STEP_COMPLETE)
        return linker->most_work != WORK_NONE;
    if (linker->name.size == 0)
        buffer_printf(&linker->name, "%.*s", LONGEST_NAME,
                      step->name && step->name[0] ? basename(step->name) : "unnamed");
    enum input_work work = input_work_of(step->type, step->bytes, buffer_text(&linker->arch));
    linker->most_work = work > linker->most_work ? work : linker->most_work;
    return linker->most_work == WORK_AT_ADD;
}

static int take_step(struct linker *linker, struct step step) {
    linker->has_steps = true;
    linker->is_cacheable = linker->is_cacheable && !library_is_steered() &&
                           daemon_is_worth_asking() && step_load(&step);
    int result = linker->is_cacheable && record_step(linker, &step) ? serve_step(linker, &step)
                                                                    : perform_step(linker, &step);
    if (step.kind == STEP_COMPLETE || result != NVJITLINK_SUCCESS) {
        count_once(linker);
        linker->is_cacheable = false;
    }
    step_free(&step);
    return result;
}

static bool read_step(const struct hook *hook, void *const *args, struct step *step) {
    struct span function = function_name(hook->name);
    int type = (int)(intptr_t)args[1];
    if (span_is(function, "AddData"))
        *step = (struct step){.kind = STEP_ADD_DATA,
                              .type = type,
                              .bytes = span_of(args[2], (size_t)args[3]),
                              .name = args[4]};
    else if (span_is(function, "AddFile"))
        *step = (struct step){.kind = STEP_ADD_FILE, .type = type, .name = args[2]};
    else if (span_is(function, "Complete"))
        *step = (struct step){.kind = STEP_COMPLETE};
    else
        return false;
    step->hook = hook;
    return true;
}

static bool answer_getter(struct linker *linker, struct span function, void *out, int *result) {
    if (linker->outcome && outcome_answer(&linker->outcome->body, function, out, result))
        return true;
    linker_catch_up(linker);
    return false;
}

/* A function that the drop-in does not know may take a link as any argument, and may change it. */
static void step_aside(const struct hook *hook, void *const *args) {
    for (size_t i = 0; i < HOOK_ARGUMENTS; i++) {
        struct linker *linker = linker_find(args[i], hook->library);
        if (linker) {
            linker_catch_up(linker);
            linker->is_cacheable = false;
        }
    }
}

static bool answer(const struct hook *hook, void *const *args, int *result) {
    struct span function = function_name(hook->name);
    struct linker *linker = NULL;
    struct step step;
    if (span_is(function, "Create")) {
        *result = create(hook, args);
        return true;
    }
    if (span_is(function, "Destroy")) {
        if (args[0] && (linker = linker_find(*(void **)args[0], hook->library)))
            *result = destroy(hook, linker, args[0]);
        return linker != NULL;
    }
    linker = linker_find(args[0], hook->library);
    if (read_step(hook, args, &step)) {
        if (linker)
            *result = take_step(linker, step);
        return linker != NULL;
    }
    if (linker && span_starts_with(function, span_text("Get")))
        return answer_getter(linker, function, args[1], result);
    step_aside(hook, args);
    return false;
}

/* The two that are left out take no link. The second hands private functions to other libraries. */
static bool wants(const char *symbol) {
    struct span name = span_text(symbol);
    return (span_strip(&name, "nvJitLink") || span_strip(&name, "__nvJitLink")) &&
           !span_is(name, "Version") && !span_is(name, "API");
}

const struct interposer jitlink_interposer = {"libnvJitLink", wants, answer};
