/* The texts of a job are its source, its in-memory headers, and the headers that NVRTC opened. The
 * client's texts are all but the toolkit's headers and the stand-in headers. */
#pragma once

#include "daemon/compiler/files/virtual_files.h"

/* These step through all the texts, or the client's, in the order above. False after the last. */
bool job_texts_next(const struct job_message *job, struct job_text *text);
bool job_texts_next_of_client(const struct job_message *job, struct job_text *text);

/* Whether `test` holds for any of the client's texts. */
bool job_texts_any(const struct job_message *job, bool (*test)(struct span contents));

/* Returns the first word of the client's code that is among `choices`, such as "a|b", or an empty
 * span. Comments and strings do not count. */
struct span job_texts_find_word(const struct job_message *job, const char *choices);

/* Returns the contents, and fetches them if the text is a toolkit's header that came in a PCH. */
struct span job_texts_contents(const struct job_text *text);
