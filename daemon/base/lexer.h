/* Splits C++ into tokens, just well enough to tell code from comments and strings. */
#pragma once

#include "util/span.h"

enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_LITERAL, TOKEN_COMMENT, TOKEN_SPACE, TOKEN_OTHER };

struct token {
    enum token_kind kind;
    struct span text;
};

/* Takes the next token off `rest`. Together the tokens are the whole text. A newline is a token of
 * its own, unless a backslash stands before it. */
struct token lexer_next(struct span *rest);

bool is_word_byte(char byte);
bool is_identifier(struct span text);

/* Goes through a text's words, and knows which macro's definition each is part of. */
struct word_reader {
    struct span rest;    /* set this to start, and leave the others zero */
    struct span word;    /* never the name that a #define gives */
    struct span before;  /* the word before it, if only blanks or a parenthesis stand between */
    struct span defined; /* the macro in whose definition it stands, or empty */
};

/* Advances to the next word. Returns false at the end of the text. */
bool word_reader_next(struct word_reader *reader);
