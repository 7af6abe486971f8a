#include "daemon/compiler/clients_texts.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/tool_log.h"
#include "daemon/compiler/virtual_files.h"

struct search {
    const char *words;
    struct span found;
};

static struct span find_among(const char *words, struct span word) {
    for (struct span rest = span_text(words); rest.size > 0;) {
        struct span choice = span_cut(&rest, '|');
        if (span_equal(choice, word))
            return choice;
    }
    return span_text("");
}

static void search_text(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    (void)path;
    if (!is_clients || search->found.size > 0 || !contains_any(text, search->words))
        return;
    for (struct word_reader reader = {.rest = text};
         search->found.size == 0 && word_reader_next(&reader);)
        search->found = find_among(search->words, reader.word);
}

void clients_texts_visit_all(const struct job_message *job,
                             void (*visit)(void *, struct span, struct span, bool), void *owner) {
    struct named_text header;
    visit(owner, job->name, job->source, true);
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);)
        visit(owner, header.name, header.text, true);
    files_each_opened(visit, owner);
}

struct span clients_texts_find_word(const struct job_message *job, const char *words) {
    struct search search = {words, span_text("")};
    clients_texts_visit_all(job, search_text, &search);
    return search.found;
}

struct trial {
    bool (*test)(struct span);
    bool holds;
};

static void test_text(void *owner, struct span path, struct span text, bool is_clients) {
    struct trial *trial = owner;
    (void)path;
    trial->holds = trial->holds || (is_clients && trial->test(text));
}

bool clients_texts_any(const struct job_message *job, bool (*test)(struct span text)) {
    struct trial trial = {test, false};
    clients_texts_visit_all(job, test_text, &trial);
    return trial.holds;
}

struct span clients_texts_in_full(struct span path, struct span text, bool is_clients) {
    return is_clients || text.size > 0 ? text : files_look_at(path.data).contents;
}
