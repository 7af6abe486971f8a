#include "daemon/compiler/files/job_texts.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/job/text_set.h"

bool job_texts_next(const struct job_message *job, struct job_text *text) {
    struct named_text next = {job->name, job->source};
    if (!text->has_started)
        text->headers_left = job->headers;
    else if (!wire_list_next_message(&text->headers_left, &named_text_schema, &next))
        return virtual_files_next_opened(text);
    text->path = next.name;
    text->contents = next.text;
    text->is_from_client = text->has_started = true;
    return true;
}

bool job_texts_next_of_client(const struct job_message *job, struct job_text *text) {
    while (job_texts_next(job, text)) {
        if (text->is_from_client)
            return true;
    }
    return false;
}

bool job_texts_any(const struct job_message *job, bool (*test)(struct span contents)) {
    for (struct job_text text = {0}; job_texts_next_of_client(job, &text);) {
        if (test(text.contents))
            return true;
    }
    return false;
}

struct span job_texts_find_word(const struct job_message *job, const char *choices) {
    for (struct job_text text = {0}; job_texts_next_of_client(job, &text);) {
        if (!contains_any(text.contents, choices))
            continue;
        for (struct word_reader reader = {.rest = text.contents}; word_reader_next(&reader);) {
            if (equals_any(reader.word, choices))
                return reader.word;
        }
    }
    return span_text("");
}

struct span job_texts_contents(const struct job_text *text) {
    bool is_at_hand = text->is_from_client || text->contents.size > 0;
    return is_at_hand ? text->contents : virtual_files_read(text->path.data).contents;
}
