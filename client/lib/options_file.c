#include "client/lib/options_file.h"

#include <errno.h>

#include "proto/cuda/source_text.h"
#include "proto/limits.h"
#include "proto/words.h"
#include "proto/worker.h"
#include "util/io.h"

struct expansion {
    struct buffer *list;
    size_t files_read;
    bool expects_paths; /* the last word was the option, without its value */
};

/* If the word is that option, leaves its value, which may be empty. */
static bool strip_option(struct span *word) {
    struct span rest = span_trim(*word, BLANKS);
    if (!span_strip(&rest, "--options-file") && !span_strip(&rest, "-optf"))
        return false;
    if (rest.size > 0 && !strchr("=" BLANKS, rest.data[0]))
        return false;
    *word = span_trim(rest, "=" BLANKS);
    return true;
}

static kcache_error *read_words(struct span path, struct buffer *words) {
    SCOPED_BUFFER(name);
    SCOPED_BUFFER(contents);
    SCOPED_BUFFER(storage);
    SCOPED_BUFFER(problem);
    buffer_append(&name, path);
    buffer_text(&name);
    int result =
        name.failed ? -ENOMEM : file_read(buffer_text(&name), LIMIT_OPTIONS_FILE_BYTES, &contents);
    if (result == -ENOMEM)
        return error_no_memory();
    if (result == -EFBIG)
        return error_new(KCACHE_ERROR_LIMIT, "the options file %s passes the limit of %d MiB",
                         buffer_text(&name), LIMIT_OPTIONS_FILE_BYTES >> 20);
    if (result < 0)
        return error_new(KCACHE_ERROR_FILE, "cannot read the options file %s: %s",
                         buffer_text(&name), strerror(-result));
    struct span text = buffer_span(&contents);
    if (!source_text_clean(&text, &storage, buffer_span(&name), &problem))
        return storage.failed ? error_no_memory()
                              : error_new(KCACHE_ERROR_INVALID, "%s", buffer_text(&problem));
    bool is_closed = words_split(text, BLANKS, "\"", words);
    if (storage.failed || words->failed)
        return error_no_memory();
    return is_closed ? NULL
                     : error_new(KCACHE_ERROR_INVALID,
                                 "the options file %s has a quote that is not closed",
                                 buffer_text(&name));
}

// NOLINTNEXTLINE(misc-no-recursion): LIMIT_OPTIONS_FILES bounds the depth
static kcache_error *expand_word(struct expansion *expansion, struct span word) {
    kcache_error *error = NULL;
    if (!expansion->expects_paths && !strip_option(&word)) {
        wire_list_add(expansion->list, word);
        return NULL;
    }
    expansion->expects_paths = word.size == 0;
    while (!error && word.size > 0) {
        SCOPED_BUFFER(words);
        if (++expansion->files_read > LIMIT_OPTIONS_FILES)
            return error_new(KCACHE_ERROR_LIMIT,
                             "the request passes the limit of %d options files; see whether one "
                             "names itself",
                             LIMIT_OPTIONS_FILES);
        error = read_words(span_trim(span_cut(&word, ','), "\"'"), &words);
        wire_for_each (inner, buffer_span(&words))
            error = error ? error : expand_word(expansion, inner);
    }
    return error;
}

kcache_error *options_expand(const char *const *options, size_t count, struct buffer *list) {
    struct expansion expansion = {.list = list};
    kcache_error *error = NULL;
    for (size_t i = 0; !error && i < count; i++)
        error = expand_word(&expansion, span_text(options[i]));
    if (!error && expansion.expects_paths)
        return error_new(KCACHE_ERROR_INVALID, "the option --options-file lacks its file");
    return error;
}
