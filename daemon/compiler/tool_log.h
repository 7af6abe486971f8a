/* The logs of NVRTC, ptxas and nvJitLink, taken apart into errors. */
#pragma once

#include "util/buffer.h"

/* Each part lies within the log, and is empty if the error has no such part. */
struct logged_error {
    struct span line;    /* the first line: "k.cu(3): error: identifier "x" is undefined" */
    struct span file;    /* k.cu */
    struct span message; /* identifier "x" is undefined */
    struct span
        details;       /* the indented lines after the first: candidates, source, instantiations */
    struct span quote; /* the line of source among the details */
    struct span word;  /* the identifier of that line at which the caret points */
};

/* Takes all up to the end of the next error off `log`. False if there is no further error. */
bool log_next_error(struct span *log, struct logged_error *error);

/* What stands between `lead` and the next double quote, if `text` has `lead`; otherwise empty. */
struct span log_quoted_after(struct span text, const char *lead);

/* Whether `text` contains any of `choices`, which have | between them. */
bool contains_any(struct span text, const char *choices);

/* A tool's log may be several C strings in a row. Makes them one text, with each on a new line. */
void log_drop_nuls(struct buffer *log);

/* If the log has more than `count` errors, cuts it off after that many, and says so. */
void log_keep_first_errors(struct buffer *log, size_t count);
