/* Splits C++ into pieces, just well enough to tell code from comments and strings. */
#pragma once

#include "proto/span.h"

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_LITERAL, TOKEN_COMMENT, TOKEN_SPACE, TOKEN_OTHER };

struct token {
    enum token_kind kind;
    struct span text;
};

/* Takes the next piece off `rest`. Together the pieces are the whole text. A newline is a piece of
 * its own, unless a backslash stands before it. */
struct token lexer_next(struct span *rest);

bool is_word_byte(char byte);
bool is_identifier(struct span text);
