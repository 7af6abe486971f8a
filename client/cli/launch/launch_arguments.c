#include "client/cli/launch/launch_arguments.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "client/cli/launch/npy.h"
#include "client/cli/shared/save.h"
#include "proto/cuda/diagnostics.h"
#include "util/io.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache launch FILE|ID KERNEL [OPTION]... [ARG]... [-- NVRTC-OPTION...]\n"
    "Runs a kernel of a source, cubin or PTX file, or of a module that was compiled before, and\n"
    "prints its buffers and its time on the GPU.\n"
    "\n"
    "  --grid X[,Y[,Z]]     blocks in the grid (default: 1)\n"
    "  --block X[,Y[,Z]]    threads in a block (default: 1)\n"
    "  --cluster X[,Y[,Z]]  blocks in a cluster\n"
    "  --shared BYTES       dynamic shared memory; K stands for 1024\n"
    "  --cooperative        keep all blocks resident, so that the grid can synchronize\n"
    "  --deadline SECONDS   stop the kernel if it runs for longer\n"
    "  --exclusive          run in an executor that no other client shares\n"
    "  --arch ARCH          compile for this arch, such as sm_90a (default: the GPU's)\n"
    "  --compiler NAME      nvrtc, nvcc, or auto (the default): nvcc for what only it compiles\n"
    "  --link FILE          link with this file, as 'kcache compile' does\n"
    "  -o, --output N=FILE  afterwards, write argument N (from 1) to a .npy or a raw file\n"
    "  --json               print the result as JSON\n"
    "\n"
    "Give an ARG for each parameter. A pointer or a reference takes a buffer:\n"
    "  f32=2.5  i32=-7      a scalar\n"
    "  bytes=01000000       a struct, as hex digits in memory order\n"
    "  f32:1024  i32:8x8    a buffer of zeros\n"
    "  f32:1024=1.5         a buffer of one value\n"
    "  f32:=1,2,3           a buffer of these values\n"
    "  @x.npy  f32@x.bin    a buffer from a .npy file, or from raw data\n"
    "The types are " ELEMENT_TYPE_NAMES ".\n"
    "\n"
    "Example:\n"
    "  kcache launch saxpy.cu saxpy --block 4 f32=2 f32:=1,2,3,4 f32:4=10 i32=4 -o 3=y.npy\n";

/* Moves `*text` past the number. */
static bool read_number(const char **text, uint32_t *number) {
    char *end = NULL;
    unsigned long long value = strtoull(*text, &end, 10);
    bool is_valid = isdigit((unsigned char)**text) && value <= UINT32_MAX;
    *number = (uint32_t)value;
    *text = end;
    return is_valid;
}

static const char *read_sides(const char *text, void *target) {
    uint32_t *sides = target;
    sides[1] = sides[2] = 1;
    for (size_t axis = 0; axis < 3 && read_number(&text, &sides[axis]) && sides[axis] > 0; axis++) {
        if (*text == '\0')
            return NULL;
        if (!strchr(",x", *text++))
            break;
    }
    return "one to three counts, such as 256 or 16,16";
}

static const char *read_shared(const char *text, void *bytes) {
    uint32_t count = 0;
    bool is_valid = read_number(&text, &count);
    bool is_in_kib =
        strcasecmp(text, "K") == 0 || strcasecmp(text, "KB") == 0 || strcasecmp(text, "KiB") == 0;
    *(size_t *)bytes = (size_t)count << (is_in_kib ? 10 : 0);
    return is_valid && (is_in_kib || *text == '\0') ? NULL : "a size such as 4096 or 80K";
}

static const char *read_deadline(const char *text, void *milliseconds) {
    char *end = NULL;
    double value = ceil(strtod(text, &end) * 1000);
    if (*end || !(value >= 1 && value <= UINT32_MAX))
        return "seconds, such as 0.5 or 60";
    *(uint32_t *)milliseconds = (uint32_t)value;
    return NULL;
}

/* This process keeps a copy of each array, so an array may take half of the memory at most. */
static size_t most_array_bytes(void) {
    return (size_t)sysconf(_SC_PHYS_PAGES) / 2 * (size_t)sysconf(_SC_PAGESIZE);
}

static int refuse_size(const struct kernel_arg *arg, bool as_json) {
    return report_failure(KCACHE_ERROR_LIMIT, as_json,
                          "%s passes the limit of half this machine's memory for an array",
                          arg->word);
}

static int read_values(struct kernel_arg *arg, struct span values) {
    bool has_more = true;
    while (has_more) {
        has_more = arg->is_buffer && span_contains(values, ",");
        struct span value = has_more ? span_cut(&values, ',') : values;
        if (!element_parse(arg->array.type, value, &arg->array.bytes))
            return report_usage("launch", "in %s, \"%.*s\" is not a value that %s can hold%s",
                                arg->word, SPAN_FORMAT(value), arg->array.type->name,
                                span_contains(value, ",") ? "; a buffer is TYPE:=A,B,C" : "");
    }
    return KEEP_GOING;
}

static int read_struct(struct kernel_arg *arg, const char *digits) {
    struct buffer *bytes = &arg->array.bytes;
    size_t size = strlen(digits) / 2;
    if (!buffer_reserve(bytes, size) || !text_parse_hex(digits, (unsigned char *)bytes->data, size))
        return report_usage("launch", "%s needs two hex digits for each byte", arg->word);
    bytes->size = size;
    return KEEP_GOING;
}

static bool read_shape(struct array *array, const char **text) {
    while (isdigit((unsigned char)**text) && array->dimensions < MOST_DIMENSIONS) {
        char *end = NULL;
        array->shape[array->dimensions++] = strtoull(*text, &end, 10);
        *text = end + (*end == 'x' && isdigit((unsigned char)end[1]));
    }
    return **text == '=' || (**text == '\0' && array->dimensions > 0);
}

/* `text` follows the colon, and is SHAPE, SHAPE=VALUE, SHAPE=A,B,C or =A,B,C. */
static int make_array(struct kernel_arg *arg, const char *text, bool as_json) {
    struct array *array = &arg->array;
    size_t size = 0, unit = array->type->size;
    if (!read_shape(array, &text))
        return report_usage("launch", "in %s, a size such as 1024 or 32x32 must follow the colon",
                            arg->word);
    int status = read_values(arg, span_text(*text ? text + 1 : "0"));
    if (status != KEEP_GOING)
        return status;
    size_t given = array->bytes.size;
    if (array->dimensions == 0)
        array->shape[array->dimensions++] = given / unit;
    if (!array_size(array, &size) || size > most_array_bytes())
        return refuse_size(arg, as_json);
    if (given != unit && given != size)
        return report_usage("launch", "%s lists %zu values for %zu elements", arg->word,
                            given / unit, size / unit);
    if (!buffer_reserve(&array->bytes, size))
        return refuse_size(arg, as_json);
    for (; given < size; given *= 2) /* repeats a single value */
        memcpy(array->bytes.data + given, array->bytes.data,
               given < size - given ? given : size - given);
    array->bytes.size = size;
    return KEEP_GOING;
}

static int read_npy(struct kernel_arg *arg, const char *path, bool as_json) {
    const struct element_type *wanted = arg->array.type;
    const char *problem = npy_read(&arg->array);
    if (problem)
        return report_failure(KCACHE_ERROR_FILE, as_json, "%s %s", path, problem);
    /* npy_append_header saves bfloat16 as uint16. */
    if (wanted && wanted->kind == 'B' && strcmp(arg->array.type->name, "u16") == 0)
        arg->array.type = wanted;
    if (wanted && wanted != arg->array.type)
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s holds %s, not %s; convert it with astype before saving it", path,
                              arg->array.type->name, wanted->name);
    return KEEP_GOING;
}

static int read_array(struct kernel_arg *arg, const char *path, bool as_json) {
    struct array *array = &arg->array;
    int result = strcmp(path, "-") == 0
                     ? fd_read_all(STDIN_FILENO, most_array_bytes(), &array->bytes)
                     : file_read(path, most_array_bytes(), &array->bytes);
    if (result == -EFBIG)
        return refuse_size(arg, as_json);
    if (result < 0)
        return report_file_error(as_json, "read", path, result);
    if (npy_has_magic(buffer_span(&array->bytes)))
        return read_npy(arg, path, as_json);
    if (strcasestr(path, ".npz") && span_starts_with(buffer_span(&array->bytes), span_text("PK")))
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s is an archive of arrays; unzip it, and give the .npy files",
                              path);
    if (npy_has_ending(path))
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s is not a .npy file; write it with np.save, or rename raw data",
                              path);
    array->type = array->type ? array->type : element_type_named(span_text("u8"));
    array->shape[array->dimensions++] = array->bytes.size / array->type->size;
    if (array->bytes.size % array->type->size != 0)
        return report_failure(KCACHE_ERROR_FILE, as_json,
                              "%s has %zu bytes, which is no whole number of %s", path,
                              array->bytes.size, array->type->name);
    return KEEP_GOING;
}

/* Reads `arg->word`, and any file that it names. */
static int read_kernel_arg(struct kernel_arg *arg, bool as_json) {
    struct span type = span_of(arg->word, strcspn(arg->word, "=:@"));
    char mark = arg->word[type.size];
    const char *rest = arg->word + type.size + (mark != '\0');
    arg->array.type = element_type_named(type);
    arg->is_buffer = mark != '=';
    if (mark == '=' && span_is(type, "bytes"))
        return read_struct(arg, rest);
    if (mark == '@' && (arg->array.type || type.size == 0))
        return read_array(arg, rest, as_json);
    if (mark == '\0')
        return report_usage("launch",
                            "\"%s\" needs a type: i32=7 is a scalar, f32:1024 a buffer of zeros, "
                            "and @x.npy a buffer from a file",
                            arg->word);
    if (!arg->array.type)
        return report_usage("launch", "in %s, \"%.*s\" is not a type; the types are %s", arg->word,
                            SPAN_FORMAT(type), ELEMENT_TYPE_NAMES);
    return arg->is_buffer ? make_array(arg, rest, as_json) : read_values(arg, span_text(rest));
}

static int assign_output(struct launch_arguments *arguments, const char *output) {
    const char *path = output;
    uint32_t position = 0;
    if (!read_number(&path, &position) || *path++ != '=' || *path == '\0')
        return report_usage("launch", "-o takes an argument's position and a file, as in 3=y.npy");
    struct kernel_arg *arg =
        position - 1 < arguments->args.count ? &arguments->args.items[position - 1] : NULL;
    if (!arg || !arg->is_buffer)
        return report_usage("launch", "-o %s: argument %u is not a buffer; arguments count from 1",
                            output, position);
    vector_for_each (other, &arguments->args) {
        if (other->output_path && (other == arg || is_same_destination(other->output_path, path)))
            return report_usage("launch", "-o %s repeats an argument or a file", output);
    }
    vector_for_each (file, &arguments->files) {
        if (is_same_file(*file, path))
            return report_usage("launch", "-o %s would overwrite the source", output);
    }
    if (strcmp(path, "-") == 0)
        return report_usage("launch", "standard output is for the report; give -o a file");
    int result = check_destination(path);
    if (result < 0)
        return report_file_error(arguments->as_json, "write", path, result);
    arg->output_path = path;
    return KEEP_GOING;
}

int launch_arguments_read(struct launch_arguments *arguments, char **argv) {
    CLEANUP(vector_free) word_vector outputs = {0};
    CLEANUP(vector_free) word_vector operands = {0};
    kcache_launch_options *options = &arguments->options;
    bool is_cooperative = false, is_exclusive = false;
    const struct cli_option rules[] = {
        {"grid", .read = read_sides, .target = options->grid},
        {"block", .read = read_sides, .target = options->block},
        {"cluster", .read = read_sides, .target = options->cluster},
        {"shared", .read = read_shared, .target = &options->shared_bytes},
        {"deadline", .read = read_deadline, .target = &options->deadline_ms},
        {"cooperative", .flag = &is_cooperative},
        {"exclusive", .flag = &is_exclusive},
        {"arch", .text = &arguments->arch},
        {"compiler", .read = read_compiler, .target = &arguments->compiler_flag},
        {"link", .list = &arguments->files},
        {"output", 'o', .list = &outputs},
        {"json", .flag = &arguments->as_json},
        {"help", 'h', .usage = usage},
        {0},
    };
    struct option_parser parser = {"launch", argv + 1, rules, .hint = "NVRTC's own go after --",
                                   .number_hint = "a scalar needs its type, as in i32=-7"};
    *arguments = (struct launch_arguments){.options = KCACHE_LAUNCH_OPTIONS_INIT,
                                           .gpu_options = KCACHE_GPU_OPTIONS_INIT,
                                           .compiler_flag = KCACHE_REQUEST_AUTO};
    require_memory(vector_push(&arguments->files, NULL)); /* FILE may follow a --link */
    int status = option_parser_read_all(&parser, &operands);
    if (status != KEEP_GOING)
        return status;
    if (operands.count < 2)
        return report_usage("launch", "give a FILE or a module's ID, and the KERNEL to run");
    arguments->files.items[0] = operands.items[0];
    arguments->kernel = operands.items[1];
    for (size_t i = 2; i < operands.count; i++)
        vector_push(&arguments->args, (struct kernel_arg){.word = operands.items[i]});
    while (*parser.words)
        vector_push(&arguments->compile_options, *parser.words++);
    require_memory(!arguments->args.failed && !arguments->compile_options.failed);
    options->flags = is_cooperative ? KCACHE_LAUNCH_COOPERATIVE : 0;
    arguments->gpu_options.flags = is_exclusive ? KCACHE_GPU_EXCLUSIVE : 0;
    for (size_t i = 0; status == KEEP_GOING && i < arguments->args.count; i++)
        status = read_kernel_arg(&arguments->args.items[i], arguments->as_json);
    for (size_t i = 0; status == KEEP_GOING && i < outputs.count; i++)
        status = assign_output(arguments, outputs.items[i]);
    return status;
}

void launch_arguments_free(struct launch_arguments *arguments) {
    vector_for_each (arg, &arguments->args)
        buffer_free(&arg->array.bytes);
    vector_free(&arguments->args);
    vector_free(&arguments->files);
    vector_free(&arguments->compile_options);
}

/* Signedness is ignored: an unsigned parameter gives the signed type. Others give NULL. */
static const struct element_type *type_of_parameter(struct span parameter) {
    static const char *const names[][2] = {
        {"float", "f32"}, {"double", "f64"}, {"__half", "f16"}, {"__nv_bfloat16", "bf16"},
        {"short", "i16"}, {"int", "i32"},    {"long", "i64"},   {"long long", "i64"},
    };
    SCOPED_BUFFER(plain);
    text_append_replacing(&plain, parameter, span_text(" const"), span_text(""));
    struct span name = span_trim(buffer_span(&plain), " ");
    name.size -= name.size > 0 && strchr("*&", name.data[name.size - 1]);
    span_strip(&name, "unsigned ");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (span_is(name, names[i][0]))
            return element_type_named(span_text(names[i][1]));
    }
    return NULL;
}

/* Takes the last parameter off a list whose closing parenthesis is gone. */
static struct span take_last_parameter(struct span *list) {
    size_t start = list->size;
    for (int depth = 0; start > 0 && (depth > 0 || !strchr(",(", list->data[start - 1])); start--)
        depth += (strchr(">)", list->data[start - 1]) != NULL) -
                 (strchr("<(", list->data[start - 1]) != NULL);
    struct span parameter = span_skip(*list, start);
    list->size = start - (start > 0);
    return span_trim(parameter, " ");
}

static bool fits(const struct element_type *given, const struct element_type *wanted) {
    bool is_raw_bytes = given->kind == 'u' && given->size == 1;
    char kind = (char)(given->kind == 'u' ? 'i' : given->kind == 'c' ? 'f' : given->kind);
    return is_raw_bytes ||
           (kind == wanted->kind && given->size == wanted->size * (given->kind == 'c' ? 2 : 1));
}

void append_type_warnings(struct buffer *out, const kcache_kernel *kernel,
                          const struct launch_arguments *arguments) {
    struct span list = span_text(kernel->signature);
    if (list.size == 0 || list.data[--list.size] != ')' ||
        arguments->args.count != kernel->param_count)
        return;
    for (size_t position = arguments->args.count; position > 0; position--) {
        struct span parameter = take_last_parameter(&list);
        const struct element_type *wanted = type_of_parameter(parameter);
        const struct element_type *given = arguments->args.items[position - 1].array.type;
        if (wanted && given && !fits(given, wanted))
            buffer_printf(
                out, WARNING_PREFIX "argument %zu is %s, but %s takes %.*s there; make it %s\n",
                position, given->name, kernel->name, SPAN_FORMAT(parameter), wanted->name);
    }
}
