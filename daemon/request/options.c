#include "daemon/request/options.h"

#include "daemon/request/option_rules.h"
#include "proto/cuda/diagnostics.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/text.h"

void option_add(struct buffer *list, const char *spelling, struct span value) {
    SCOPED_BUFFER(option);
    buffer_append_text(&option, spelling);
    buffer_append(&option, value);
    wire_list_add(list, must_span(&option));
}

bool option_refuse(struct span option, const char *reason, struct buffer *problem) {
    buffer_append_text(problem, "remove the option ");
    text_append_line(problem, option);
    buffer_printf(problem, ": %s", reason);
    return false;
}

static bool is_spelled(const struct option_rule *rule, const char *text) {
    return rule && rule->text && strcmp(rule->text, text) == 0;
}

static bool names_path(const struct option_rule *rule) {
    return rule && (rule->action == ACTION_PATH || rule->action == ACTION_FOLDER);
}

/* A worker replaces this option with two -I options, and supports only one such folder. */
static bool check_bundled_headers(struct span option, bool *was_seen, struct buffer *problem) {
    struct span folder = span_trim(option, BLANKS);
    if (*was_seen)
        return option_refuse(option, "one folder of bundled headers is enough", problem);
    *was_seen = true;
    return (span_strip(&folder, BUNDLED_HEADERS_OPTION) && folder.size > 0 &&
            !strchr("=" BLANKS, folder.data[0])) ||
           option_refuse(option, "it must read " BUNDLED_HEADERS_OPTION "FOLDER", problem);
}

/* Debug information, LTO-IR and Tile IR have names that count lines and types, including those of
 * the program that made the PCH. With brief diagnostics, a worker cannot join the PCH's log to the
 * compile's. Matching parts of words also catches unknown options, and those for inner tools. */
static bool mentions_feature_against_pch(struct span text) {
    return span_contains(text, "device-debug") || span_contains(text, "lto") ||
           span_contains(text, "dlink-time") || span_contains(text, "brief") ||
           span_contains(text, "pch");
}

/* Returns the word's rule, as option_rule_for does, and notes whether the word forbids a PCH. */
static const struct option_rule *scan_word(struct span word, struct span *rest,
                                           struct option_facts *facts) {
    word = span_trim(word, BLANKS);
    const struct option_rule *rule = option_rule_for(word, rest);
    /* A path or a macro may contain any word. */
    if (!span_starts_with(word, span_text("-")) || strchr("ID", word.data[1]) || names_path(rule))
        return rule;
    facts->has_option_against_pch |= mentions_feature_against_pch(word) || is_spelled(rule, "-G") ||
                                     (rule && rule->action == ACTION_TILE);
    return rule;
}

bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem) {
    bool has_bundled_headers = false;
    for (struct span option, value; wire_list_next(&options, &option);) {
        const struct option_rule *rule = scan_word(option, &value, facts);
        facts->embeds_workdir |= span_contains(option, "-gen-opt-lto");
        if (!rule)
            continue;
        if (rule->action == ACTION_REFUSE)
            return option_refuse(option, rule->text, problem);
        if (is_spelled(rule, BUNDLED_HEADERS_OPTION) &&
            !check_bundled_headers(option, &has_bundled_headers, problem))
            return false;
        value = span_trim(value, "=" BLANKS);
        /* The value can be an option of an inner tool, as in "-Xptxas --device-debug". */
        if (value.size == 0 && option_needs_value(rule) && wire_list_next(&options, &value))
            scan_word(value, &(struct span){0}, facts);

        bool is_pre_include = is_spelled(rule, "--pre-include=");
        if (rule->action == ACTION_ARCH)
            facts->arch = value;
        else if (names_path(rule))
            wire_list_add(&facts->directories, is_pre_include ? path_directory(value) : value);
        /* Only NVRTC's own two spellings count, and not every variant that the table accepts. */
        facts->has_pre_include |=
            is_pre_include && (span_contains(option, "-pre-include") ||
                               span_starts_with(option, span_text("-include")));
        facts->embeds_mtimes |= is_spelled(rule, "-G") || is_spelled(rule, "-lineinfo");
        facts->embeds_workdir |=
            facts->embeds_mtimes || rule->action == ACTION_LTO || rule->action == ACTION_TILE;
    }
    return true;
}

void option_facts_free(struct option_facts *facts) {
    buffer_free(&facts->directories);
}

/* A raw request's arch is unchecked, and becomes an option after the scan. In a macro,
 * __BASE_FILE__ would expand to the name under which the PCH was made. */
bool options_rule_out_pch(const struct option_facts *facts, const struct job_message *job) {
    return facts->has_option_against_pch || mentions_feature_against_pch(job->arch) ||
           span_contains(job->options, "__BASE_");
}

void option_add_folder(struct buffer *list, struct span folder) {
    SCOPED_BUFFER(plain);
    path_append_plain(&plain, folder);
    /* NVRTC would strip a leading "=" or blank from the folder's name. */
    bool needs_dot = plain.size > 0 && strchr("=" BLANKS, plain.data[0]);
    option_add(list, needs_dot ? "-I./" : "-I", must_span(&plain));
}

void option_add_dialect(struct buffer *list, struct span dialect) {
    option_add(list, span_strip(&dialect, "gnu++") ? "--std=c++" : "--std=", dialect);
}

void option_note(struct buffer *notes, const char *verb, struct span option, const char *reason) {
    buffer_printf(notes, NOTE_PREFIX "%s ", verb);
    text_append_line(notes, option);
    buffer_append_text(notes, ": ");
    text_append_line(notes, span_text(reason));
    buffer_append_text(notes, "\n");
}
