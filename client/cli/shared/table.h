/* Columns as wide as their widest cell. A zeroed table is empty. */
#pragma once

#include "util/buffer.h"

struct table {
    struct buffer cells; /* list, row after row; the first row has the titles */
};

/* Control characters are escaped. */
void table_add(struct table *table, struct span cell);
void table_add_text(struct table *table, const char *cell);

/* `layout` has an 'l' or an 'r' for each column's alignment. Frees the cells. */
void table_print(struct table *table, const char *layout);
