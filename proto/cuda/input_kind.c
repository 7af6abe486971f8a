#include "proto/cuda/input_kind.h"

#include <elf.h>

static bool is_ptx(struct span text) {
    span_strip(&text, "\xef\xbb\xbf");
    for (;;) {
        while (text.size > 0 && text.data[0] != '\0' && strchr(" \t\r\n", text.data[0]))
            text = span_skip(text, 1);
        if (span_strip(&text, "//")) {
            while (text.size > 0 && text.data[0] != '\n' && text.data[0] != '\r')
                text = span_skip(text, 1);
        } else if (span_strip(&text, "/*")) {
            span_skip_past(&text, "*/");
        } else {
            return span_strip(&text, ".version");
        }
    }
}

enum input_kind input_kind_of(struct span bytes) {
    const size_t machine = offsetof(Elf64_Ehdr, e_machine);
    if (span_starts_with(bytes, span_text(ELFMAG)))
        return bytes.size <= machine || (unsigned char)bytes.data[machine] == EM_CUDA
                   ? INPUT_CUBIN
                   : INPUT_OBJECT;
    if (span_strip(&bytes, "!<arch>\n") || span_strip(&bytes, "!<thin>\n"))
        return INPUT_ARCHIVE;
    if (span_strip(&bytes, "\xed\x43\x4e\x7f"))
        return INPUT_LTOIR;
    if (span_strip(&bytes, "\x50\xed\x55\xba"))
        return INPUT_FATBIN;
    return is_ptx(bytes) ? INPUT_PTX : INPUT_SOURCE;
}
