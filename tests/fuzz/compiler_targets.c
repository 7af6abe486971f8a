/* Fuzz targets for what kcached-compile reads: images, link inputs, sources and the tools' logs. */
#include <ar.h>
#include <stdlib.h>

#include "daemon/compiler/diagnostics/diagnosis.h"
#include "daemon/compiler/diagnostics/hints.h"
#include "daemon/compiler/diagnostics/tool_log.h"
#include "daemon/compiler/files/absent_paths.h"
#include "daemon/compiler/files/root_dependence.h"
#include "daemon/compiler/files/virtual_files.h"
#include "daemon/compiler/link/link_inputs.h"
#include "daemon/compiler/link/link_targets.h"
#include "daemon/compiler/nvrtc/name_expressions.h"
#include "daemon/compiler/source/declarations.h"
#include "daemon/compiler/source/stand_in_names.h"
#include "daemon/compiler/symbols/demangle.h"
#include "proto/cuda/kernel_names.h"
#include "proto/listing.h"
#include "proto/virtual_paths.h"
#include "tests/fuzz/target.h"
#include "util/path.h"

static const char odd_ptx[] =
    "/* a */ // .entry in_a_comment() {}\n.version 8.0\n.target sm_90a\n.file 1 \"/.entry {.cu\"\n"
    ".extern .func (.param .b32 r) cudaMalloc(.param .b64 a);\n.visible .func f() { ret; }\n"
    ".extern .global .u32 undefined;\n.global .v2 .f16x2 a[2] = {1, 2}, b[3]; .global .texref t;\n"
    ".const .align 4 .b8 _ZN3img4tapsE[4][4] = {0, 1};\n"
    ".entry __nv_static_4__abc__ZN23_INTERNAL_0000_4_k_cu_a1kEPi(.param .u8 a,\n"
    ".param .u64 .ptr .global .align 1 b, .param .align 16 .b8 c[32])\n"
    ".maxntid 16, 4, 2 .pragma \"x\"; { .global .b8 own[8]; { ld.global.u32 %r1, [b]; } }\n";

/* The tables must decode, and each kernel's symbol be in the image. True if there is a kernel. */
static bool check_tables(const struct symbols *symbols, struct span image) {
    struct span rest = buffer_span(&symbols->kernels);
    for (struct kernel_record kernel; wire_list_next_message(&rest, &kernel_schema, &kernel);) {
        hold(memmem(image.data, image.size, kernel.symbol.data, kernel.symbol.size));
        hold(span_starts_with(kernel.signature, kernel.name));
        hold(is_list_of(kernel.params, &param_schema));
    }
    hold(rest.size == 0 && is_list_of(buffer_span(&symbols->globals), &global_schema));
    hold(is_list_of(buffer_span(&symbols->undefined), &global_schema));
    hold(symbols_count_runtime_calls(symbols) <= wire_list_count(buffer_span(&symbols->undefined)));
    return symbols->kernels.size > 0;
}

static bool check_cubin(struct span input) {
    CLEANUP(symbols_free) struct symbols symbols = {0};
    bool is_cubin = symbols_from_cubin(&symbols, input);
    hold(!is_cubin || input_kind_of(input) == INPUT_CUBIN);
    return check_tables(&symbols, input) && is_cubin;
}

static void add_cubins(struct buffer *list, const struct samples *samples) {
    wire_list_add(list, samples->cubin);
    wire_list_add(list, samples->relocatable_cubin);
}

/* A variable that code mentions is never taken for one that is only declared. */
static bool check_ptx(struct span input) {
    CLEANUP(symbols_free) struct symbols symbols = {0};
    SCOPED_BUFFER(used);
    symbols_from_ptx(&symbols, input);
    struct span writables = buffer_span(&symbols.writables), rest = writables, first;
    if (ptx_only_declares(input, writables) && wire_list_next(&rest, &first)) {
        buffer_append(&used, first);
        buffer_append_text(&used, " ");
        buffer_append(&used, input);
        hold(!ptx_only_declares(buffer_span(&used), writables));
    }
    return check_tables(&symbols, input);
}

static void add_ptx(struct buffer *list, const struct samples *samples) {
    wire_list_add(list, samples->ptx);
}

/* An input is refused with its name, or gives pieces that nvJitLink may be handed. */
static bool check_link_input(struct span input) {
    CLEANUP(job_output_free) struct job_output output = {0};
    struct link_inputs inputs = {0};
    bool is_added =
        link_inputs_add(&inputs, span_text("given"), input, span_text("sm_90"), &output);
    hold(is_added ? output.failure == FAILURE_NONE
                  : output.failure == FAILURE_LINK &&
                        span_starts_with(buffer_span(&output.problem), span_text("given")));
    size_t total = 0;
    vector_for_each (item, &inputs.list) {
        hold(item->kind != INPUT_SOURCE && item->kind != INPUT_ARCHIVE);
        hold(item->bytes.data[item->bytes.size] == '\0');
        hold(item->kind == INPUT_PTX
                 ? !span_has_nul(item->bytes)
                 : memmem(input.data, input.size, item->bytes.data, item->bytes.size) != NULL);
        total += item->kind == INPUT_PTX ? 0 : item->bytes.size;
        free((void *)item->name);
        free((void *)item->bytes.data);
    }
    hold(total <= input.size);
    free((void *)inputs.empty_source);
    vector_free(&inputs.list);
    symbols_free(&inputs.symbols);
    return is_added;
}

static void add_member(struct buffer *archive, const char *name, struct span bytes) {
    buffer_printf(archive, "%-48s%-10zu" ARFMAG, name, bytes.size);
    buffer_append(archive, bytes);
    buffer_append(archive, span_of("\n", bytes.size % 2));
}

static void add_link_inputs(struct buffer *list, const struct samples *samples) {
    static const char object[] = "\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\1\0>\0 __nv_relfatbin .nv_fatbin";
    SCOPED_BUFFER(archive);
    buffer_append_text(&archive, ARMAG);
    add_member(&archive, "/", span_text("index"));
    add_member(&archive, "//", span_text("a_rather_long_member_name.o/\n"));
    add_member(&archive, "/0", span_of(object, sizeof object - 1));
    add_member(&archive, "a.ptx/", span_text("\xef\xbb\xbf// a\r\n/* b */ .version 8.0\r\n"));
    add_member(&archive, "a.ltoir/", span_text("\xed\x43\x4e\x7f code"));
    add_member(&archive, "a.fatbin/", span_text("\x50\xed\x55\xba code"));
    wire_list_add(list, buffer_span(&archive));
    add_member(&archive, "a.cubin/", samples->relocatable_cubin);
    wire_list_add(list, buffer_span(&archive));
    wire_list_add(list, samples->cubin);
}

/* Code for an arch may be linked for that arch. */
static bool check_link_targets(struct span input) {
    struct link_targets targets =
        link_targets_of(&(struct link_input){"given", input_kind_of(input), input});
    hold(targets.count <= MOST_TARGETS);
    for (const struct target *own = targets.items; own < targets.items + targets.count; own++) {
        SCOPED_BUFFER(arch);
        SCOPED_BUFFER(names);
        buffer_printf(&arch, "sm_%u%.1s", own->number, &own->suffix);
        link_targets_append(&names, &targets);
        hold(span_contains(buffer_span(&names), buffer_text(&arch)));
        hold(link_targets_include(&targets, buffer_span(&arch)));
        hold(link_targets_may_link(&targets, buffer_span(&arch)));
    }
    return targets.count > 0;
}

static void add_link_targets(struct buffer *list, const struct samples *samples) {
    static const char ltoir[] =
        "\xed\x43\x4e\x7f........\x10\0..\1\0\x84\3\2\0\xff\xff....\x20\0\1\0";
    /* The header, and an entry of PTX for sm_90a with no payload. */
    static const uint32_t fatbin[16] = {0xba55ed50, 0x100001, 48,        0,
                                        1,          48,       [11] = 90, [14] = 1 << 20};
    wire_list_add(list, span_of(ltoir, sizeof ltoir));
    wire_list_add(list, span_of(fatbin, sizeof fatbin));
    wire_list_add(list, samples->relocatable_cubin);
}

/* Each non-kernel is a word of the source, is on a line that exists, and can be explained. */
static bool check_declarations(struct span input) {
    CLEANUP(symbols_free) struct symbols present = {0};
    SCOPED_BUFFER(non_kernels);
    size_t lines = 1;
    for (size_t i = 0; i < input.size; i++)
        lines += input.data[i] == '\n';
    symbols_add_kernel(&present, (struct kernel_record){.symbol = span_text("_Z7presentv")});
    declarations_scan(input, span_text("k.cu"), &present, &non_kernels);
    struct span rest = buffer_span(&non_kernels);
    for (struct non_kernel_record found;
         wire_list_next_message(&rest, &non_kernel_schema, &found);) {
        SCOPED_BUFFER(explanation);
        names_explain_non_kernel(&(struct module_body){.arch = span_text("sm_90")}, &found,
                                 &explanation);
        hold(found.name.size > 0 && span_contains(input, found.name.data));
        hold(span_starts_with(buffer_span(&explanation), found.name));
        hold(found.absence == ABSENT_DEVICE_FUNCTION || !span_is(found.name, "present"));
        hold(span_strip(&found.place, "k.cu:") && strtoul(found.place.data, NULL, 10) <= lines);
    }
    hold(rest.size == 0);
    return non_kernels.size > 0;
}

static const char *unreadable_path;

const char *virtual_files_first_unreadable(void) {
    return unreadable_path;
}

/* A diagnosis quotes one line of the log, or names symbols that are in it. */
static bool check_log(struct span input) {
    CLEANUP(job_output_free) struct job_output output = {.failure = FAILURE_COMPILE};
    SCOPED_BUFFER(symbols);
    struct span error = diagnosis_first_error(input);
    hold(lies_within(error, input) && !span_contains(error, "\n"));
    diagnosis_undefined(input, &symbols);
    bool has_undefined = symbols.size > 0;
    hold(!diagnosis_lacks_device_runtime(input) || span_contains(input, "cuda"));
    diagnosis_duplicated(input, &symbols);
    wire_for_each (symbol, buffer_span(&symbols))
        hold(memmem(input.data, input.size, symbol.data, symbol.size));

    buffer_append(&output.log, input);
    unreadable_path = input.size % 2 ? "private.h" : NULL;
    hints_explain_error(&(struct job_message){.source = input, .arch = span_text("sm_90")},
                        &output);
    struct span problem = buffer_span(&output.problem), quote = span_cut(&error, '\0');
    hold(output.failure == FAILURE_COMPILE);
    hold(quote.size == 0 || (has_undefined ? problem.size > 0 : span_starts_with(problem, quote)));
    return quote.size > 0;
}

/* Each part of an error lies in the log, and tidying a log keeps its first error. */
static bool check_logged_errors(struct span input) {
    SCOPED_BUFFER(log);
    struct logged_error error, first;
    for (struct span rest = input; tool_log_next_error(&rest, &error);) {
        hold(lies_within(error.line, input) && lies_within(error.details, input));
        hold(lies_within(error.file, error.line) && lies_within(error.message, error.line));
        hold(lies_within(error.quote, error.details) && lies_within(error.word, error.quote));
    }
    buffer_append(&log, input);
    tool_log_drop_nuls(&log);
    hold(!span_has_nul(buffer_span(&log)));
    struct span rest = buffer_span(&log);
    if (!tool_log_next_error(&rest, &first))
        return false;
    size_t size = first.line.size;
    tool_log_keep_first_errors(&log, 1);
    rest = buffer_span(&log);
    hold(tool_log_next_error(&rest, &first) && first.line.size == size &&
         !tool_log_next_error(&rest, &error));
    return true;
}

struct probed_message virtual_files_read(const char *path) {
    (void)path;
    return (struct probed_message){
        .contents = span_text("defined(__KCACHE_NEEDS_uint) defined(__KCACHE_NEEDS_std_pair)")};
}

/* Only macros that the stand-ins test are defined, and each only once, so the retries end. */
static bool check_stand_in_names(struct span input) {
    SCOPED_BUFFER(options);
    wire_list_add(&options, span_text("-I/lib/stand_ins"));
    size_t tries = 0;
    while (stand_in_names_fit(&options, input, input))
        hold(++tries <= 2);
    size_t count = wire_list_count(buffer_span(&options));
    hold(tries > 0 ? count == 3 || count == 4 : count == 1);
    return tries > 0;
}

/* The input is kernel names, an empty line, and the log of a compile that refused some names.
 * Dropping refused names always ends, and a resolved name stands for a symbol of the module. */
static bool check_name_expressions(struct span input) {
    CLEANUP(job_output_free) struct job_output output = {0};
    SCOPED_BUFFER(names);
    SCOPED_BUFFER(expressions);
    for (struct span name; (name = span_cut(&input, '\n')).size > 0;)
        wire_list_add(&names, span_cut(&name, '\0'));
    struct job_message job = {.name_expressions = buffer_span(&names)};
    name_expressions_list(&job, &expressions);
    hold(wire_list_count(buffer_span(&expressions)) <= wire_list_count(job.name_expressions));
    size_t listed = expressions.size;
    for (size_t before = listed; name_expressions_drop_refused(&expressions, input);
         before = expressions.size)
        hold(expressions.size < before);

    buffer_append_text(&output.ptx, ".entry _ZN3img4blurIfLi3EEEvPT_() {} .entry _Z1kPi() {} "
                                    ".entry _Z1kPf() {} .entry plain() {} .const .u8 taps;");
    job_output_read_symbols(&output);
    declarations_scan(span_text("template <class T> __global__ void blur(T) {}"), span_text("k.cu"),
                      &output.symbols, &output.non_kernels);
    if (!name_expressions_resolve(&job, &output, input)) {
        hold(output.failure == FAILURE_NOT_FOUND && output.problem.size > 0);
        return expressions.size < listed;
    }
    struct module_body body = job_output_body(&output);
    wire_for_each (name, job.name_expressions) {
        const char *symbol = names_lowered(&(struct module_names){.body = &body}, name.data);
        hold(symbol && *symbol && span_contains(body.ptx, symbol));
    }
    return names.size > 0;
}

/* The fuzzed jobs have no headers on disk. */
bool virtual_files_next_opened(struct job_text *text) {
    (void)text;
    return false;
}

static bool depends_on_roots(struct span source, const char *name) {
    SCOPED_BUFFER(options);
    wire_list_add(&options, span_text("-DFROM_OPTION=INDIRECT"));
    struct job_message job = {.source = source,
                              .name = span_text(name),
                              .options = buffer_span(&options),
                              .headers = span_text(""),
                              .workdir = span_text("")};
    return root_dependence_in_job(&job, &(struct job_output){0});
}

static bool check_root_dependence(struct span input) {
    bool depends = depends_on_roots(input, ROOT_PREFIX "0/k.cu");
    hold(!depends || span_contains(input, "_FILE") || span_contains(input, "source_location"));
    hold(depends || !depends_on_roots(input, "/k.cu"));
    return depends;
}

static const char link_log[] = "ptxas fatal   : Unresolved extern function '_Z1fx'\n"
                               "error   : Undefined reference to 'cublasDot' in 'a'\n"
                               "error   : Multiple definition of '_ZN1a1gE' in 'b'";
static const char missing_names[] =
    "k.cu(1): error: identifier \"uint\" is undefined\n  /* \xc3\xa9 */ uint a;\n          ^\n\n"
    "k.cu(2): error: namespace \"std\" has no member \"pair\"\n  int64_t std::pair long\n  ^\n";
static const char refused_name[] = "blur<1>\nk\n\n__nv_name_map(2): error: no instance matches\n"
                                   "  #pragma nv_mangled_name blur<1>\n";

/* A file system whose files are the lines of this text. */
static struct span tree;

static void list_tree(const char *path, struct probed_message *file) {
    static struct buffer names;
    SCOPED_BUFFER(kind);
    struct listing_path listing;
    hold(listing_path_read(span_text(path), &listing));
    names.size = 0;
    for (struct span rest = tree; rest.size > 0;) {
        struct span line = span_cut(&rest, '\n');
        if (!span_starts_with(line, listing.folder))
            continue;
        line = span_skip(line, listing.folder.size);
        struct span name = span_cut(&line, '/');
        kind.size = 0;
        if (line.size == 0)
            listing_append_kind(&kind, name);
        if (span_equal(buffer_span(&kind), listing.kind)) {
            listing_append_name(&names, name);
            buffer_append_text(&names, "/");
        }
    }
    *file = (struct probed_message){.state = FILE_REGULAR, .contents = buffer_span(&names)};
}

/* Each line is a file that exists. Misses beside a file fetch listings, which must not rule it
 * out. */
static bool check_listings(struct span input) {
    CLEANUP(absent_paths_free) struct absent_paths absent = {.uses_listings = true};
    const struct probed_message miss = {.state = FILE_ABSENT, .device = DEVICE_OF_CLIENT_FILES};
    bool has_ruled_out = false;
    tree = span_of(input.data, input.size < 1024 ? input.size : 1024);
    if (span_has_nul(tree))
        return false;
    for (struct span rest = tree; rest.size > 0;) {
        struct span line = span_cut(&rest, '\n');
        absent_paths_learn(&absent, line, &miss, list_tree);
        absent_paths_learn(&absent, line, &miss, list_tree);
    }
    for (struct span rest = tree; rest.size > 0;) {
        SCOPED_BUFFER(other);
        struct span line = span_cut(&rest, '\n'), folder = path_directory(line);
        hold(!absent_paths_rule_out(&absent, line));
        buffer_printf(&other, "%.*s/other.h", SPAN_FORMAT(folder));
        has_ruled_out |= absent_paths_rule_out(&absent, buffer_span(&other));
    }
    return has_ruled_out;
}

const struct fuzz_target compiler_targets[] = {
    {"listings", check_listings, TEXT_SEEDS("inc/a.h\ninc/B.H\ninc/sub/vector\n/usr/.x.h\nc.h"),
     NULL},
    {"cubins", check_cubin, NULL, add_cubins},
    {"ptx", check_ptx, TEXT_SEEDS(odd_ptx, ".global .u32 a, b; .entry k() { ret; }"), add_ptx},
    {"link_inputs", check_link_input, TEXT_SEEDS(odd_ptx), add_link_inputs},
    {"link_targets", check_link_targets, TEXT_SEEDS(odd_ptx), add_link_targets},
    {"declarations", check_declarations,
     TEXT_SEEDS("#ifndef A_H\n#if __CUDA_ARCH__ > 900 // new\n__global__ void a() {}\n#elif B\n"
                "__global__ void present() {}\n#else\n__global__ void b() {}\n#endif\n#endif\n",
                "namespace a::b { namespace c = d; template <class T, bool B, int N = (1 > 2)>\n"
                "__global__ void __launch_bounds__(8) t(T *p) noexcept { } }\n"
                "__device__ int v = f(1); __device__ int g(int); __global__ void h();"),
     NULL},
    {"root_dependence", check_root_dependence,
     TEXT_SEEDS("#define INDIRECT HERE\n#define HERE \\\r\n __FILE__ // define '\nint a = "
                "sizeof(FROM_OPTION);",
                "#ifdef __FILE__\n#endif\nauto p = __builtin_FILE();"),
     NULL},
    {"logs", check_log,
     TEXT_SEEDS("k.cu(1): catastrophic error: cannot open source file \"vector\"\n  #include",
                "k.cu(2): error: identifier \"cudaFree\" is undefined\n  int main() {",
                "k.cu(2): error: identifier \"__half\" is undefined\n",
                "k.cu(2): error: incomplete type is not allowed\n  uint8_t x; cublasCreate",
                "ptxas k.ptx, line 3; error   : Feature 'a' requires .target sm_100 or higher",
                "ptxas k.ptx, line 3; error   : 'wgmma' 'tcgen05' not supported on .target",
                link_log, missing_names,
                "#include <cub/cub.cuh>\nBlockScan\na/cub/cub.cuh(1): error: x in JIT mode"),
     NULL},
    {"logged_errors", check_logged_errors, TEXT_SEEDS(missing_names, link_log), NULL},
    {"stand_in_names", check_stand_in_names, TEXT_SEEDS(missing_names), NULL},
    {"name_expressions", check_name_expressions,
     TEXT_SEEDS("img::blur<float, 3>\nvoid k(int *)\n_Z1kPf\n&taps\n::plain\nblur",
                "_ZN3img4blurIfLi3EEEvPT_\nk(const float* __restrict__)", "plain", refused_name),
     NULL},
    {0},
};
