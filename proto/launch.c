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
