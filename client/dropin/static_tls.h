/*
 * With an audit library, glibc fixes the room for thread-local variables before it has loaded a
 * program's libraries. One that needs much of it, such as jemalloc or a sanitizer's, would then
 * keep the program from starting. More room for all would come out of every thread's stack. So such
 * a program alone is started again with more, before any of its code has run.
 */
#pragma once

#include <link.h>

/* For each library that the program starts with. It may not return. */
void static_tls_make_room(const struct link_map *map);
