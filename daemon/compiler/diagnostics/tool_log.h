/* Parses the logs of NVRTC, ptxas and nvJitLink into errors. */
#pragma once

#include "util/buffer.h"

/* Each part lies within the log, and is empty if the error has no such part. */
struct logged_error {
    struct span line;    /* the first line: "k.cu(3): error: identifier "x" is undefined" */
    struct span file;    /* k.cu */
    struct span message; /* identifier "x" is undefined */
    struct span details; /* the indented lines that follow: candidates, source, instantiations */
    struct span quote;   /* the line of source among the details */
    struct span word;    /* the identifier of that line at which the caret points */
};

/* Parses the next error, and moves `log` past it. Returns false if there is no further error. */
bool tool_log_next_error(struct span *log, struct logged_error *error);

/* Returns the text between `lead` and the next double quote, or an empty span without `lead`. */
struct span tool_log_quoted_after(struct span text, const char *lead);

/* A tool's log may be several C strings in a row. This joins them, each on a new line. */
void tool_log_drop_nuls(struct buffer *log);

/* Cuts the log off after `count` errors if it has more, and adds a note that says so. */
void tool_log_keep_first_errors(struct buffer *log, size_t count);
