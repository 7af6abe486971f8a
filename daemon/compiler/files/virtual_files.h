/* The file system as NVRTC sees it. virtual_files.c explains how it works. */
#pragma once

#include "daemon/compiler/files/absent_paths.h"

/* Until virtual_files_end, `source` answers NVRTC's questions about files. `job` is borrowed. */
void virtual_files_begin(const struct job_message *job, file_source source);
void virtual_files_end(void);

/* Returns the first path that existed but could not be read, or NULL. */
const char *virtual_files_first_unreadable(void);

/* Returns a sentence about the first opened header whose text cannot be compiled, or NULL. */
const char *virtual_files_problem(void);

/* Reads a file that affects the result although NVRTC does not open it, so that the daemon learns
 * of that file too. Call this between compiles. The contents last until virtual_files_end. */
struct probed_message virtual_files_read(const char *path);

bool virtual_files_shows_fake_workdir(struct span output);

/* A source or a header, and the position of a loop over such texts. Zero it before the loop. */
struct job_text {
    struct span path, contents; /* a toolkit's header that came in a PCH has empty contents */
    bool is_from_client;        /* as opposed to the toolkit and the stand-in headers */

    bool has_started;
    struct span headers_left;
    size_t opened_offset;
};

/* Steps through the headers that NVRTC opened, in that order. Returns false after the last. */
bool virtual_files_next_opened(struct job_text *text);

/* Appends a list of every file that is known, for the jobs that will use this job's PCH. */
void virtual_files_save_for_pch(struct buffer *list);

/* Acts as if NVRTC had read the listed files. Returns false if one may be this job's source. */
bool virtual_files_load_from_pch(struct span list);

/* Forgets which headers were opened, before a compile without the PCH opens them again. */
void virtual_files_forget_opened(void);

/* Whether NVRTC has opened a header of the PCH that #pragma once might have made it skip. */
bool virtual_files_missed_pragma_once(void);
