#include "daemon/base/lexer.h"

#include <ctype.h>

bool is_word_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' ||
           (unsigned char)byte >= 0x80;
}

static size_t word_length(struct span text) {
    bool is_number = isdigit((unsigned char)text.data[0]);
    size_t length = 0;
    while (length < text.size &&
           (is_word_byte(text.data[length]) || (is_number && text.data[length] == '\'')))
        length++;
    return length;
}

/* A literal that is not closed ends with its line, as the apostrophe in "#error don't" must. */
static size_t quoted_length(struct span text) {
    size_t length = 1;
    while (length < text.size && text.data[length] != text.data[0] && text.data[length] != '\n')
        length += text.data[length] == '\\' ? 2 : 1;
    return length >= text.size ? text.size : length + (text.data[length] != '\n');
}

/* `text` starts at the quote of R"mark(...)mark". */
static size_t raw_length(struct span text) {
    enum { LONGEST_MARK = 16 };
    char closing[LONGEST_MARK + 3] = ")";
    size_t length = 1;
    for (; length < text.size && length <= LONGEST_MARK && text.data[length] != '('; length++)
        closing[length] = text.data[length];
    closing[length] = '"';
    struct span rest = text;
    span_skip_past(&rest, closing);
    return text.size - rest.size;
}

static struct token take(struct span *rest, enum token_kind kind, size_t length) {
    struct token token = {kind, span_of(rest->data, length)};
    *rest = span_skip(*rest, length);
    return token;
}

struct token lexer_next(struct span *rest) {
    struct span after = *rest;
    if (rest->size == 0)
        return take(rest, TOKEN_END, 0);
    if (span_strip(&after, "//"))
        return take(rest, TOKEN_COMMENT, 2 + span_cut(&after, '\n').size);
    if (span_strip(&after, "/*")) {
        span_skip_past(&after, "*/");
        return take(rest, TOKEN_COMMENT, rest->size - after.size);
    }
    if (span_strip(&after, "\\\n"))
        return take(rest, TOKEN_SPACE, 2);
    if (rest->data[0] == '"' || rest->data[0] == '\'')
        return take(rest, TOKEN_LITERAL, quoted_length(*rest));
    if (span_strip(&after, "R\""))
        return take(rest, TOKEN_LITERAL, 1 + raw_length(span_skip(*rest, 1)));
    if (is_word_byte(rest->data[0]))
        return take(rest, TOKEN_WORD, word_length(*rest));
    return take(rest, isspace((unsigned char)rest->data[0]) ? TOKEN_SPACE : TOKEN_OTHER, 1);
}

bool is_identifier(struct span text) {
    return text.size > 0 && !isdigit((unsigned char)text.data[0]) && word_length(text) == text.size;
}

bool word_reader_next(struct word_reader *reader) {
    reader->before = reader->word;
    for (struct token token; (token = lexer_next(&reader->rest)).kind != TOKEN_END;) {
        if (span_is(token.text, "\\") && span_strip(&reader->rest, "\r\n"))
            continue;
        if (token.kind == TOKEN_WORD && !span_is(reader->before, "define")) {
            reader->word = token.text;
            return true;
        }
        bool ends_line = span_is(token.text, "\n");
        if (token.kind == TOKEN_WORD || ends_line)
            reader->defined = ends_line ? span_text("") : token.text;
        if (ends_line ||
            (token.kind != TOKEN_SPACE && token.kind != TOKEN_COMMENT && !span_is(token.text, "(")))
            reader->before.size = 0;
    }
    return false;
}
