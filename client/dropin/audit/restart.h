/* Lets a program with much static thread-local storage start under the settings of release 0.3. */
#pragma once

#include <link.h>

/* Called for each library that the program starts with. If the libraries so far do not fit, this
 * executes the program again with `environment`, and returns only if that fails. */
void restart_if_out_of_room(const struct link_map *library, char **environment);
