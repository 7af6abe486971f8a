/* What the commands share: exit statuses, printing that is safe on a terminal, and failures. */
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "kcache.h"
#include "util/buffer.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_NO_DAEMON = 3 };
enum { KEEP_GOING = -1 }; /* in place of an exit status */

/* Prints with control characters escaped, but for the newlines of the format itself. */
void print_text(FILE *stream, const char *format, ...) PRINTF_LIKE(2);
/* Lets newlines and tabs pass, and ends in one newline unless there is no text. */
void print_lines(FILE *stream, struct span text);
void print_log(struct span log);

void json_add_text(cJSON *object, const char *name, struct span text);
cJSON *json_text(struct span text);
cJSON *json_of_error(const kcache_error *error);
/* The object as one line, for cJSON_free. Deletes it. */
char *json_take_text(cJSON *object);
/* Prints the object on one line, and deletes it. */
void json_print(cJSON *object);

int exit_status_of(const kcache_error *error);

/* For --help. Returns the exit status. */
int print_usage(const char *usage);

/* Each reports on standard error, or in JSON on standard output, and returns the exit status. */
int report_error(const kcache_error *error, bool as_json);
int report_failure(kcache_code code, bool as_json, const char *format, ...) PRINTF_LIKE(3);
int report_usage(const char *command, const char *format, ...) PRINTF_LIKE(2);

/* Takes the error. KEEP_GOING if it is NULL. */
int report_if_error(kcache_error *error, bool as_json);

/* Reads a file, or standard input for "-". */
kcache_error *load_input(const char *path, struct buffer *contents);
/* The same: KEEP_GOING, or the exit status after a report. */
int read_input(const char *path, bool as_json, struct buffer *contents);

int command_inspect(int argc, char **argv);
int command_compile(int argc, char **argv);
int command_launch(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_manage(int argc, char **argv);
int command_env(int argc, char **argv);
int command_run(int argc, char **argv);
int command_status(int argc, char **argv);
int command_export(int argc, char **argv);
int command_import(int argc, char **argv);
int command_warm(int argc, char **argv);
