/*
 * Reads the command line of a program run, as far as the cache must: what the call makes, where it
 * writes that, and which words are paths. Every other word goes into the key as it is, so an option
 * that is not known here is safe. If it makes the run write another file, the watcher sees that,
 * and nothing is stored.
 */
#pragma once

#include "client/runs/programs.h"
#include "util/buffer.h"
#include "util/vector.h"

enum word_role {
    WORD_PLAIN,
    WORD_INPUT,
    WORD_FOLDER, /* in which files are sought */
    WORD_FILE,   /* that is read, though it is no input: a pre-include, an options file */
    WORD_OUTPUT,
    WORD_DEPENDENCY_FILE,
    WORD_TARGET, /* of the rule in the dependency file */
};

/* One argument. In "-I/usr/include" the option is "-I". If the value is a word of its own, the
 * option is empty. A NUL follows the value. */
struct word {
    struct span option, value;
    enum word_role role;
    bool is_about_outputs; /* it says what to make, or where */
};

struct command {
    const char *path; /* of the program; it has a slash */
    char **argv;
    enum program program;
    VECTOR(struct word) words; /* one for each of argv[1...] */
    VECTOR(char *) outputs;    /* paths, with the dependency file last */
    bool has_dependency_file;
    bool has_own_target;   /* it names the targets of its dependency file, and none is the output */
    struct buffer refusal; /* a clause that says why the call is not cached, or nothing */
};

/* Borrows `path` and `argv`. It asks the file system only which words are files. */
void command_read(struct command *command, enum program program, const char *path, char **argv);
void command_free(struct command *command);

/* The first input's path, or an empty span. */
struct span command_first_input(const struct command *command);
/* The tool of its caller_job (proto/lease.h). */
const char *command_tool(const struct command *command);
/* The first arch that it names, such as "sm_90a", or an empty span. */
struct span command_arch(const struct command *command);
