#include "proto/launch.h"

// clang-format off
SCHEMA(resource, LENIENT,
       FIELD(resource_message, 1, NUMBER, slot),
       FIELD(resource_message, 2, NUMBER, address),
       FIELD(resource_message, 3, NUMBER, size),
       FIELD(resource_message, 4, NUMBER, position),
       FIELD(resource_message, 5, BYTES, symbol),
       FIELD(resource_message, 6, LIST, bounds),
       FIELD(resource_message, 7, NUMBER, is_returning),
       FIELD(resource_message, 8, NUMBER, request_id));

SCHEMA(load, STRICT,
       FIELD(load_message, 1, NUMBER, slot),
       FIELD(load_message, 2, BYTES, image),
       FIELD(load_message, 3, LIST, kernels),
       FIELD(load_message, 4, NUMBER, is_shared),
       FIELD(load_message, 5, NUMBER, variable_bytes));

SCHEMA(bounds, LENIENT,
       FIELD(bounds_record, 1, NUMBER, most_threads),
       FIELD(bounds_record, 2, NUMBER, most_shared_bytes));
// clang-format on

void kernel_list_add(struct buffer *names, struct span name) {
    if (!wire_list_has(buffer_span(names), name))
        wire_list_add(names, name);
}

void kernel_list_print(struct buffer *out, const char *title, struct span names) {
    size_t count = 0;
    wire_for_each (name, names) {
        if (count++ < MOST_KERNELS_NAMED)
            buffer_printf(out, "%s%.80s", count == 1 ? title : ", ", name.data);
    }
    if (count > MOST_KERNELS_NAMED)
        buffer_printf(out, " and %zu more", count - MOST_KERNELS_NAMED);
}
