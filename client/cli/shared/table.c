#include "client/cli/shared/table.h"

#include "client/cli/shared/terminal.h"
#include "proto/wire.h"
#include "util/text.h"

/* One long name must not push every other row off the screen. */
enum { MOST_COLUMNS = 16, WIDEST_COLUMN = 44 };

void table_add(struct table *table, struct span cell) {
    SCOPED_BUFFER(safe);
    text_append_line(&safe, cell);
    wire_list_add(&table->cells, buffer_span(&safe));
}

void table_add_text(struct table *table, const char *cell) {
    table_add(table, span_text(cell));
}

static int characters_in(struct span text) {
    int count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.data[i] & 0xc0) != 0x80;
    return count;
}

void table_print(struct table *table, const char *layout) {
    int widths[MOST_COLUMNS] = {0};
    size_t columns = strlen(layout), index = 0;
    wire_for_each (cell, buffer_span(&table->cells)) {
        int *width = &widths[index++ % columns], own = characters_in(cell);
        *width = own > *width && own <= WIDEST_COLUMN ? own : *width;
    }
    index = 0;
    wire_for_each (cell, buffer_span(&table->cells)) {
        size_t column = index % columns;
        int padding =
            widths[column] > characters_in(cell) ? widths[column] - characters_in(cell) : 0;
        printf("%*s", layout[column] == 'r' ? padding : 0, "");
        print_coloured(stdout, index++ < columns ? BOLD : PLAIN, 0, cell.data);
        if (column == columns - 1)
            putchar('\n');
        else
            printf("%*s", 2 + (layout[column] == 'l' ? padding : 0), "");
    }
    buffer_free(&table->cells);
}
