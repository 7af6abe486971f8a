#include "daemon/compiler/pch_hazards.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/virtual_files.h"

/* The pragma may come from a macro, so any line counts that has both words, in either case. */
static bool may_set_packing(struct span text) {
    for (struct span rest = text; span_skip_past(&rest, "pack");) {
        const char *word = rest.data - strlen("pack"), *start = word;
        if ((word > text.data && is_word_byte(word[-1])) ||
            (rest.size > 0 && is_word_byte(rest.data[0])))
            continue;
        /* A line that ends in a backslash goes on. */
        while (start > text.data &&
               (start[-1] != '\n' || (start - text.data > 2 && memchr(start - 3, '\\', 2))))
            start--;
        struct span before = span_of(start, (size_t)(word - start));
        if (span_contains(before, "ragma") || span_contains(before, "RAGMA"))
            return true;
    }
    return false;
}

static void note_packing(void *owner, struct span path, struct span contents, bool is_clients) {
    (void)path;
    (void)is_clients;
    *(bool *)owner |= may_set_packing(contents);
}

/* NVRTC 13.5 acts on #pragma pack only at the next declaration, and writes the PCH before that. A
 * header that ends with pack(pop) then leaves every later struct packed. */
bool pch_has_hazard(const struct job_message *job, int major, int minor) {
    if (major < 13 || (major == 13 && minor < 5))
        return false;
    bool sets_packing = may_set_packing(job->source) || may_set_packing(job->options) ||
                        may_set_packing(job->headers);
    files_each_opened(note_packing, &sets_packing);
    return sets_packing;
}
