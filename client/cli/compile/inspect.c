/* kcache inspect: all that is known of a stored module, or of a cubin or PTX file. */
#include <errno.h>
#include <unistd.h>

#include "client/cli/shared/module_report.h"
#include "client/cli/store/manage_arguments.h"
#include "client/lib/base/deadline.h"
#include "client/lib/exchange.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache inspect ID|FILE [--all] [--json]\n"
    "Shows the kernels, variables, undefined symbols, options and headers of a module: a cubin or\n"
    "PTX file, or one whose ID 'kcache compile' or 'kcache list' gave. An ID's start will do.\n"
    "\n"
    "  --all    do not shorten long lists\n"
    "  --json   print all of it as JSON\n"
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
        SCOPED_BUFFER(line);
        if (count == 0)
            printf("\n%s\n", title);
        text_append_line(&line, span_text(row));
        if (count < most)
            printf("  %s\n", buffer_text(&line));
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

struct id_search {
    struct rpc rpc;
    char id[2 * MODULE_ID_BYTES + 1];
};

static int take_found_id(struct rpc *rpc, struct span payload) {
    struct progress_message progress;
    struct entry_record entry;
    if (wire_decode(payload, &progress_schema, &progress) < 0)
        return -EBADMSG;
    if (wire_list_next_message(&progress.entries, &entry_record_schema, &entry) &&
        entry.id.size == MODULE_ID_BYTES)
        text_write_hex(CONTAINER_OF(rpc, struct id_search, rpc)->id, entry.id);
    return 0;
}

/* A whole id is not looked up in the store, as its module may be in memory alone. */
static kcache_code open_by_start(kcache_client *client, struct span digits,
                                 kcache_module **module) {
    SCOPED_BUFFER(ids);
    struct id_search search = {.rpc = {.type = MESSAGE_MANAGE, .take_progress = take_found_id}};
    memcpy(search.id, digits.data, digits.size);
    if (digits.size == sizeof search.id - 1)
        return kcache_open(client, search.id, module);
    wire_list_add(&ids, digits);
    wire_encode(&search.rpc.payload, &manage_schema,
                &(struct manage_message){.action = MANAGE_LIST, .ids = buffer_span(&ids)});
    if (ids.failed || search.rpc.payload.failed)
        search.rpc.error = error_no_memory();
    exchange(client, &search.rpc, 1, NO_DEADLINE);
    kcache_code code = search.rpc.error ? error_raise(error_copy(search.rpc.error))
                                        : kcache_open(client, search.id, module);
    rpc_free(&search.rpc);
    return code;
}

/* KEEP_GOING, or the exit status. */
static int fetch(const char *target, bool as_json, kcache_module **module) {
    SCOPED_BUFFER(contents);
    struct span digits;
    bool is_id = read_id_start(target, &digits) && access(target, F_OK) != 0;
    int status = is_id ? KEEP_GOING : read_input(target, as_json, &contents);
    if (status != KEEP_GOING)
        return status;
    kcache_client *client = NULL;
    kcache_link_input image = {target, buffer_text(&contents), contents.size};
    if (kcache_connect(NULL, &client))
        return report_error(kcache_last_error(), as_json);
    client->is_observer = true;
    if (is_id ? open_by_start(client, digits, module) : kcache_import(client, &image, module))
        status = report_error(kcache_last_error(), as_json);
    kcache_disconnect(client);
    return status;
}

int command_inspect(int argc, char **argv) {
    const char *target = NULL;
    bool as_json = false;
    size_t most = SHORT_LIST;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
            return print_usage(usage);
        if (strcmp(argv[i], "--json") == 0)
            as_json = true;
        else if (strcmp(argv[i], "--all") == 0)
            most = SIZE_MAX;
        else if (target || (argv[i][0] == '-' && argv[i][1]))
            return report_usage("inspect", "%s is not an option", argv[i]);
        else
            target = argv[i];
    }
    if (!target)
        return report_usage("inspect", "give a module's ID, or a cubin or PTX file");
    kcache_module *module = NULL;
    int status = fetch(target, as_json, &module);
    if (status != KEEP_GOING)
        return status;
    if (as_json)
        json_print(module_describe(module));
    else
        print_module(module, most);
    kcache_module_free(module);
    return EXIT_DONE;
}
