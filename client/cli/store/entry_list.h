/* Prints a list of entry_record. */
#pragma once

#include "util/span.h"

void print_entry_table(struct span entries);
/* An array, with no newline after it. */
void print_entry_json(struct span entries);
