/* kcache list, rm, prune, clear, pin, unpin and verify: each is one request to the daemon. */
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/shared/format.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/store/manage_arguments.h"
#include "client/lib/manage/manage.h"
#include "util/io.h"
#include "util/text.h"

static const struct {
    const char *doing, *done;
} words[] = {[MANAGE_LIST] = {"Listing", "Listed"},
             [MANAGE_REMOVE] = {"Removing", "Removed"},
             [MANAGE_PIN] = {"Pinning", "Pinned"},
             [MANAGE_UNPIN] = {"Unpinning", "Unpinned"},
             [MANAGE_VERIFY] = {"Verifying", "Verified"}};

/* What the daemon has sent in answer to the request. */
struct answer {
    uint64_t action;
    struct progress_bar bar;
    struct buffer entries; /* a wire list of entry_record */
    char *report;          /* JSON */
};

static int take_progress(void *context, const struct progress_message *progress) {
    struct answer *answer = context;
    if (progress->done == 0)
        answer->entries.size = 0;
    buffer_append(&answer->entries, progress->entries);
    const char *last_step = answer->action == MANAGE_VERIFY ? "Checking the file" : "Finishing";
    progress_show(&answer->bar,
                  progress->done == progress->total ? last_step : words[answer->action].doing,
                  progress->done, progress->total);
    return answer->entries.failed ? -ENOMEM : 0;
}

static bool next_user(struct span *users, uint32_t *user) {
    if (users->size < sizeof *user)
        return false;
    memcpy(user, users->data, sizeof *user);
    *user = le32toh(*user);
    *users = span_skip(*users, sizeof *user);
    return true;
}

static double saved_seconds(const struct entry_record *entry) {
    return (double)entry->hits * (double)entry->compile_us / 1e6;
}

static bool has_other_users(struct span entries) {
    uint32_t user;
    for (struct entry_record entry;
         wire_list_next_message(&entries, &entry_record_schema, &entry);) {
        while (next_user(&entry.users, &user)) {
            if (user != geteuid())
                return true;
        }
    }
    return false;
}

/* Adds the first of `count` items, and how many others there are: "blur +2". */
static void add_with_rest(struct buffer *table, struct span first, uint64_t count) {
    SCOPED_BUFFER(cell);
    buffer_append(&cell, count > 0 ? first : span_text("-"));
    if (count > 1)
        buffer_printf(&cell, " +%" PRIu64, count - 1);
    table_add(table, buffer_span(&cell));
}

/* The entry of a caller's job has no kernels, and the daemon gives its kind in their place. */
static bool is_callers(const struct entry_record *entry) {
    return entry->kernel_count == 0 && entry->kernel.size > 0;
}

static void add_row(struct buffer *table, struct entry_record entry, bool shows_users) {
    SCOPED_BUFFER(id);
    uint32_t user = 0;
    uint64_t now_us = clock_us(CLOCK_REALTIME), holders = entry.users.size / sizeof user;
    text_append_hex(&id, entry.id);
    table_add(table, buffer_span(&id));
    table_printf(table, "%s", size_phrase((double)entry.size).text);
    table_printf(table, "%" PRIu64, entry.hits);
    table_printf(table, "%s", duration_phrase(saved_seconds(&entry)).text);
    uint64_t unused_us = now_us > entry.used_us ? now_us - entry.used_us : 0;
    table_printf(table, "%s", duration_phrase((double)unused_us / 1e6).text);
    table_printf(table, "%s", entry.is_pinned ? "pin" : "-");
    if (shows_users)
        add_with_rest(table,
                      span_text(next_user(&entry.users, &user) ? user_phrase(user).text : ""),
                      holders);
    table_add(table, entry.arch.size ? entry.arch : span_text("-"));
    if (entry.is_error)
        table_printf(table, "%s", "(compile error)");
    else if (is_callers(&entry))
        table_printf(table, "(%s)", entry.kernel.data);
    else
        add_with_rest(table, entry.kernel, entry.kernel_count);
    table_add(table, entry.name);
}

static void print_entry_table(struct span entries) {
    static const char *const titles[] = {"ID",  "SIZE", "HITS", "SAVED",  "UNUSED",
                                         "PIN", "USER", "ARCH", "KERNEL", "NAME"};
    SCOPED_BUFFER(table);
    bool shows_users = has_other_users(entries);
    if (entries.size == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        if (shows_users || strcmp(titles[i], "USER") != 0)
            table_printf(&table, "%s", titles[i]);
    }
    for (struct entry_record entry; wire_list_next_message(&entries, &entry_record_schema, &entry);)
        add_row(&table, entry, shows_users);
    table_print(&table, shows_users ? "lrrrrlllll" : "lrrrrllll");
}

/* Prints an array row by row, without cJSON, because a store can have millions of entries. */
static void print_entry_json(struct span entries) {
    SCOPED_BUFFER(row);
    const char *opening = "";
    putchar('[');
    for (struct entry_record entry; wire_list_next_message(&entries, &entry_record_schema, &entry);
         opening = ",") {
        const struct {
            const char *name;
            struct span text;
        } texts[] = {{"name", entry.name},
                     {"arch", entry.arch},
                     {"kernel", is_callers(&entry) ? span_text("") : entry.kernel},
                     {"kind", is_callers(&entry) ? entry.kernel : span_text("module")}};
        row.size = 0;
        buffer_printf(&row, "%s{\"id\":\"", opening);
        text_append_hex(&row, entry.id);
        buffer_append_text(&row, "\"");
        for (size_t i = 0; i < COUNT_OF(texts); i++) {
            buffer_printf(&row, ",\"%s\":", texts[i].name);
            text_append_json(&row, texts[i].text);
        }
        buffer_printf(&row,
                      ",\"kernel_count\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"hits\":%" PRIu64
                      ",\"compile_seconds\":%.6f,\"saved_seconds\":%.6f,\"created\":%.6f,\"used\":%"
                      ".6f,\"pinned\":%s,\"error\":%s,\"users\":[",
                      entry.kernel_count, entry.size, entry.hits, (double)entry.compile_us / 1e6,
                      saved_seconds(&entry), (double)entry.created_us / 1e6,
                      (double)entry.used_us / 1e6, entry.is_pinned ? "true" : "false",
                      entry.is_error ? "true" : "false");
        for (uint32_t user; next_user(&entry.users, &user);)
            buffer_printf(&row, "%" PRIu32 "%s", user, entry.users.size >= sizeof user ? "," : "");
        printf("%s]}", buffer_text(&row));
    }
    putchar(']');
}

static void print_summary(const struct manage_arguments *arguments, const cJSON *report) {
    uint64_t action = arguments->message.action;
    const char *problem = text_at(report, "file_problem", NULL);
    const char *verb = arguments->is_dry_run ? "Would remove" : words[action].done;
    print_text(stdout, "%s %s (%s) in %s.\n", verb, count_at(report, "entries", "entry", "entries"),
               size_at(report, "bytes"), text_at(report, "cache_dir", "?"));
    if (number_at(report, "spared") > 0)
        printf("Kept %s; to remove them, use kcache rm or clear --pinned.\n",
               count_at(report, "spared", "pinned entry", "pinned entries"));
    if (action != MANAGE_VERIFY)
        return;
    if (number_at(report, "damaged") > 0)
        printf("Dropped %s, which will be compiled again. If this recurs, check the disk.\n",
               count_at(report, "damaged", "damaged entry", "damaged entries"));
    if (problem)
        print_text(
            stdout,
            "The database file was ruined (%s). It is set aside, and a new store is in use.\n",
            problem);
    else if (number_at(report, "damaged") == 0)
        puts("Nothing is damaged.");
}

static int print_result(const struct manage_arguments *arguments, const struct answer *answer) {
    SCOPED_JSON(report) = cJSON_Parse(answer->report);
    uint64_t action = arguments->message.action;
    bool is_damaged = number_at(report, "damaged") > 0 || text_at(report, "file_problem", NULL);
    /* A --name that matches nothing is an error only for rm and pin. */
    bool has_no_match =
        action != MANAGE_LIST && action != MANAGE_UNPIN && arguments->message.name.size > 0 &&
        !(arguments->message.flags & MANAGE_SPARE_PINNED) && number_at(report, "entries") == 0;
    if (has_no_match)
        return report_failure(KCACHE_ERROR_NOT_FOUND, arguments->as_json,
                              "you have no entry with a name like \"%s\"; see kcache list",
                              arguments->message.name.data);
    if (arguments->as_json) {
        printf("%.*s,\"list\":", (int)strlen(answer->report) - 1, answer->report);
        print_entry_json(buffer_span(&answer->entries));
        puts("}");
    } else {
        print_entry_table(buffer_span(&answer->entries));
        if (action != MANAGE_LIST)
            print_summary(arguments, report);
        else if (answer->entries.size == 0)
            print_text(stderr, "No entries in %s%s.\n", text_at(report, "cache_dir", "?"),
                       arguments->message.name.size > 0 ? " have such a name" : "");
    }
    return is_damaged ? EXIT_FAILED : EXIT_DONE;
}

int command_manage(char **argv) {
    CLEANUP(manage_arguments_free) struct manage_arguments arguments;
    int status = manage_arguments_read(&arguments, argv);
    if (status != KEEP_GOING)
        return status;
    SCOPED_CLIENT(client);
    struct manage_message message = arguments.message;
    message.action = arguments.is_dry_run ? MANAGE_LIST : message.action;
    struct answer answer = {.action = message.action};
    bool has_failed = kcache_connect(NULL, &client) ||
                      manage_entries(client, &message, take_progress, &answer, &answer.report);
    progress_erase(&answer.bar);
    status = has_failed ? report_error(kcache_last_error(), arguments.as_json)
                        : print_result(&arguments, &answer);
    buffer_free(&answer.entries);
    free(answer.report);
    return status;
}
