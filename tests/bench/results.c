#include "tests/bench/results.h"

#include <math.h>
#include <stdio.h>

#include "tests/support/scratch.h"

static struct buffer results;

static const char *time_text(double us) {
    double amount = us < 1e3 ? us : us < 1e6 ? us / 1e3 : us / 1e6;
    return text("%.*f %s",
                amount < 10    ? 2
                : amount < 100 ? 1
                               : 0,
                amount,
                us < 1e3   ? "µs"
                : us < 1e6 ? "ms"
                           : "s");
}

static double ratio_of(const struct result *result) {
    double ratio = result->own_us / result->peer_us;
    return result->aim == TIMES_FASTER      ? 1 / ratio
           : result->aim == PERCENT_OF_RATE ? 100 / ratio
                                            : ratio;
}

static const char *ratio_text(const struct result *result, double ratio) {
    if (result->aim == PERCENT_OF_RATE)
        return text("%.0f%% of its rate", ratio);
    bool is_faster = result->aim == TIMES_FASTER || (result->aim == NO_AIM && ratio < 0.5);
    ratio = is_faster && result->aim == NO_AIM ? 1 / ratio : ratio;
    return text("%.*f×%s", ratio < 10 ? 2 : ratio < 100 ? 1 : 0, ratio, is_faster ? " faster" : "");
}

static bool is_met(const struct result *result) {
    return result->aim == WITHIN_US       ? result->own_us < result->target
           : result->aim == AT_MOST_TIMES ? ratio_of(result) <= result->target
                                          : ratio_of(result) >= result->target;
}

void results_add(struct result result) {
    if (results.size == 0)
        puts("\n| | kcache | Peer | | Ratio | Target |\n|---|---|---|---|---|---|");
    buffer_append(&results, span_of(&result, sizeof result));
    const char *target = result.aim == WITHIN_US ? text("under %s", time_text(result.target))
                                                 : text("%g%s", result.target,
                                                        result.aim == PERCENT_OF_RATE ? "%" : "×");
    printf("| %s | %s | %s | %s | %s | %s |\n", result.name, time_text(result.own_us), result.peer,
           time_text(result.peer_us), ratio_text(&result, ratio_of(&result)),
           result.aim == NO_AIM ? ""
                                : text("%s: %s", target, is_met(&result) ? "met" : "**missed**"));
}

void results_skip(const char *what, const char *reason) {
    printf("| %s | skipped: %s | | | | |\n", what, reason);
}

enum { LEFT = 16, DECADE_WIDTH = 76, DECADES = 8, TOP = 64, ROW_HEIGHT = 50, WIDTH = 900 };

/* From one microsecond up. */
static double x_of(double us) {
    return LEFT + fmax(log10(us), 0.03) * DECADE_WIDTH;
}

static void draw_bar(FILE *out, double y, double us, const char *colour, const char *label) {
    fprintf(out,
            "<rect x='%d' y='%.0f' width='%.1f' height='11' fill='%s'/><text x='%.1f' "
            "y='%.0f'>%s</text>\n",
            LEFT, y, x_of(us) - LEFT, colour, x_of(us) + 5, y + 10, label);
}

void results_draw(const char *path, const char *caption) {
    const struct result *all = (const struct result *)results.data;
    size_t count = results.size / sizeof *all, height = TOP + count * ROW_HEIGHT;
    FILE *out = fopen(path, "w");
    require(out);
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' "
            "font-family='sans-serif' font-size='11'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='22' font-size='13'>Time on a log scale: kcache in blue, its peer in "
            "grey. %s</text>\n",
            WIDTH, height, LEFT, caption);
    for (int decade = 0; decade <= DECADES; decade++)
        fprintf(out,
                "<path d='M%d 48V%zu' stroke='#e4e4e4'/><text x='%d' y='44' fill='#555'>%.0f "
                "%s</text>\n",
                LEFT + decade * DECADE_WIDTH, height, LEFT + decade * DECADE_WIDTH,
                pow(10, decade % 3), (const char *[]){"µs", "ms", "s"}[decade / 3]);
    for (size_t i = 0; i < count; i++) {
        double y = TOP + (double)i * ROW_HEIGHT;
        fprintf(out, "<text x='%d' y='%.0f' font-size='12' font-weight='bold'>%s</text>\n", LEFT,
                y + 6, all[i].name);
        draw_bar(out, y + 11, all[i].own_us, "#1f6fb5",
                 text("%s: %s%s", time_text(all[i].own_us), ratio_text(&all[i], ratio_of(&all[i])),
                      all[i].aim == NO_AIM || is_met(&all[i]) ? "" : ", target missed"));
        draw_bar(out, y + 24, all[i].peer_us, "#9a9a9a",
                 text("%s: %s", time_text(all[i].peer_us), all[i].peer));
    }
    fputs("</svg>\n", out);
    require(fclose(out) == 0);
}
