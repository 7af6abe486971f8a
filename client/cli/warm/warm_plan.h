/* What kcache warm is to compile: its command line, and the lists that it names. */
#pragma once

#include "client/cli/compile/compile_arguments.h"

/* One source on the command line, or one line of a list. */
struct kernel_line {
    char *place;         /* "LIST:LINE", or NULL */
    struct buffer words; /* list */
    struct buffer archs; /* likewise; its own */
    char **argv;
    struct compile_arguments arguments; /* points into `words` */
};

struct warm_job {
    const struct kernel_line *line;
    const char *arch; /* NULL: the daemon's GPU's */
};

struct warm_plan {
    bool as_json;
    struct buffer archs, shared_flags, shared_options; /* lists */
    struct buffer lines;                               /* of pointers to kernel_line */
    struct buffer jobs;                                /* of warm_job */
    size_t job_count, word_count;                      /* known before the jobs are made */
};

/* KEEP_GOING, or the exit status. Start with a zeroed plan, and free it in either case. */
int warm_plan_read(struct warm_plan *plan, int argc, char **argv);
void warm_plan_free(struct warm_plan *plan);

/* Takes a line off `text`, with those that continue it, and adds its words to a list as a shell
 * would find them. False if a quote is left open. */
bool take_line_of_words(struct span *text, struct buffer *words);
