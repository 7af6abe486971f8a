#include "client/cli/launch/launch_arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "client/cli/shared/save.h"

static const char usage[] =
    "Usage: kcache launch FILE|ID KERNEL [OPTION]... [ARG]... [-- NVRTC-OPTION...]\n"
    "Runs a kernel of a source, cubin or PTX file, or of a module that was compiled before, and\n"
    "prints its buffers and its time on the GPU.\n"
    "\n"
    "  --grid X[,Y[,Z]]     blocks (1)\n"
    "  --block X[,Y[,Z]]    threads in a block (1)\n"
    "  --cluster X[,Y[,Z]]  blocks in a cluster\n"
    "  --shared BYTES       dynamic shared memory; K stands for 1024\n"
    "  --cooperative        keep all blocks resident, so that the grid can synchronize\n"
    "  --deadline SECONDS   stop the kernel if it runs for longer\n"
    "  --exclusive          run in an executor that no other client shares\n"
    "  --arch ARCH          compile for this arch, such as sm_90a (the GPU's)\n"
    "  --link FILE          link it with FILE, as 'kcache compile' does\n"
    "  -o, --output N=FILE  afterwards, write argument N (from 1) to a .npy or a raw file\n"
    "  --json               print the result as JSON\n"
    "\n"
    "An ARG for each parameter; a pointer or a reference takes a buffer:\n"
    "  f32=2.5  i32=-7      a scalar\n"
    "  bytes=01000000       a struct, as hex digits in memory order\n"
    "  f32:1024  i32:8x8    a buffer of zeros\n"
    "  f32:1024=1.5         a buffer of one value\n"
    "  f32:=1,2,3           a buffer of these values\n"
    "  @x.npy  f32@x.bin    a buffer from a .npy file, or from raw data\n"
    "The types are %s.\n"
    "\n"
    "Example:\n"
    "  kcache launch saxpy.cu saxpy --block 4 f32=2 f32:=1,2,3,4 f32:4=10 i32=4 -o 3=y.npy\n";

void launch_arguments_free(struct launch_arguments *arguments) {
    for (size_t i = 0; i < arguments->arg_count; i++)
        buffer_free(&arguments->args[i].array.bytes);
    free(arguments->args);
    free(arguments->files);
    free(arguments->outputs);
}

/* Moves `*text` past it. */
static bool read_number(const char **text, uint32_t *number) {
    char *end = NULL;
    unsigned long long value = strtoull(*text, &end, 10);
    bool is_valid = isdigit((unsigned char)**text) && value <= UINT32_MAX;
    *number = (uint32_t)value;
    *text = end;
    return is_valid;
}

static int read_sides(uint32_t sides[3], const char *flag) {
    const char *text = optarg;
    sides[1] = sides[2] = 1;
    for (size_t axis = 0; axis < 3 && read_number(&text, &sides[axis]) && sides[axis] > 0; axis++) {
        if (*text == '\0')
            return KEEP_GOING;
        if (!strchr(",x", *text++))
            break;
    }
    return report_usage("launch", "%s takes one to three counts, such as 256 or 16,16, not \"%s\"",
                        flag, optarg);
}

static int read_shared(size_t *bytes) {
    const char *text = optarg;
    uint32_t count = 0;
    bool is_valid = read_number(&text, &count);
    bool is_in_kib =
        strcasecmp(text, "K") == 0 || strcasecmp(text, "KB") == 0 || strcasecmp(text, "KiB") == 0;
    *bytes = (size_t)count << (is_in_kib ? 10 : 0);
    return is_valid && (is_in_kib || *text == '\0')
               ? KEEP_GOING
               : report_usage("launch", "--shared takes a size such as 4096 or 80K, not \"%s\"",
                              optarg);
}

static int read_deadline(uint32_t *milliseconds) {
    char *end = NULL;
    double value = ceil(strtod(optarg, &end) * 1000);
    if (*end || !(value >= 1 && value <= UINT32_MAX))
        return report_usage("launch", "--deadline takes seconds, such as 0.5 or 60, not \"%s\"",
                            optarg);
    *milliseconds = (uint32_t)value;
    return KEEP_GOING;
}

static void add_word(struct launch_arguments *arguments, const char *word) {
    if (!arguments->files[0])
        arguments->files[0] = word;
    else if (!arguments->kernel)
        arguments->kernel = word;
    else
        arguments->args[arguments->arg_count++].word = word;
}

/* `word` is the argument as it was typed. */
static int read_flag(struct launch_arguments *arguments, int flag, const char *word) {
    switch (flag) {
    case 1:
        add_word(arguments, optarg);
        return KEEP_GOING;
    case 'G':
        return read_sides(arguments->options.grid, "--grid");
    case 'B':
        return read_sides(arguments->options.block, "--block");
    case 'C':
        return read_sides(arguments->options.cluster, "--cluster");
    case 'S':
        return read_shared(&arguments->options.shared_bytes);
    case 'D':
        return read_deadline(&arguments->options.deadline_ms);
    case 'P':
        arguments->options.flags |= KCACHE_LAUNCH_COOPERATIVE;
        return KEEP_GOING;
    case 'X':
        arguments->gpu_options.flags |= KCACHE_GPU_EXCLUSIVE;
        return KEEP_GOING;
    case 'A':
        arguments->arch = optarg;
        return KEEP_GOING;
    case 'L':
        arguments->files[arguments->file_count++] = optarg;
        return KEEP_GOING;
    case 'o':
        arguments->outputs[arguments->output_count++] = optarg;
        return KEEP_GOING;
    case 'J':
        arguments->as_json = true;
        return KEEP_GOING;
    case 'h':
        printf(usage, element_type_names);
        return EXIT_DONE;
    case ':':
        return report_usage("launch", "%s needs a value", word);
    default:
        return report_usage("launch", "%s is not an option; %s", word,
                            isdigit((unsigned char)word[1])
                                ? "a scalar needs its type, as in i32=-7"
                                : "NVRTC's own go after --");
    }
}

static int assign_output(struct launch_arguments *arguments, const char *output) {
    const char *path = output;
    uint32_t position = 0;
    if (!read_number(&path, &position) || *path++ != '=' || *path == '\0')
        return report_usage("launch", "-o takes an argument's position and a file, as in 3=y.npy");
    struct kernel_arg *arg =
        position - 1 < arguments->arg_count ? &arguments->args[position - 1] : NULL;
    if (!arg || !arg->is_buffer)
        return report_usage("launch", "-o %s: argument %u is not a buffer; they count from 1",
                            output, position);
    for (size_t i = 0; i < arguments->arg_count; i++) {
        const char *other = arguments->args[i].output_path;
        if (other && (&arguments->args[i] == arg || is_same_destination(other, path)))
            return report_usage("launch", "-o %s repeats an argument or a file", output);
    }
    for (size_t i = 0; i < arguments->file_count; i++) {
        if (is_same_file(arguments->files[i], path))
            return report_usage("launch", "-o %s would overwrite the source", output);
    }
    if (strcmp(path, "-") == 0)
        return report_usage("launch", "standard output is for the report; give -o a file");
    int result = check_destination(path);
    if (result < 0)
        return report_failure(KCACHE_ERROR_FILE, arguments->as_json, "cannot write %s: %s", path,
                              strerror(-result));
    arg->output_path = path;
    return KEEP_GOING;
}

int launch_arguments_read(struct launch_arguments *arguments, int argc, char **argv) {
    static const struct option flags[] = {
        {"grid", required_argument, NULL, 'G'},
        {"block", required_argument, NULL, 'B'},
        {"cluster", required_argument, NULL, 'C'},
        {"shared", required_argument, NULL, 'S'},
        {"deadline", required_argument, NULL, 'D'},
        {"cooperative", no_argument, NULL, 'P'},
        {"exclusive", no_argument, NULL, 'X'},
        {"link", required_argument, NULL, 'L'},
        {"output", required_argument, NULL, 'o'},
        {"json", no_argument, NULL, 'J'},
        {"arch", required_argument, NULL, 'A'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *arguments = (struct launch_arguments){.options = KCACHE_LAUNCH_OPTIONS_INIT,
                                           .gpu_options = KCACHE_GPU_OPTIONS_INIT,
                                           .files = calloc((size_t)argc, sizeof(char *)),
                                           .outputs = calloc((size_t)argc, sizeof(char *)),
                                           .args = calloc((size_t)argc, sizeof(struct kernel_arg)),
                                           .file_count = 1};
    if (!arguments->files || !arguments->outputs || !arguments->args)
        return report_failure(KCACHE_ERROR_MEMORY, false, "out of memory");
    int status = KEEP_GOING;
    opterr = 0;
    for (int flag, word = 1;
         status == KEEP_GOING && (flag = getopt_long(argc, argv, "-:o:h", flags, NULL)) != -1;
         word = optind)
        status = read_flag(arguments, flag, argv[word]);
    arguments->compile_options = (const char *const *)argv + optind;
    arguments->compile_option_count = (size_t)(argc - optind);
    if (status == KEEP_GOING && !arguments->kernel)
        return report_usage("launch", "give a FILE or a module's ID, and the KERNEL to run");
    for (size_t i = 0; status == KEEP_GOING && i < arguments->arg_count; i++)
        status = kernel_arg_read(&arguments->args[i], arguments->as_json);
    for (size_t i = 0; status == KEEP_GOING && i < arguments->output_count; i++)
        status = assign_output(arguments, arguments->outputs[i]);
    return status;
}
