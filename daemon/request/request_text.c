#include "daemon/request/request_text.h"

#include <limits.h>

#include "daemon/base/lexer.h"
#include "proto/cuda/source_text.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/text.h"

void request_text_free(struct request_text *storage) {
    buffer_free(&storage->source);
    buffer_free(&storage->name);
    buffer_free(&storage->headers);
    buffer_free(&storage->name_expressions);
    buffer_free(&storage->options);
}

static void append_word(struct buffer *out, struct span word, struct span any_names) {
    size_t index = 0;
    wire_for_each (any_name, any_names) {
        if (span_equal(word, any_name)) {
            buffer_printf(out, ANY_NAME_FORMAT, index);
            return;
        }
        index++;
    }
    buffer_append(out, word);
}

/* The size of the longest any-name that `text` starts with, or 0. */
static size_t any_name_at(struct span text, struct span any_names) {
    size_t longest = 0;
    wire_for_each (any_name, any_names) {
        if (any_name.size > longest && span_starts_with(text, any_name))
            longest = any_name.size;
    }
    return longest;
}

/* A label is text that means nothing to the compiler, such as a comment, so an any-name is replaced
 * even inside a word. We make one pass, as a second could find any-names in the fixed names. */
static void append_renamed_label(struct buffer *out, struct span label, struct span any_names) {
    bool is_initial[UCHAR_MAX + 1] = {0};
    wire_for_each (any_name, any_names)
        is_initial[(unsigned char)any_name.data[0]] = true;
    for (size_t at = 0; at < label.size;) {
        size_t size = is_initial[(unsigned char)label.data[at]]
                          ? any_name_at(span_skip(label, at), any_names)
                          : 0;
        if (size == 0) {
            at++;
            continue;
        }
        buffer_append(out, span_of(label.data, at));
        append_word(out, span_of(label.data + at, size), any_names);
        label = span_skip(label, at + size);
        at = 0;
    }
    buffer_append(out, label);
}

/* Strings and the names of included files are left alone, since the result depends on them. */
static void append_renamed_code(struct buffer *out, struct span code, struct span any_names) {
    bool is_in_include = false;
    for (struct token token; (token = lexer_next(&code)).kind != TOKEN_END;) {
        if (span_is(token.text, "include") || span_is(token.text, "__has_include"))
            is_in_include = true;
        else if (span_is(token.text, "\n"))
            is_in_include = false;
        if (token.kind == TOKEN_WORD && !is_in_include)
            append_word(out, token.text, any_names);
        else if (token.kind == TOKEN_COMMENT)
            append_renamed_label(out, token.text, any_names);
        else
            buffer_append(out, token.text);
    }
}

static bool prepare_code(const struct compile_message *message, struct span *code,
                         struct buffer *storage, struct span name, struct buffer *problem) {
    if (message->flags & COMPILE_RAW ? !source_text_is_whole(*code, name, problem)
                                     : !source_text_clean(code, storage, name, problem))
        return false;
    if (message->any_names.size == 0)
        return true;
    if (span_contains(*code, ANY_NAME_PREFIX)) {
        buffer_append_text(problem, "names that start with " ANY_NAME_PREFIX " are kcache's own");
        return false;
    }
    struct buffer renamed = {0};
    append_renamed_code(&renamed, *code, message->any_names);
    buffer_free(storage);
    *storage = renamed;
    *code = must_span(storage);
    return true;
}

static bool prepare_headers(struct compile_message *message, struct buffer *storage,
                            struct buffer *problem) {
    struct span rest = message->headers;
    for (struct named_text header; wire_list_next_message(&rest, &named_text_schema, &header);) {
        SCOPED_BUFFER(text);
        if (!source_text_is_whole(header.name, span_text("a header's name"), problem) ||
            !prepare_code(message, &header.text, &text, header.name, problem))
            return false;
        wire_list_add_message(storage, &named_text_schema, &header);
    }
    if (rest.size > 0)
        buffer_append_text(problem, "an in-memory header is malformed");
    message->headers = must_span(storage);
    return rest.size == 0;
}

static bool have_no_nul(struct span list, const char *what, struct buffer *problem) {
    wire_for_each (item, list) {
        if (!source_text_is_whole(item, span_text(what), problem))
            return false;
    }
    return true;
}

bool request_text_check_lists(const struct compile_message *message, struct buffer *problem) {
    return have_no_nul(message->options, "an option", problem) &&
           have_no_nul(message->name_expressions, "a kernel name", problem);
}

/* Among the options, only -D and -U contain code, so any-names are replaced in no others. */
static void rename_in_list(struct span *list, bool is_options, struct span any_names,
                           struct buffer *storage) {
    wire_for_each (item, *list) {
        SCOPED_BUFFER(renamed);
        bool is_macro =
            span_starts_with(item, span_text("-D")) || span_starts_with(item, span_text("-U"));
        if (any_names.size > 0 && (!is_options || is_macro)) {
            buffer_append(&renamed, span_of(item.data, is_options ? 2 : 0));
            item = span_skip(item, renamed.size);
            append_renamed_code(&renamed, item, any_names);
            item = must_span(&renamed);
        }
        wire_list_add(storage, item);
    }
    *list = must_span(storage);
}

/* The program's folder decides which headers are found, so only its file name may change. */
static void rename_program(struct compile_message *message, struct buffer *storage) {
    size_t folder = message->name.size - path_file_name(message->name).size;
    buffer_append(storage, span_of(message->name.data, folder));
    append_renamed_label(storage, span_skip(message->name, folder), message->any_names);
    message->name = must_span(storage);
}

bool request_text_prepare(struct compile_message *message, struct request_text *storage,
                          struct buffer *problem) {
    wire_for_each (any_name, message->any_names) {
        if (!is_identifier(any_name)) {
            buffer_append_text(problem, "an any-name must be one identifier, which \"");
            text_append_line(problem, any_name);
            buffer_append_text(problem, "\" is not");
            return false;
        }
    }
    if (!source_text_is_whole(message->name, span_text("the program name"), problem) ||
        !prepare_code(message, &message->source, &storage->source, message->name, problem) ||
        !prepare_headers(message, &storage->headers, problem))
        return false;
    rename_in_list(&message->options, true, message->any_names, &storage->options);
    rename_in_list(&message->name_expressions, false, message->any_names,
                   &storage->name_expressions);
    if (message->any_names.size > 0)
        rename_program(message, &storage->name);
    return true;
}
