/* Fuzz targets for what libkcache reads: the daemon's replies, and the driver's list of GPUs. */
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/base/error.h"
#include "client/lib/entries.h"
#include "client/lib/files/roots.h"
#include "client/lib/module.h"
#include "client/lib/nvcc/failures.h"
#include "client/lib/nvcc/host_functions.h"
#include "client/lib/nvcc/options.h"
#include "client/lib/nvcc/outputs.h"
#include "client/lib/personalize.h"
#include "client/lib/visible_gpu.h"
#include "tests/fuzz/target.h"
#include "util/path.h"

static const char *const any_names[] = {"first_own_name", "b"};

static void check_error_text(const kcache_error *error) {
    hold(error->code != KCACHE_OK && is_printable(span_text(error->message), ""));
    hold(error->log[error->log_size] == '\0');
}

/* A kernel is found by its symbol, or the look-up fails with a sentence. */
static void check_look_ups(const kcache_module *module) {
    enum { MOST_LOOKED_UP = 4 };
    for (size_t i = 0; i < module->kernel_count && i < MOST_LOOKED_UP; i++) {
        const kcache_kernel *kernel = kcache_module_kernel(module, i);
        const char *names[] = {kernel->symbol, kernel->name, "left_out", "weights", "blurr"};
        for (size_t j = 0; j < COUNT_OF(names); j++) {
            size_t index = SIZE_MAX;
            kcache_error *error = module_find_kernel(module, names[j], &index);
            hold(error ? error->code == KCACHE_ERROR_NOT_FOUND : index < module->kernel_count);
            if (error)
                check_error_text(error);
            kcache_error_free(error);
        }
    }
}

/* Personalizing keeps every kernel, with its symbol and parameters, and leaves no placeholder. */
static void check_personalized(const kcache_module *plain, kcache_module *personal) {
    struct personalization extras = {span_text("a note\n"), span_text(ANY_NAME_PREFIX "01"),
                                     any_names, COUNT_OF(any_names)};
    hold(!module_personalize(personal, &extras) && personal->kernel_count == plain->kernel_count);
    hold(strcmp(kcache_module_explanation(personal), "b") == 0);
    hold(span_starts_with(span_text(kcache_module_log(personal, NULL)), extras.notes));
    for (size_t i = 0; i < plain->kernel_count; i++) {
        const kcache_kernel *before = &plain->kernels[i], *after = &personal->kernels[i];
        hold(strcmp(before->symbol, after->symbol) == 0);
        hold(span_equal(span_of(before->params, before->param_count * sizeof(kcache_param)),
                        span_of(after->params, after->param_count * sizeof(kcache_param))));
        hold(!strstr(after->signature, ANY_NAME_PREFIX "00"));
    }
    const char *symbols[2];
    for (size_t i = 0; kcache_module_global(plain, i, &symbols[0], NULL); i++)
        hold(kcache_module_global(personal, i, &symbols[1], NULL) &&
             strcmp(symbols[0], symbols[1]) == 0);
}

static bool check_module(struct span input) {
    struct frame frame = {.payload = input, .fd = -1};
    kcache_module *plain = NULL, *personal = NULL;
    kcache_error *error = module_from_frame(&frame, &(struct module_message){0}, &plain);
    hold(error ? error->code == KCACHE_ERROR_PROTOCOL && !plain : plain != NULL);
    kcache_error_free(error);
    if (!plain)
        return false;
    hold(!module_from_frame(&frame, &(struct module_message){0}, &personal) &&
         module_is_same(plain, personal));
    check_personalized(plain, personal);
    check_look_ups(personal);
    kcache_module_free(plain);
    kcache_module_free(personal);
    return true;
}

static void add_module(struct buffer *list, const struct samples *samples) {
    wire_list_add_message(list, &module_schema,
                          &(struct module_message){.id = span_text("sixteen id bytes"),
                                                   .origin = ORIGIN_DISK,
                                                   .compile_us = 1,
                                                   .body = samples->body});
}

/* Whatever comes, the caller gets a failure whose sentence is safe to print. */
static bool check_error(struct span input) {
    kcache_error *error = error_from_message(input);
    kcache_error *personal =
        error_personalized(error, &(struct personalization){.any_names = any_names,
                                                            .any_name_count = COUNT_OF(any_names)});
    check_error_text(error);
    check_error_text(personal);
    hold(personal->code == error->code && !strstr(personal->message, ANY_NAME_PREFIX "00"));
    bool is_understood = error->code != KCACHE_ERROR_PROTOCOL;
    kcache_error_free(error);
    kcache_error_free(personal);
    return is_understood;
}

static void add_error(struct buffer *list, const struct samples *samples) {
    (void)samples;
    wire_list_add_message(
        list, &error_schema,
        &(struct error_message){.code = FAILURE_COMPILE,
                                .message = span_text(ANY_NAME_PREFIX "00 is \x1b undefined"),
                                .log = span_text("1 error in " ANY_NAME_PREFIX "01\n")});
}

/* Each entry has a whole id, and texts and users that lie within the daemon's answer. */
static bool check_entries(struct span input) {
    SCOPED_BUFFER(records);
    kcache_listing *listing = NULL;
    buffer_append(&records, input);
    struct span whole = buffer_span(&records);
    kcache_error *error = listing_new(&records, &listing);
    hold(!error != !listing);
    const kcache_entry *entry;
    for (size_t i = 0; listing && (entry = kcache_listing_entry(listing, i)); i++) {
        const char *texts[] = {entry->name, entry->arch, entry->kernel};
        hold(strlen(entry->id) == 32 && entry->kind);
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            hold(!*texts[j] || lies_within(span_text(texts[j]), whole));
        hold(entry->user_count == 0 ||
             lies_within(span_of(entry->users, entry->user_count * sizeof(uint32_t)), whole));
    }
    bool has_entries = listing && kcache_listing_count(listing) > 0;
    kcache_listing_free(listing);
    kcache_error_free(error);
    return has_entries;
}

static void add_entries(struct buffer *list, const struct samples *samples) {
    SCOPED_BUFFER(records);
    (void)samples;
    wire_list_add_message(&records, &entry_record_schema,
                          &(struct entry_record){.id = span_text("sixteen id bytes"),
                                                 .name = span_text("k.cu"),
                                                 .kernel = span_text("keyed"),
                                                 .users = span_text("fourmore")});
    wire_list_add(list, buffer_span(&records));
}

/* The first line is $CUDA_VISIBLE_DEVICES, and the rest is what the driver says of its first GPU.
 * A UUID comes from one of those, or is the second GPU's. */
static bool check_visible_gpu(struct span input) {
    static bool has_machine;
    SCOPED_BUFFER(variable);
    SCOPED_BUFFER(uuid);
    if (!has_machine) {
        put_file("dev", "nvidia0", span_text(""));
        put_file("proc/driver/nvidia/gpus/b", "information",
                 span_text("Model: H100\nGPU UUID: GPU-second\nDevice Minor: 0\n"));
        has_machine = true;
    }
    struct span information = input;
    buffer_append(&variable, span_cut(&information, '\n'));
    put_file("proc/driver/nvidia/gpus/a", "information", information);
    /* setenv would keep every value that it was ever given. */
    static char setting[256];
    snprintf(setting, sizeof setting, "CUDA_VISIBLE_DEVICES=%s", buffer_text(&variable));
    putenv(setting);
    if (visible_gpu(".", &uuid) != GPU_KNOWN)
        return false;
    hold(span_is(buffer_span(&uuid), "second") || span_contains(input, buffer_text(&uuid)));
    hold(!span_contains(buffer_span(&uuid), "\n"));
    return true;
}

/* Each line is a folder, and then a path. */
static bool check_roots(struct span input) {
    struct roots roots = {0};
    for (struct span rest = input; rest.size > 0;) {
        struct span folder = span_cut(&rest, '\n'), root = root_of(folder);
        hold(root.size == 0 || path_is_within(folder, root));
        roots_add(&roots, root);
    }
    for (struct span rest = input; rest.size > 0;) {
        SCOPED_BUFFER(spelled);
        SCOPED_BUFFER(expanded);
        struct span path = span_cut(&rest, '\n');
        roots_contract(&roots, path, &spelled);
        roots_expand(&roots, buffer_span(&spelled), &expanded);
        hold(span_contains(path, ROOT_PREFIX) || span_equal(buffer_span(&expanded), path));
    }
    return roots.count > 0;
}

/* The same bytes are read as nvcc's PTX, as its dependency file and as its log. */
static bool check_nvcc_outputs(struct span input) {
    SCOPED_BUFFER(headers);
    struct span line, symbol = marker_find(input, 0, &line);
    hold(lies_within(line, input) && lies_within(symbol, line));
    nvcc_list_headers(input, &headers);
    wire_for_each (header, buffer_span(&headers))
        hold(header.size > 0 && !span_contains(header, "\n"));
    kcache_error *nvcc = error_from_nvcc("nvcc", 0, input);
    kcache_error *nvrtc = error_new(KCACHE_ERROR_COMPILE, "exceptions are for the host");
    kcache_error *both = error_of_both(nvrtc, nvcc, "a reason");
    check_error_text(nvcc);
    check_error_text(both);
    kcache_error_free(nvcc);
    kcache_error_free(nvrtc);
    kcache_error_free(both);
    return symbol.size + headers.size + nvcc_first_error(input).size > 0;
}

/* Each line is an option and a kernel's name. No option for nvcc has what a shell would expand, and
 * no name gives a marker of more than its one line. */
static bool check_nvcc_options(struct span input) {
    SCOPED_BUFFER(words);
    CLEANUP(nvcc_options_free) struct nvcc_options options = {0};
    while (input.size > 0) {
        SCOPED_BUFFER(marker);
        struct span line = span_cut(&input, '\n'), word = span_cut(&line, '\0');
        wire_list_add(&words, word);
        marker_append(&marker, 0, word);
        size_t lines = 0;
        for (struct span rest = buffer_span(&marker); rest.size > 0; span_cut(&rest, '\n'))
            lines++;
        hold(lines == 0 || lines == 3);
    }
    kcache_error *error = nvcc_options_sort(buffer_span(&words), &options);
    bool is_taken = !error;
    kcache_error_free(error);
    wire_for_each (word, buffer_span(&options.passed))
        hold(wire_list_has(buffer_span(&words), word) && !strpbrk(word.data, "$`\\;&|<>()'*?\n"));
    wire_for_each (word, buffer_span(&options.quoted))
        hold(!strpbrk(word.data, "$`") && !strstr(word.data, "\\\\"));
    return is_taken;
}

/* A line of a kernel is never host code, whatever follows the kernel. */
static bool check_host_functions(struct span input) {
    SCOPED_BUFFER(source);
    buffer_append_text(&source, "__global__ void k() {}\n");
    buffer_append(&source, input);
    hold(!line_is_in_host_function(buffer_span(&source), 1));
    return line_is_in_host_function(input, 1) | line_is_in_host_function(input, 3);
}

const struct fuzz_target library_targets[] = {
    {"host_functions", check_host_functions,
     TEXT_SEEDS("void f() { /* } */\n#define A \\\n  g('}', \"\\\"{\"); // }\n}",
                "namespace n { struct s { int f() {}\n__device__ int g() {\n} }; }"),
     NULL},
    {"nvcc_outputs", check_nvcc_outputs,
     TEXT_SEEDS("//\n.global .u64 " MARKER_PREFIX "0 = generic(_Z1vIiE);\n.entry k",
                "k.ptx : k.cu \\\n    a\\ b.h \\\n    " MARKER_FILE "\n\na.h:\n",
                "k.cu(4): error: calling a __host__ function(\"cublasCreate\")\n  f();\n",
                "nvcc fatal   : Unknown option '-q'"),
     NULL},
    {"nvcc_options", check_nvcc_options,
     TEXT_SEEDS("-arch\nsm_90\n-Xptxas\n-o\n-rdc\n-c\n-DA=1\n-dlink",
                "void k<int, (3)>(int (*)[2])\n&v<int>\n-x\ncu\n--keep"),
     NULL},
    {"roots", check_roots,
     TEXT_SEEDS(
         "/tmp/a/\n/tmp/a/v/lib/site-packages/p/include\n/tmp/ab\n/usr/include\n/kcache-root-1/x"),
     NULL},
    {"modules", check_module, NULL, add_module},
    {"entries", check_entries, NULL, add_entries},
    {"errors", check_error, NULL, add_error},
    {"visible_gpus", check_visible_gpu,
     TEXT_SEEDS("0,1\nModel: \t H100\nIRQ: 7\nGPU UUID: \t GPU-ab-cd\nDevice Minor: \t 0\n",
                "1\nModel: H100\nGPU UUID: GPU-ab\nDevice Minor: 0", "GPU-ab,0", "MIG-cd"),
     NULL},
    {0},
};
