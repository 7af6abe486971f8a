#include "client/cli/shared/archs.h"

#include <ctype.h>

void archs_add(struct buffer *list, const char *text) {
    static const char separators[] = ",; \t\r\n";
    while (*(text += strspn(text, separators))) {
        SCOPED_BUFFER(arch);
        struct span word = span_of(text, strcspn(text, separators));
        text += word.size;
        if (isdigit((unsigned char)word.data[0]) || span_strip(&word, "sm_") ||
            span_strip(&word, "sm"))
            buffer_append_text(&arch, "sm_");
        while (word.size > 0)
            buffer_append(&arch, span_cut(&word, '.'));
        list->failed |= arch.failed;
        if (!wire_list_has(buffer_span(list), buffer_span(&arch)))
            wire_list_add(list, buffer_span(&arch));
    }
}
