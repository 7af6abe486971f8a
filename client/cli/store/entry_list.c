#include "client/cli/store/entry_list.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "client/cli/shared/format.h"
#include "client/cli/shared/table.h"
#include "proto/manage.h"
#include "util/io.h"
#include "util/text.h"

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

static void add_with_rest(struct table *table, struct span first, uint64_t count) {
    SCOPED_BUFFER(cell);
    buffer_append(&cell, count > 0 ? first : span_text("-"));
    if (count > 1)
        buffer_printf(&cell, " +%" PRIu64, count - 1);
    table_add(table, buffer_span(&cell));
}

static void add_row(struct table *table, struct entry_record entry, bool shows_users) {
    SCOPED_BUFFER(id);
    char hits[24];
    uint32_t user = 0;
    uint64_t now_us = clock_us(CLOCK_REALTIME), holders = entry.users.size / sizeof user;
    text_append_hex(&id, entry.id);
    snprintf(hits, sizeof hits, "%" PRIu64, entry.hits);
    table_add(table, buffer_span(&id));
    table_add_text(table, size_phrase((double)entry.size).text);
    table_add_text(table, hits);
    table_add_text(table, duration_phrase(saved_seconds(&entry)).text);
    table_add_text(
        table,
        duration_phrase(now_us > entry.used_us ? (double)(now_us - entry.used_us) / 1e6 : 0).text);
    table_add_text(table, entry.is_pinned ? "pin" : "-");
    if (shows_users)
        add_with_rest(table,
                      span_text(next_user(&entry.users, &user) ? user_phrase(user).text : ""),
                      holders);
    table_add(table, entry.arch.size ? entry.arch : span_text("-"));
    if (entry.is_error)
        table_add_text(table, "(compile error)");
    else
        add_with_rest(table, entry.kernel, entry.kernel_count);
    table_add(table, entry.name);
}

void print_entry_table(struct span entries) {
    static const char *const titles[] = {"ID",  "SIZE", "HITS", "SAVED",  "UNUSED",
                                         "PIN", "USER", "ARCH", "KERNEL", "NAME"};
    struct table table = {0};
    bool shows_users = has_other_users(entries);
    if (entries.size == 0)
        return;
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        if (shows_users || strcmp(titles[i], "USER") != 0)
            table_add_text(&table, titles[i]);
    }
    for (struct entry_record entry; wire_list_next_message(&entries, &entry_record_schema, &entry);)
        add_row(&table, entry, shows_users);
    table_print(&table, shows_users ? "lrrrrlllll" : "lrrrrllll");
}

/* By hand and row by row: a store can have millions. */
void print_entry_json(struct span entries) {
    SCOPED_BUFFER(row);
    const char *opening = "";
    putchar('[');
    for (struct entry_record entry; wire_list_next_message(&entries, &entry_record_schema, &entry);
         opening = ",") {
        const struct {
            const char *name;
            struct span text;
        } texts[] = {{"name", entry.name}, {"arch", entry.arch}, {"kernel", entry.kernel}};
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
