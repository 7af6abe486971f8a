#include "proto/outputs.h"

/* By tag, as in module_body_schema. */
static const char *const short_form_names[] = {
    NULL,      "arch",          "cubin",      "ptx",        "ltoir",  "log",
    "options", "lowered_names", "kernels",    "globals",    "image",  "undefined",
    "headers", "non_kernels",   "mutability", "is_movable", "tile_ir"};

void outputs_add(struct buffer *outputs, const char *name, struct span bytes) {
    wire_list_add_message(outputs, &named_text_schema,
                          &(struct named_text){span_text(name), bytes});
}

bool outputs_next(struct span *outputs, struct named_text *output) {
    uint16_t tag = 0;
    if (!wire_next_field(outputs, &tag, &output->text))
        return false;
    output->name = span_text(tag < COUNT_OF(short_form_names) ? short_form_names[tag] : "");
    return tag != 0 || wire_decode(output->text, &named_text_schema, output) == 0;
}

struct span outputs_find(struct span outputs, const char *name) {
    for (struct named_text output; outputs_next(&outputs, &output);) {
        if (span_is(output.name, name))
            return output.text;
    }
    return span_text("");
}
