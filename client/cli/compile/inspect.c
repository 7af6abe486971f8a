/* kcache inspect: describes a stored module, or a cubin or PTX file. */
#include <unistd.h>

#include "client/cli/compile/module_report.h"
#include "client/cli/shared/inputs.h"
#include "client/lib/manage/manage.h"
#include "proto/outputs.h"

static const char usage[] =
    "Usage: kcache inspect ID|FILE [--all] [--json]\n"
    "Shows the kernels, variables, undefined symbols, options and headers of a module. Give a\n"
    "cubin or PTX file, or an ID from 'kcache compile' or 'kcache list'. An ID may be shortened.\n"
    "\n"
    "  --all    do not shorten long lists\n"
    "  --json   print everything as JSON\n"
    "\n"
    "Example:\n"
    "  kcache inspect blur.cubin --all\n";

enum { SHORT_LIST = 20 };

static void print_kernel(const kcache_kernel *kernel, bool has_cubin) {
    print_text(stdout, "\nkernel %s\n  symbol      %s\n  parameters  ", kernel->signature,
               kernel->symbol);
    for (size_t i = 0; i < kernel->param_count; i++)
        printf("%s%u B at %u", i ? ", " : "", kernel->params[i].size, kernel->params[i].offset);
    puts(kernel->param_count ? "" : "none");
    if (has_cubin)
        printf("  uses        %u registers, %u B of static shared memory, %u B of local memory\n",
               kernel->registers, kernel->shared_bytes, kernel->local_bytes);
    if (kernel->max_threads)
        printf("  bounds      %u threads a block\n", kernel->max_threads);
}

static const char *global_row(const kcache_module *module, size_t index) {
    static char row[1024];
    size_t size = 0;
    const char *name = kcache_module_global(module, index, NULL, &size);
    snprintf(row, sizeof row, "%.900s, %zu B", name ? name : "", size);
    return name ? row : NULL;
}

static const char *undefined_row(const kcache_module *module, size_t index) {
    return kcache_module_undefined(module, index, NULL);
}

static void print_list(const char *title, const kcache_module *module,
                       const char *(*row_at)(const kcache_module *, size_t), size_t most) {
    size_t count = 0;
    for (const char *row; (row = row_at(module, count)); count++) {
        if (count == 0)
            printf("\n%s\n", title);
        if (count < most)
            print_text(stdout, "  %s\n", row);
    }
    if (count > most)
        printf("  and %zu more; --all shows them\n", count - most);
}

static void print_module(const kcache_module *module, size_t most) {
    SCOPED_BUFFER(outputs);
    bool has_cubin = span_starts_with(span_text(kcache_module_arch(module)), span_text("sm_"));
    module_append_outputs(&outputs, module);
    print_text(stdout, "module %s (%s)\n", kcache_module_id(module), buffer_text(&outputs));
    for (size_t i = 0; i < kcache_module_kernel_count(module); i++)
        print_kernel(kcache_module_kernel(module, i), has_cubin);
    print_list("globals", module, global_row, most);
    print_list("undefined", module, undefined_row, most);
    print_list("options", module, kcache_module_option, most);
    print_list("headers", module, kcache_module_header, most);
}

/* The entry of a keyed result or of a program run has only named outputs. */
static void print_outputs(const kcache_module *entry, bool as_json) {
    SCOPED_JSON(report) = cJSON_CreateObject();
    json_add_text(report, "id", span_text(kcache_module_id(entry)));
    cJSON *list = cJSON_AddArrayToObject(report, "outputs");
    if (!as_json)
        printf("entry %s (a keyed result or a program run)\n\noutputs\n", kcache_module_id(entry));
    struct span rest = manage_outputs_of(entry);
    for (struct named_text output; outputs_next(&rest, &output);) {
        cJSON *item = cJSON_CreateObject();
        json_add_text(item, "name", output.name);
        cJSON_AddNumberToObject(item, "bytes", (double)output.text.size);
        cJSON_AddItemToArray(list, item);
        if (!as_json)
            print_text(stdout, "  %s, %zu B\n", output.name.data, output.text.size);
    }
    if (as_json)
        json_print(report);
}

static kcache_code fetch_module(const char *target, kcache_module **module) {
    SCOPED_BUFFER(contents);
    SCOPED_CLIENT(client);
    struct span digits;
    bool is_id = parse_id_prefix(target, &digits) && access(target, F_OK) != 0;
    if ((!is_id && input_read(target, &contents)) || kcache_connect(NULL, &client))
        return kcache_last_error()->code;
    manage_become_observer(client);
    kcache_link_input image = {target, buffer_text(&contents), contents.size};
    return is_id ? manage_open_by_prefix(client, digits, module)
                 : kcache_import(client, &image, module);
}

int command_inspect(char **argv) {
    const char *target = NULL;
    bool as_json = false, shows_all = false;
    const struct cli_option rules[] = {{"all", .flag = &shows_all},
                                       {"json", .flag = &as_json},
                                       {"help", 'h', .usage = usage},
                                       {0}};
    struct option_parser parser = {"inspect", argv + 1, rules, .is_strict = true};
    while (option_parser_next(&parser)) {
        if (parser.operand && (target || strcmp(parser.operand, "--") == 0))
            return option_parser_refuse(&parser, parser.operand);
        target = target ? target : parser.operand;
    }
    if (parser.status != KEEP_GOING)
        return parser.status;
    if (!target)
        return report_usage("inspect", "give a module's ID, or a cubin or PTX file");
    kcache_module *module = NULL;
    if (fetch_module(target, &module))
        return report_error(kcache_last_error(), as_json);
    if (manage_is_callers_result(module))
        print_outputs(module, as_json);
    else if (as_json)
        module_print_full_json(module);
    else
        print_module(module, shows_all ? SIZE_MAX : SHORT_LIST);
    kcache_module_free(module);
    return EXIT_DONE;
}
