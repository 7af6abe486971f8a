/* The server's errors, each with its cure. */
#include "daemon/remote/redis.h"

static void explain(struct reply error, struct span quote, struct buffer *sentence) {
    enum { LONGEST_QUOTE = 120 };
    static const struct {
        const char *mark, *cure;
    } cures[] = {
        {"OOM ", "raise its maxmemory, or set maxmemory-policy to volatile-lru"},
        {"READONLY ", "name the primary, or give kcached --remote-read-only"},
        {"NOAUTH ", "give kcached --remote-credentials"},
        {"WRONGPASS ", "correct the file of --remote-credentials, and restart kcached"},
        {"ERR AUTH ", "leave out --remote-credentials"},
        {"unknown command",
         "enable the commands that docs/remote.md lists, and AUTH for a password"},
        {"NOPERM ", "grant its user what docs/remote.md lists, or give kcached --remote-read-only"},
        {"MOVED ", "kcached follows no cluster's redirections, so name a proxy or a single server"},
        {"LOADING ", "wait until it has started"},
        {"ERR DB ", "correct the database's number in --remote"},
    };
    const char *cure = "see the server's log";
    for (size_t i = 0; i < COUNT_OF(cures); i++)
        cure = span_contains(error.text, cures[i].mark) ? cures[i].cure : cure;
    quote.size = quote.size < LONGEST_QUOTE ? quote.size : LONGEST_QUOTE;
    buffer_printf(sentence, "says \"%.*s\"; %s", SPAN_FORMAT(quote), cure);
}

void reply_explain(struct reply error, struct buffer *sentence) {
    struct span rest = error.text;
    explain(error, span_cut(&rest, ';'), sentence);
}

void reply_explain_discreetly(struct reply error, struct buffer *sentence) {
    struct span rest = error.text;
    explain(error, span_cut(&rest, ' '), sentence);
}
