#include "proto/cuda/source_text.h"

#include "util/text.h"

enum encoding { BYTES, UTF16_LITTLE, UTF16_BIG, UTF32 };

static enum encoding guess_encoding(struct span text) {
    enum { SAMPLE_BYTES = 64 };
    if (span_starts_with(text, span_of("\xff\xfe\0\0", 4)) ||
        span_starts_with(text, span_of("\0\0\xfe\xff", 4)))
        return UTF32;
    if (span_starts_with(text, span_text("\xff\xfe")))
        return UTF16_LITTLE;
    if (span_starts_with(text, span_text("\xfe\xff")))
        return UTF16_BIG;
    /* There is no mark. Source is mostly ASCII, which in UTF-16 has a NUL in every other byte. */
    size_t nuls[2] = {0}, size = text.size < SAMPLE_BYTES ? text.size : SAMPLE_BYTES;
    for (size_t i = 0; i < size; i++)
        nuls[i % 2] += text.data[i] == '\0';
    if (size < 4 || (nuls[0] > 0 && nuls[1] > 0) || (nuls[0] + nuls[1]) * 4 <= size)
        return BYTES;
    return nuls[1] > 0 ? UTF16_LITTLE : UTF16_BIG;
}

static void append_utf8(struct buffer *out, uint32_t code_point) {
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned char bytes[4];
    size_t extra = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = extra; i > 0; i--, code_point >>= 6)
        bytes[i] = 0x80 | (code_point & 0x3f);
    bytes[0] = (unsigned char)(leads[extra] | code_point);
    buffer_append(out, span_of(bytes, extra + 1));
}

/* iconv would load a module from disk, which a sandboxed worker cannot do. */
static void decode_utf16(struct span text, bool is_big, struct buffer *out) {
    const unsigned char *bytes = (const unsigned char *)text.data;
    uint32_t lead = 0;
    for (size_t i = 0; i + 1 < text.size; i += 2) {
        uint32_t unit = (uint32_t)bytes[i + !is_big] << 8 | bytes[i + is_big];
        bool is_lead = (unit & 0xfc00) == 0xd800, is_trail = (unit & 0xfc00) == 0xdc00;
        if (is_trail)
            append_utf8(out, lead ? 0x10000 + ((lead & 0x3ff) << 10) + (unit & 0x3ff) : 0xfffd);
        else if (!is_lead)
            append_utf8(out, unit);
        lead = is_lead ? unit : 0;
    }
}

static void append_with_line_feeds(struct buffer *out, struct span text) {
    while (text.size > 0) {
        size_t size = text.size;
        struct span line = span_cut(&text, '\r');
        buffer_append(out, line);
        /* Copying a CRLF file in text mode leaves two carriage returns before each line feed. */
        bool has_line_feed =
            span_starts_with(text, span_text("\n")) || span_starts_with(text, span_text("\r\n"));
        if (line.size < size && !has_line_feed)
            buffer_append_text(out, "\n");
    }
}

bool source_text_is_whole(struct span text, struct span name, struct buffer *problem) {
    const char *nul = memchr(text.data, '\0', text.size);
    if (!nul)
        return true;
    size_t line = 1;
    for (const char *at = text.data; at < nul; at++)
        line += *at == '\n';
    text_append_line(problem, name);
    buffer_printf(problem,
                  " has a NUL byte on line %zu, and NVRTC would drop all that follows; remove it, "
                  "or save the file as UTF-8",
                  line);
    return false;
}

bool source_text_clean(struct span *text, struct buffer *storage, struct span name,
                       struct buffer *problem) {
    static const char mark[] = "\xef\xbb\xbf";
    enum encoding encoding = guess_encoding(*text);
    if (encoding == UTF32) {
        text_append_line(problem, name);
        buffer_append_text(problem, " is in UTF-32; save it as UTF-8");
        return false;
    }
    if (encoding != BYTES) {
        decode_utf16(*text, encoding == UTF16_BIG, storage);
        *text = buffer_span(storage);
    }
    while (span_strip(text, mark)) {
    }
    /* Drop the NUL that sizeof counts, which strchr finds too, and the Ctrl-Z of DOS editors. */
    while (text->size > 0 && strchr("\x1a", text->data[text->size - 1]))
        text->size--;
    if (memchr(text->data, '\r', text->size)) {
        struct buffer unix_text = {0};
        append_with_line_feeds(&unix_text, *text);
        unix_text.failed |= storage->failed;
        buffer_free(storage);
        *storage = unix_text;
        *text = buffer_span(storage);
    }
    if (storage->failed)
        buffer_append_text(problem, "there is no memory to decode the text");
    return !storage->failed && source_text_is_whole(*text, name, problem);
}
