#include "client/cli/shared/terminal.h"

#include <inttypes.h>
#include <unistd.h>

#include "proto/locations.h"
#include "util/io.h"

enum { FIRST_DRAW_US = 250 * 1000, REDRAW_US = 100 * 1000, BAR_WIDTH = 30 };

#define ERASE_LINE "\r\033[K"

bool is_live_terminal(FILE *stream) {
    return isatty(fileno(stream)) && !span_is(span_text(environment_value("TERM")), "dumb");
}

void print_coloured(FILE *stream, enum colour colour, int width, const char *text) {
    static const int codes[] = {[BOLD] = 1, [GREEN] = 32, [YELLOW] = 33, [RED] = 31};
    if (colour != PLAIN && !environment_value("NO_COLOR") && is_live_terminal(stream))
        fprintf(stream, "\033[%dm%-*s\033[0m", codes[colour], width, text);
    else
        fprintf(stream, "%-*s", width, text);
}

void progress_show(struct progress_bar *bar, const char *doing, uint64_t done, uint64_t total) {
    uint64_t now_us = monotonic_us();
    if (bar->next_draw_us == 0)
        bar->next_draw_us = now_us + FIRST_DRAW_US;
    if (now_us < bar->next_draw_us || total == 0 || !is_live_terminal(stderr))
        return;
    char cells[BAR_WIDTH + 1] = "";
    for (uint64_t i = 0; i < BAR_WIDTH; i++)
        cells[i] = i < done * BAR_WIDTH / total ? '#' : '.';
    fprintf(stderr, ERASE_LINE "%s [%s] %" PRIu64 " of %" PRIu64, doing, cells, done, total);
    *bar = (struct progress_bar){now_us + REDRAW_US, true};
}

void progress_erase(struct progress_bar *bar) {
    if (bar->is_shown)
        fputs(ERASE_LINE, stderr);
    bar->is_shown = false;
}
