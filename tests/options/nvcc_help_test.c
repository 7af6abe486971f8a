/*
 * Checks kcache's handling of every option in `nvcc --help`. `nvcc -dryrun` shows what an option
 * does: which words it adds to, or removes from, the commands that preprocess, compile and assemble
 * device code. kcache may drop only an option that changes none that matter.
 */
#include <ctype.h>

#include "daemon/request/option_rules.h"
#include "proto/words.h"
#include "tests/options/nvcc.h"

#define KERNEL "extern \"C\" __global__ void k(int *p) { *p = 1; }\n"

static bool has_word(const char *words, struct span word) {
    return strstr(text(" %s ", words), text(" %.*s ", SPAN_FORMAT(word))) != NULL;
}

/* Pairs of an option and a value. Other options get the last value that the help lists, or 2. */
static const char *const *const samples =
    WORDS("--gpu-architecture", "sm_90", "--gpu-code", "sm_90", "--generate-code",
          "arch=compute_90,code=sm_90", "--pre-include", "empty.h", "--define-macro", "A",
          "--undefine-macro", "A", "--library", "cudart", "--compiler-bindir", "g++",
          "--compiler-options", "-Wall", "--ptxas-options", "-O2", "--nvlink-options", "-v",
          "--entries", "k", "--maxrregcount", "32", "--ftemplate-depth", "500", "--sanitize",
          "memcheck", "--diag-error", "177", "--diag-suppress", "177", "--diag-warn", "177",
          "--compress-mode", "size", "--options-file", "empty.h", "--qpp-config", "x", "--Werror",
          "all-warnings", "--host-linker-script", "use-lcs");

/* These ask for something other than one module, or for files beside it. */
static const char refused[] =
    "--cuda --fatbin --optix-ir --preprocess --generate-dependencies "
    "--generate-nonsystem-dependencies --generate-dependencies-with-compile "
    "--generate-nonsystem-dependencies-with-compile --dependency-output --lib --run --output-file "
    "--output-directory --libdevice-directory --target-directory --dryrun --fdevice-time-trace "
    "--keep --keep-dir --save-temps --clean-targets --time --list-gpu-code --list-gpu-arch --help "
    "--version --dont-use-profile";

/* kcache may drop an option that adds only these words to nvcc's commands, or removes them. */
static const char harmless[] =
    "-show-src -jobserver "
    "--no_host_device_initializer_list --no_host_device_move_forward "
    "--static-host-stub --host-stub-linkage-explicit --device-hidden-visibility";

/* Returns the words of nvcc's commands for device code, each between spaces. Returns NULL if nvcc
 * makes no cubin with these options. */
static const char *device_words(const char *const *options) {
    SCOPED_BUFFER(all);
    struct process *process = nvcc(WORDS("-dryrun", "-cubin", "k.cu"), options);
    if (process->status != 0 || !strstr(process->err, "ptxas "))
        return NULL;
    for (struct span lines = span_text(process->err); lines.size > 0;) {
        SCOPED_BUFFER(words);
        struct span line = span_cut(&lines, '\n');
        bool is_preprocessor = span_contains(line, " -E ");
        if (!is_preprocessor && !span_contains(line, "/cicc\" ") && !span_contains(line, " ptxas "))
            continue;
        words_split(line, " ", "\"", &words);
        wire_for_each (word, buffer_span(&words)) {
            bool is_macro_or_folder = word.data[0] == '-' && strchr("DUIi", word.data[1]);
            if (word.data[0] == '>') /* with threads, nvcc collects each step's output */
                break;
            if (!span_contains(word, "tmpxft") && (!is_preprocessor || is_macro_or_folder))
                buffer_printf(&all, " %s ", word.data);
        }
    }
    return text("%s", buffer_text(&all));
}

static void require_harmless(const char *option, const char *words, const char *others) {
    for (struct span rest = span_text(words); rest.size > 0;) {
        struct span word = span_cut(&rest, ' ');
        if (word.size > 0 && !has_word(others, word) && !has_word(harmless, word))
            fail_msg("%s is dropped, though nvcc makes %.*s of it", option, SPAN_FORMAT(word));
    }
}

/* Returns a source that compiles only if it gets each macro that nvcc defines for the option. */
static const char *source_for(const char *words, const char *plain_words) {
    SCOPED_BUFFER(source);
    for (struct span rest = span_text(words); rest.size > 0;) {
        struct span word = span_cut(&rest, ' ');
        if (word.size > 2 && !has_word(plain_words, word) && span_strip(&word, "-D")) {
            word = span_cut(&word, '=');
            buffer_printf(&source, "#ifndef %.*s\n#error\n#endif\n", SPAN_FORMAT(word));
        }
    }
    return text("%s%s", buffer_text(&source),
                strstr(words, "astoolspatch") ? "__device__ void patch() {}" : KERNEL);
}

static const char *options_of(const kcache_module *module) {
    SCOPED_BUFFER(options);
    for (size_t i = 0; kcache_module_option(module, i); i++)
        buffer_printf(&options, "%s ", kcache_module_option(module, i));
    return text("%s", buffer_text(&options));
}

/* What nvcc and kcache do when they are given no option. */
struct plain {
    kcache_client *client;
    const char *words, *options;
};

/* Returns true if kcache dropped the option and nvcc confirmed that this is harmless. */
static bool check_option(const struct plain *plain, const char *const *typed) {
    if (has_word(refused, span_text(typed[0]))) {
        must_fail(plain->client, request_for(KERNEL, typed), KCACHE_ERROR_INVALID);
        return false;
    }
    require(typed[0]);
    bool names_arch = strstr(typed[0], "--gpu-") || strstr(typed[0], "--generate-code");
    const char *words = names_arch ? NULL : device_words(typed);
    const kcache_module *module = must_compile(
        plain->client, request_for(words ? source_for(words, plain->words) : KERNEL, typed));
    if (!words || strcmp(options_of(module), plain->options) != 0)
        return false;
    require_harmless(typed[0], words, plain->words);
    require_harmless(typed[0], plain->words, words);
    return true;
}

static const char *sample_for(const char *name, struct span shape, struct span paragraph) {
    for (const char *const *pair = samples; *pair; pair += 2) {
        if (strcmp(pair[0], name) == 0)
            return pair[1];
    }
    if (shape.size == 0)
        return NULL;
    if (shape.data[0] != '{' && !span_skip_past(&paragraph, "Allowed values for this option:"))
        return "2";
    struct span values = shape.data[0] == '{' ? shape : span_cut(&paragraph, '\n');
    values = span_trim(values, "{}'. ");
    const char *start = values.data + values.size;
    while (start > values.data && !strchr("|'", start[-1]))
        start--;
    return text("%.*s", (int)(values.data + values.size - start), start);
}

static void require_same_rule(const char *name, struct span short_name) {
    struct span rest;
    const struct option_rule *rule = option_rule_for(span_text(name), &rest);
    const struct option_rule *other = option_rule_for(short_name, &rest);
    if (!rule || !other || rest.size > 0)
        fail_msg("the table lacks %s or %.*s", name, SPAN_FORMAT(short_name));
    else if (rule->action != other->action && !span_is(short_name, "-L"))
        fail_msg("%s differs from %.*s", name, SPAN_FORMAT(short_name));
}

TEST(each_option_is_translated_or_refused_or_changes_no_device_code) {
    need_nvcc();
    write_text("k.cu", KERNEL);
    write_text("empty.h", "");
    struct plain plain = {daemon_start("a", NULL)->client, device_words(WORDS("-x", "cu")), NULL};
    require(plain.words);
    plain.options = options_of(must_compile(plain.client, request_for(KERNEL, NULL)));
    size_t options = 0, dropped = 0;
    struct span help = span_text(nvcc(WORDS("--help"), WORDS("-x", "cu"))->out);
    while (span_skip_past(&help, "\n--")) {
        struct span line = span_cut(&help, '\n'), paragraph = help, rest = help;
        if (span_skip_past(&rest, "\n--"))
            paragraph.size -= rest.size;
        const char *name =
            text("--%.*s", SPAN_FORMAT(span_cut(&(struct span){line.data, line.size}, ' ')));
        span_cut(&line, ' ');
        struct span shape = span_cut(&line, '('), short_name = span_cut(&line, ')');
        shape = short_name.size > 0 ? span_trim(shape, " ") : span_text("");
        require_same_rule(name, short_name.size > 0 ? short_name : span_text(name));
        dropped += check_option(&plain, WORDS(name, sample_for(name, shape, paragraph)));
        options++;
    }
    assert_true(options > 120 && dropped > 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_option_is_translated_or_refused_or_changes_no_device_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
