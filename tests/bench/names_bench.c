/* 10,000 name expressions in one compile, beside NVRTC alone: through the library, and under the
 * drop-in. Each time is that of a whole process, which compiles and reads every name back. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/measure.h"
#include "tests/support/dropin.h"

enum { NAMES = 10000, TURNS = 5 };

static double time_process(const char *const *command) {
    double started = now_us();
    expect(run(command), 0);
    return now_us() - started;
}

static const char *const *numbered_words(const char *before, const char *after) {
    const char **words = at_end(free, calloc(NAMES + 1, sizeof *words));
    require(words);
    for (int i = 0; i < NAMES; i++)
        words[i] = text("%s%d%s", before, i, after);
    return words;
}

static void compare(const char *library) {
    enum { ALONE, MISS, HIT, DROPIN_MISS, DROPIN_HIT, WAYS };
    static const char *const ways[] = {[MISS] = "kcache compile, a miss",
                                       [HIT] = "kcache compile, a hit",
                                       [DROPIN_MISS] = "the drop-in, a miss",
                                       [DROPIN_HIT] = "the drop-in, a hit"};
    struct buffer times[WAYS] = {0};
    const char *const *user = joined(USER(library, "file=k.cu", "option=-arch=compute_90"),
                                     numbered_words("kernel=&level<", ">"));
    user = joined(user, WORDS("compile"));
    const char *const *served = joined(WORDS(built("kcache"), "run", "--"), user);
    const char *const *own =
        joined(WORDS(built("kcache"), "compile", "k.cu", "--arch", "compute_90", "--json"),
               numbered_words("--kernel=&level<", ">"));
    const char *const *commands[] = {user, own, own, served, served};
    for (int turn = 0; turn < TURNS; turn++) {
        write_text("k.cu", text("template <int N> __device__ int level; // %d", turn));
        for (size_t way = 0; way < WAYS; way++)
            samples_add(&times[way], time_process(commands[way]));
    }
    double alone = samples_take_median(&times[ALONE]);
    printf("\n%d names: %.2f s with NVRTC alone\n", NAMES, alone / 1e6);
    for (size_t way = MISS; way < WAYS; way++)
        printf("  %-24s %.2fx\n", ways[way], samples_take_median(&times[way]) / alone);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    scratch_enter(NULL);
    compare(own_nvrtc(daemon_start("a", NULL)));
    return scratch_leave(NULL);
}
