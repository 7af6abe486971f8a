/* What only a person at a terminal gets: colour, and a progress bar. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum colour { PLAIN, BOLD, GREEN, YELLOW, RED };

/* Prints `text`, which must be safe already, padded to `width`. */
void print_coloured(FILE *stream, enum colour colour, int width, const char *text);

/* Whether the cursor can be moved. */
bool is_live_terminal(FILE *stream);

/* On standard error, once the work has gone on for a moment. A zeroed one is ready. */
struct progress_bar {
    uint64_t next_draw_us;
    bool is_shown;
};

void progress_show(struct progress_bar *bar, const char *doing, uint64_t done, uint64_t total);
void progress_erase(struct progress_bar *bar);
