#pragma once

#include "proto/span.h"

/* Replaces a file all at once, so that a failed write leaves the old one. 0 or -errno. */
int save_file(const char *path, struct span bytes);

bool is_same_file(const char *a, const char *b);

/* The same for files that may not exist yet. */
bool is_same_destination(const char *a, const char *b);

/* What would keep save_file from even beginning: 0 or -errno. */
int check_destination(const char *path);
