#include "client/runs/launcher/command.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "proto/lease.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/word_sets.h"

/* Those before MAKES have a value. */
enum effect {
    TAKES_VALUE, /* whose role the rule gives */
    NAMES_OUTPUT_FOLDER,
    NAMES_OPTIONS_FILE,
    MAKES, /* a file, whose default name ends with the rule's text */
    LINKS_DEVICE_CODE,
    MAKES_DEPENDENCIES,
    SHAPES_DEPENDENCIES,
    IS_REFUSED, /* for the reason in the rule's text */
};

struct rule {
    const char *names; /* with spaces between them */
    enum effect effect;
    enum word_role role;
    const char *text;
    bool may_be_joined; /* the value may follow with nothing between */
};

#define PRINTS "prints what the compiler does, or how long it takes"
#define KEEPS "keeps temporary files"
#define NO_CODE "makes no object, cubin, fatbin or PTX"

static const struct rule nvcc_rules[] = {
    {"-o --output-file", TAKES_VALUE, WORD_OUTPUT, NULL, false},
    {"-MF --dependency-output", TAKES_VALUE, WORD_DEPENDENCY_FILE, NULL, false},
    {"-MT --dependency-target-name", TAKES_VALUE, WORD_TARGET, NULL, false},
    {"-odir --output-directory", .effect = NAMES_OUTPUT_FOLDER},
    {"-I -L", TAKES_VALUE, WORD_FOLDER, NULL, true},
    {"--include-path -isystem --system-include --library-path -ldir --libdevice-directory",
     .role = WORD_FOLDER},
    {"-include --pre-include -ccbin --compiler-bindir", .role = WORD_FILE},
    {"-optf --options-file", NAMES_OPTIONS_FILE, .role = WORD_FILE},
    {"-Xcompiler --compiler-options -Xlinker --linker-options -Xptxas --ptxas-options -Xnvlink "
     "--nvlink-options -Xarchive --archive-options -Xcudafe -Xcicc -Xfatbin -D -U -x --x",
     .role = WORD_PLAIN},
    {"-c --compile -dc --device-c -dw --device-w", MAKES, .text = ".o"},
    {"-cubin --cubin", MAKES, .text = ".cubin"},
    {"-fatbin --fatbin", MAKES, .text = ".fatbin"},
    {"-ptx --ptx", MAKES, .text = ".ptx"},
    {"-dlink --device-link", .effect = LINKS_DEVICE_CODE},
    {"-MD -MMD --generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile",
     .effect = MAKES_DEPENDENCIES},
    {"-E --preprocess -M -MM --generate-dependencies --generate-nonsystem-dependencies -cuda "
     "--cuda -lib --lib -run --run -optix-ir --optix-ir -ltoir --ltoir -clean --clean-targets "
     "-fdevice-syntax-only --fdevice-syntax-only -h --help -V --version",
     IS_REFUSED, .text = NO_CODE},
    {"-v --verbose -dryrun --dryrun -time --time -fdevice-time-trace --fdevice-time-trace",
     IS_REFUSED, .text = PRINTS},
    {"-keep --keep -save-temps --save-temps", IS_REFUSED, .text = KEEPS},
    {0},
};

static const struct rule ptxas_rules[] = {
    {"-o --output-file", .role = WORD_OUTPUT},
    {"-optf --options-file", NAMES_OPTIONS_FILE, .role = WORD_FILE},
    {"-h --help -V --version", IS_REFUSED, .text = NO_CODE},
    {0},
};

static const struct rule host_rules[] = {
    {"-o", TAKES_VALUE, WORD_OUTPUT, NULL, true},
    {"-MF", TAKES_VALUE, WORD_DEPENDENCY_FILE, NULL, true},
    {"-MT -MQ", TAKES_VALUE, WORD_TARGET, NULL, true},
    {"-I -isystem -iquote -idirafter", TAKES_VALUE, WORD_FOLDER, NULL, true},
    {"-include -imacros", .role = WORD_FILE},
    {"-Xassembler -Xpreprocessor -Xclang -Xlinker -D -U -x", .role = WORD_PLAIN},
    {"-c", MAKES, .text = ".o"},
    {"-MD -MMD", .effect = MAKES_DEPENDENCIES},
    {"-MP", .effect = SHAPES_DEPENDENCIES},
    {"-E -S -M -MM -fsyntax-only --help --version", IS_REFUSED, .text = NO_CODE},
    {"-v -### -time -ftime-report -fmem-report", IS_REFUSED, .text = PRINTS},
    {"-save-temps", IS_REFUSED, .text = KEEPS},
    {0},
};

/* What the options have said so far. */
struct reader {
    struct command *command;
    const struct rule *rules;
    struct span output, dependency_file, output_folder;
    const char *extension;
    bool links_device_code, makes_dependencies, has_options_file;
};

/* Returns the rule for a word, or NULL. `*size` is how much of the word comes before a value. */
static const struct rule *find_rule(const struct rule *rules, struct span word, size_t *size) {
    const struct rule *joined = NULL;
    for (const struct rule *rule = rules; rule->names; rule++) {
        for_each_word (name, rule->names) {
            if (!span_starts_with(word, name))
                continue;
            bool has_equals = word.size > name.size && word.data[name.size] == '=';
            /* For a host compiler, "-o=x" writes the file "=x". */
            if (word.size == name.size || (has_equals && rules != host_rules)) {
                *size = name.size + has_equals;
                return rule;
            }
            if (rule->may_be_joined) {
                *size = name.size;
                joined = rule;
            }
        }
    }
    return joined;
}

PRINTF_LIKE(2) static void refuse(struct command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (command->refusal.size == 0)
        buffer_vprintf(&command->refusal, format, arguments);
    va_end(arguments);
}

static void add_word(struct command *command, struct word word) {
    must(vector_push(&command->words, word));
}

static void read_operand(struct command *command, struct span text) {
    struct stat status;
    bool is_file = text.data[0] != '-' && stat(text.data, &status) == 0 && S_ISREG(status.st_mode);
    if (span_is(text, "-") || span_starts_with(text, span_text("/dev/fd/")) ||
        span_is(text, "/dev/stdin"))
        refuse(command, "it reads its input from a descriptor");
    add_word(command, (struct word){span_text(""), text, is_file ? WORD_INPUT : WORD_PLAIN, false});
}

static void take_value(struct reader *reader, const struct rule *rule, struct word word) {
    if (word.value.size == 0)
        word.role = WORD_PLAIN;
    if (rule->effect == NAMES_OUTPUT_FOLDER)
        reader->output_folder = word.value;
    reader->has_options_file |= rule->effect == NAMES_OPTIONS_FILE;
    if (word.role == WORD_OUTPUT)
        reader->output = word.value;
    if (word.role == WORD_DEPENDENCY_FILE)
        reader->dependency_file = word.value;
    add_word(reader->command, word);
}

/* Returns how many words it has taken. */
static size_t read_word(struct reader *reader, char *const *words) {
    struct command *command = reader->command;
    struct span text = span_text(words[0]), none = span_text("");
    size_t size = 0;
    const struct rule *rule = find_rule(reader->rules, text, &size);
    if (!rule) {
        read_operand(command, text);
        return 1;
    }
    bool takes_value = rule->effect < MAKES;
    bool is_about_outputs = !takes_value || rule->role >= WORD_OUTPUT;
    if (takes_value && (size < text.size || text.data[size - 1] == '=')) {
        take_value(reader, rule,
                   (struct word){span_of(text.data, size), span_skip(text, size), rule->role,
                                 is_about_outputs});
        return 1;
    }
    add_word(command, (struct word){none, text, WORD_PLAIN, is_about_outputs});
    if (takes_value && words[1]) {
        take_value(reader, rule,
                   (struct word){none, span_text(words[1]), rule->role, is_about_outputs});
        return 2;
    }
    /* In "-dc -ptx", the second says what is made. */
    if (rule->effect == MAKES && (!reader->extension || strcmp(reader->extension, ".o") == 0))
        reader->extension = rule->text;
    reader->links_device_code |= rule->effect == LINKS_DEVICE_CODE;
    reader->makes_dependencies |= rule->effect == MAKES_DEPENDENCIES;
    if (rule->effect == IS_REFUSED)
        refuse(command, "%.*s %s", (int)size, text.data, rule->text);
    return 1;
}

static struct span without_extension(struct span path) {
    struct span name = path_file_name(path);
    const char *dot = memrchr(name.data, '.', name.size);
    return dot ? span_of(path.data, (size_t)(dot - path.data)) : path;
}

static void add_output(struct command *command, struct span folder, struct span stem,
                       const char *extension) {
    SCOPED_BUFFER(path);
    buffer_printf(&path, "%.*s%s%.*s%s", SPAN_FORMAT(folder), folder.size > 0 ? "/" : "",
                  SPAN_FORMAT(stem), extension);
    must(vector_push(&command->outputs, must_copy(must_string(&path))));
}

static void name_outputs(const struct reader *reader) {
    struct command *command = reader->command;
    struct span none = span_text("");
    const char *extension = reader->extension ? reader->extension : ".o";
    if (reader->output.size > 0) {
        add_output(command, none, reader->output, "");
    } else if (command->program == PROGRAM_PTXAS) {
        add_output(command, none, span_text("elf"), extension);
    } else if (reader->links_device_code) {
        add_output(command, reader->output_folder, span_text("a_dlink"), extension);
    } else {
        vector_for_each (word, &command->words) {
            if (word->role == WORD_INPUT)
                add_output(command, reader->output_folder,
                           without_extension(path_file_name(word->value)), extension);
        }
    }
    command->has_dependency_file = reader->makes_dependencies;
    if (reader->makes_dependencies && reader->dependency_file.size > 0)
        add_output(command, none, reader->dependency_file, "");
    else if (reader->makes_dependencies)
        add_output(command, none, without_extension(span_text(command->outputs.items[0])), ".d");
}

static bool has_own_target(const struct command *command) {
    bool has_target = false;
    vector_for_each (word, &command->words) {
        if (word->role == WORD_TARGET && span_is(word->value, command->outputs.items[0]))
            return false;
        has_target |= word->role == WORD_TARGET;
    }
    return has_target;
}

void command_read(struct command *command, enum program program, const char *path, char **argv) {
    *command = (struct command){.path = path, .argv = argv, .program = program};
    struct span none = span_text("");
    struct reader reader = {command, .output = none, .dependency_file = none, .output_folder = none,
                            .rules = program == PROGRAM_NVCC    ? nvcc_rules
                                     : program == PROGRAM_PTXAS ? ptxas_rules
                                                                : host_rules};
    for (char **word = argv + 1; *word;)
        word += read_word(&reader, word);
    /* CMake lists the objects of a device link in an options file. The manifest will have them. */
    if (command_first_input(command).size == 0 &&
        !(reader.has_options_file && reader.output.size > 0))
        refuse(command, "its command line names no file to compile");
    else if (!reader.extension && !reader.links_device_code && program != PROGRAM_PTXAS)
        refuse(command, "it links a program or a library; compile with -c first");
    if (command->refusal.size > 0)
        return;
    name_outputs(&reader);
    command->has_own_target = has_own_target(command);
}

void command_free(struct command *command) {
    vector_for_each (output, &command->outputs)
        free(*output);
    vector_free(&command->outputs);
    vector_free(&command->words);
    buffer_free(&command->refusal);
}

struct span command_first_input(const struct command *command) {
    vector_for_each (word, &command->words) {
        if (word->role == WORD_INPUT)
            return word->value;
    }
    return span_text("");
}

const char *command_tool(const struct command *command) {
    return command->program == PROGRAM_NVCC    ? TOOL_NVCC
           : command->program == PROGRAM_PTXAS ? TOOL_PTXAS
                                               : TOOL_HOST_COMPILER;
}

static struct span find_arch(const struct command *command, const char *prefix) {
    size_t longest = strlen(prefix) + sizeof "100a";
    vector_for_each (word, &command->words) {
        const char *start = word->role == WORD_PLAIN ? strstr(word->value.data, prefix) : NULL;
        size_t size = strlen(prefix);
        while (start && size < longest && isalnum((unsigned char)start[size]))
            size++;
        if (start && isdigit((unsigned char)start[strlen(prefix)]))
            return span_of(start, size);
    }
    return span_text("");
}

struct span command_arch(const struct command *command) {
    struct span real = find_arch(command, "sm_");
    return real.size > 0 ? real : find_arch(command, "compute_");
}
