/* Short ways to run the commands that manage a store, against $KCACHE_SOCKET. */
#pragma once

#include "tests/support/daemon.h"

#define KCACHE(...) run(WORDS(built("kcache"), __VA_ARGS__))

/* Requires success. */
#define KCACHE_JSON(...) parse_json(expect(KCACHE(__VA_ARGS__, "--json"), 0))

/* The names in a report's list, each with a space after it. */
const char *names_in(const cJSON *report);

/* A kernel that stores this number, in a program named for it. */
kcache_request numbered(int number);

/* Runs it with a terminal for its output, and returns what it wrote there. */
const char *run_on_terminal(const char *const *argv);

/* Files are opened, and new connections are known, by the effective user. Skips unless root. */
void become(uid_t user);
