/* Fuzz targets for what the launcher reads: a compiler's command line, and what it has written. */
#include <stdlib.h>

#include "client/runs/launcher/loader_cache.h"
#include "client/runs/launcher/pins.h"
#include "tests/fuzz/target.h"
#include "util/alloc.h"

#define ROOT "/tmp/a"

/* The words put together again are the command line, and a call that is taken has an output. */
static bool check_command_as(enum program program, char **argv, size_t count) {
    struct command command;
    command_read(&command, program, "/bin/nvcc", argv);
    hold(command.words.count == count - 1);
    for (size_t i = 0; i < command.words.count; i++) {
        const struct word *word = &command.words.items[i];
        struct span text = span_text(argv[i + 1]);
        hold(span_starts_with(text, word->option) &&
             span_equal(span_skip(text, word->option.size), word->value));
    }
    bool is_taken = command.refusal.size == 0;
    hold(is_taken == (command.outputs.count > 0));
    hold(!is_taken || command.outputs.count > (size_t)command.has_dependency_file);
    hold(command_arch(&command).size <= sizeof "compute_100a");
    command_free(&command);
    return is_taken;
}

static bool check_command(struct span input) {
    SCOPED_VECTOR(char *, argv);
    bool is_taken = false;
    put_file(".", "k.cu", span_text(""));
    vector_push(&argv, must_copy(span_text("nvcc")));
    while (input.size > 0)
        vector_push(&argv, must_copy(span_cut(&input, '\n')));
    hold(vector_push(&argv, NULL));
    for (enum program program = PROGRAM_NVCC; program <= PROGRAM_GCC; program++)
        is_taken |= check_command_as(program, argv.items, argv.count - 1);
    vector_for_each (word, &argv)
        free(*word);
    return is_taken;
}

/* A root is pinned only by bytes that name it, and a log comes back as it was. */
static bool check_run_outputs(struct span input) {
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(contracted);
    SCOPED_BUFFER(expanded);
    struct command command = {0};
    struct places places = {&command, .workdir = "/w", .shell_workdir = "/w"};
    struct run_manifest manifest;
    struct pins pins = {.manifest = &manifest}, code_pins = pins;
    roots_add(&places.roots, span_text(ROOT));
    run_manifest_init(&manifest, &places);

    buffer_append(&source, input);
    pins_scan_input(&pins, input);
    pins_scan_preprocessed(&pins, &source);
    hold(!pins.is_pinned[0] || span_contains(input, ROOT));
    pins_scan_code(&code_pins, input);
    hold(!code_pins.is_pinned[0] || code_pins.pins_outputs || span_contains(input, ROOT) ||
         span_contains(input, "47, 116, "));

    places_contract_text(&places, input, &contracted);
    roots_expand(&places.roots, buffer_span(&contracted), &expanded);
    hold(span_contains(input, ROOT_PREFIX) || span_equal(buffer_span(&expanded), input));
    run_manifest_free(&manifest);
    return pins.is_pinned[0] || code_pins.is_pinned[0] ||
           span_starts_with(input, span_text("\177ELF"));
}

/* The result is the whole cache, or lines that each come from an entry. */
static bool check_loader_cache(struct span input) {
    SCOPED_BUFFER(out);
    loader_cache_select(input, span_text("/libc.so.6/libm.so.6/"), &out);
    bool is_whole = span_equal(buffer_span(&out), input);
    hold(is_whole || out.size == 0 || span_contains(input, ".so.6"));
    return !is_whole && out.size > 0;
}

static void add_loader_cache(struct buffer *list, const struct samples *samples) {
    (void)samples;
    enum { COUNT_OFFSET = 20, ENTRY_OFFSET = 48, PATH_OFFSET = 72 };
    char cache[PATH_OFFSET + sizeof "/lib/libc.so.6"] = "glibc-ld.so.cache1.1";
    cache[COUNT_OFFSET] = 1;
    cache[ENTRY_OFFSET + 4] = PATH_OFFSET + sizeof "/lib/" - 1;
    cache[ENTRY_OFFSET + 8] = PATH_OFFSET;
    memcpy(cache + PATH_OFFSET, "/lib/libc.so.6", sizeof "/lib/libc.so.6");
    wire_list_add(list, span_of(cache, sizeof cache));
}

static void add_code(struct buffer *list, const struct samples *samples) {
    wire_list_add(list, samples->cubin);
}

const struct fuzz_target launcher_targets[] = {
    {"compiler_commands", check_command,
     TEXT_SEEDS("-c\nk.cu\n-o\nk.o\n-MD\n-MF\nk.d\n-MT\nk.o\n-Iinc\n-Xcompiler\n-c\n-arch=sm_90a",
                "--cubin\n-dlink\nk.cu\n--output-directory=out\n-isystem\n/usr/include"),
     NULL},
    {"run_outputs", check_run_outputs,
     TEXT_SEEDS("# 1 \"" ROOT "/k.cu\"\n__assert_fail(\"x\\\"\" \"y\",\n# 2 \"k\"\n\"" ROOT
                "/k.cu\", 1); f(\"" ROOT "/k.cu\"); // a/b\n",
                ".b8 text[7] = {47, 116, 109, 112, 47, 97, 47, 0};"),
     add_code},
    {"loader_cache", check_loader_cache, NULL, add_loader_cache},
    {0},
};
