#include "daemon/cache/options.h"

#include "daemon/cache/option_rules.h"
#include "proto/path.h"
#include "proto/text.h"

bool option_refuse(struct span option, const char *reason, struct buffer *problem) {
    buffer_append_text(problem, "remove the option ");
    text_append_line(problem, option);
    buffer_printf(problem, ": %s", reason);
    return false;
}

static bool is_spelled(const struct option_rule *rule, const char *text) {
    return rule->text && strcmp(rule->text, text) == 0;
}

bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem) {
    for (struct span option, value; wire_list_next(&options, &option);) {
        const struct option_rule *rule = option_rule_for(span_trim(option, BLANKS), &value);
        facts->embeds_workdir |= span_contains(option, "-gen-opt-lto");
        if (!rule)
            continue;
        if (rule->action == ACTION_REFUSE)
            return option_refuse(option, rule->text, problem);
        value = span_trim(value, "=" BLANKS);
        if (value.size == 0 && (rule->shape == SHAPE_VALUE || rule->shape == SHAPE_JOINED))
            wire_list_next(&options, &value);

        if (rule->action == ACTION_ARCH)
            facts->arch = value;
        else if (rule->action == ACTION_PATH)
            wire_list_add(&facts->directories,
                          is_spelled(rule, "-I") ? value : path_directory(value));
        facts->embeds_mtimes |= is_spelled(rule, "-G") || is_spelled(rule, "-lineinfo");
        facts->embeds_workdir |= facts->embeds_mtimes || rule->action == ACTION_LTO;
    }
    return true;
}

void option_facts_free(struct option_facts *facts) {
    buffer_free(&facts->directories);
}
