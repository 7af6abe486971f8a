#include "daemon/request/options.h"

#include "daemon/base/alloc.h"
#include "daemon/request/option_rules.h"
#include "proto/cuda/diagnostics.h"
#include "util/path.h"
#include "util/text.h"

void option_add(struct buffer *list, const char *spelling, struct span value) {
    SCOPED_BUFFER(option);
    buffer_append_text(&option, spelling);
    buffer_append(&option, value);
    wire_list_add(list, must_span(&option));
}

void option_add_folder(struct buffer *list, struct span folder) {
    SCOPED_BUFFER(plain);
    path_append_plain(&plain, folder);
    /* NVRTC would take these off the folder's name. */
    bool needs_dot = plain.size > 0 && strchr("=" BLANKS, plain.data[0]);
    option_add(list, needs_dot ? "-I./" : "-I", must_span(&plain));
}

void option_add_dialect(struct buffer *list, struct span dialect) {
    option_add(list, span_strip(&dialect, "gnu++") ? "--std=c++" : "--std=", dialect);
}

void option_note(struct buffer *notes, const char *deed, struct span option, struct span reason) {
    buffer_printf(notes, NOTE_PREFIX "%s ", deed);
    text_append_line(notes, option);
    buffer_append_text(notes, ": ");
    text_append_line(notes, reason);
    buffer_append_text(notes, "\n");
}

bool option_refuse(struct span option, const char *reason, struct buffer *problem) {
    buffer_append_text(problem, "remove the option ");
    text_append_line(problem, option);
    buffer_printf(problem, ": %s", reason);
    return false;
}

static bool is_spelled(const struct option_rule *rule, const char *text) {
    return rule->text && strcmp(rule->text, text) == 0;
}

/* A worker turns the option into two of -I, and lays the headers over one folder alone. */
static bool check_bundled_headers(struct span option, bool *was_seen, struct buffer *problem) {
    struct span folder = span_trim(option, BLANKS);
    if (*was_seen)
        return option_refuse(option, "one folder of bundled headers is enough", problem);
    *was_seen = true;
    return (span_strip(&folder, BUNDLED_HEADERS_OPTION) && folder.size > 0 &&
            !strchr("=" BLANKS, folder.data[0])) ||
           option_refuse(option, "it must read " BUNDLED_HEADERS_OPTION "FOLDER", problem);
}

bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem) {
    bool has_bundled_headers = false;
    for (struct span option, value; wire_list_next(&options, &option);) {
        const struct option_rule *rule = option_rule_for(span_trim(option, BLANKS), &value);
        facts->embeds_workdir |= span_contains(option, "-gen-opt-lto");
        if (!rule)
            continue;
        if (rule->action == ACTION_REFUSE)
            return option_refuse(option, rule->text, problem);
        if (is_spelled(rule, BUNDLED_HEADERS_OPTION) &&
            !check_bundled_headers(option, &has_bundled_headers, problem))
            return false;
        value = span_trim(value, "=" BLANKS);
        if (value.size == 0 && (rule->shape == SHAPE_VALUE || rule->shape == SHAPE_JOINED))
            wire_list_next(&options, &value);

        if (rule->action == ACTION_ARCH)
            facts->arch = value;
        else if (rule->action == ACTION_PATH || rule->action == ACTION_FOLDER)
            wire_list_add(&facts->directories,
                          is_spelled(rule, "--pre-include=") ? path_directory(value) : value);
        facts->embeds_mtimes |= is_spelled(rule, "-G") || is_spelled(rule, "-lineinfo");
        facts->embeds_workdir |=
            facts->embeds_mtimes || rule->action == ACTION_LTO || rule->action == ACTION_TILE;
    }
    return true;
}

void option_facts_free(struct option_facts *facts) {
    buffer_free(&facts->directories);
}
