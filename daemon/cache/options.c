#include "daemon/cache/options.h"

#include "daemon/base/path.h"
#include "proto/text.h"

enum meaning {
    ARCH,
    INCLUDE_PATH,
    PRE_INCLUDE,
    DEBUG_INFO,
    LTO,
    WRITES_FILES,
    PCH,
    OPTIX
};

struct known_option {
    const char *name; /* without its dashes; NVRTC takes most with one or two */
    enum meaning meaning;
};

static const struct known_option known_options[] = {
    {"arch", ARCH},
    {"gpu-architecture", ARCH},
    {"I", INCLUDE_PATH},
    {"include-path", INCLUDE_PATH},
    {"include", PRE_INCLUDE},
    {"pre-include", PRE_INCLUDE},
    {"G", DEBUG_INFO},
    {"device-debug", DEBUG_INFO},
    {"lineinfo", DEBUG_INFO},
    {"generate-line-info", DEBUG_INFO},
    {"dlto", LTO},
    {"dlink-time-opt", LTO},
    {"gen-opt-lto", LTO},
    {"time", WRITES_FILES},
    {"fdevice-time-trace", WRITES_FILES},
    {"pch", PCH},
    {"create-pch", PCH},
    {"use-pch", PCH},
    {"pch-dir", PCH},
    {"optix-ir", OPTIX},
};

static struct span without_leading(struct span text, const char *bytes) {
    while (text.size > 0 && strchr(bytes, text.data[0]))
        text = span_skip(text, 1);
    return text;
}

/* Matches "-name", "-name=value", "-name value" and "-Ivalue". */
static const struct known_option *recognize(struct span option, struct span *value) {
    struct span bare = without_leading(option, " ");
    if (!span_strip(&bare, "--") && !span_strip(&bare, "-"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(known_options); i++) {
        struct span rest = bare;
        const char *name = known_options[i].name;
        if (span_strip(&rest, name) &&
            (rest.size == 0 || strchr("= ", rest.data[0]) || strcmp(name, "I") == 0)) {
            *value = without_leading(rest, "= ");
            return &known_options[i];
        }
    }
    return NULL;
}

static bool refuse(struct span option, const char *reason, struct buffer *problem) {
    buffer_append_text(problem, "remove the option ");
    text_append_line(problem, option);
    buffer_printf(problem, ": %s", reason);
    return false;
}

bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem) {
    for (struct span option, value; wire_list_next(&options, &option);) {
        const struct known_option *known = recognize(option, &value);
        if (!known)
            continue;
        bool takes_value = known->meaning == ARCH || known->meaning == INCLUDE_PATH ||
                           known->meaning == PRE_INCLUDE;
        if (takes_value && value.size == 0 && !wire_list_next(&options, &value))
            return refuse(option, "it lacks its value", problem);
        switch (known->meaning) {
        case ARCH:
            if (facts->arch.size > 0 && !span_equal(facts->arch, value))
                return refuse(option, "one compile has one arch", problem);
            facts->arch = value;
            break;
        case INCLUDE_PATH:
            wire_list_add(&facts->directories, value);
            break;
        case PRE_INCLUDE:
            wire_list_add(&facts->directories, path_directory(value));
            break;
        case DEBUG_INFO:
            facts->embeds_mtimes = facts->embeds_workdir = true;
            break;
        case LTO:
            facts->embeds_workdir = true;
            break;
        case WRITES_FILES:
            return refuse(option, "it writes a file, which a cached compile cannot do", problem);
        case PCH:
            return refuse(option, "NVRTC never checks a precompiled header for staleness", problem);
        case OPTIX:
            return refuse(option, "kcache keeps cubins, PTX and LTO-IR, but not OptiX IR", problem);
        }
    }
    return true;
}

void option_facts_free(struct option_facts *facts) {
    buffer_free(&facts->directories);
}
