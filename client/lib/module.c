#include "client/lib/module.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/cuda/kernel_names.h"
#include "util/text.h"

static kcache_error *malformed(void) {
    return error_new(KCACHE_ERROR_PROTOCOL, "the daemon sent a malformed module");
}

static void free_kernels(kcache_module *module) {
    if (!module->original || module->kernels != module->original->kernels)
        free(module->kernels);
}

kcache_error *module_read_kernels(kcache_module *module) {
    struct kernel_record record;
    size_t param_count = 0;
    struct span rest = module->body.kernels;
    free_kernels(module);
    module->kernels = NULL;
    module->kernel_count = 0;
    for (; wire_list_next_message(&rest, &kernel_schema, &record); module->kernel_count++)
        param_count += wire_list_count(record.params);
    if (rest.size > 0)
        return malformed();
    module->kernels = malloc(module->kernel_count * sizeof(kcache_kernel) +
                             param_count * sizeof(kcache_param) + 1);
    if (!module->kernels)
        return error_no_memory();

    kcache_kernel *kernel = module->kernels;
    kcache_param *next_param = (kcache_param *)(kernel + module->kernel_count);
    for (rest = module->body.kernels; wire_list_next_message(&rest, &kernel_schema, &record);
         kernel++) {
        *kernel = (kcache_kernel){.name = record.name.data,
                                  .symbol = record.symbol.data,
                                  .signature = record.signature.data,
                                  .params = next_param,
                                  .max_threads = (uint32_t)record.max_threads,
                                  .registers = (uint32_t)record.registers,
                                  .shared_bytes = (uint32_t)record.shared_bytes,
                                  .local_bytes = (uint32_t)record.local_bytes};
        for (struct param_record param;
             wire_list_next_message(&record.params, &param_schema, &param); kernel->param_count++)
            *next_param++ = (kcache_param){(uint32_t)param.offset, (uint32_t)param.size};
    }
    return NULL;
}

static kcache_error *map_body(kcache_module *module, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_size <= 0)
        return malformed();
    void *mapping = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return error_no_memory();
    module->bytes = span_of(mapping, (size_t)status.st_size);
    module->is_mapped = true;
    return NULL;
}

/* A module's outputs are fields with tags, and the outputs of a caller's job are a list. */
static kcache_error *read_body(kcache_module *module) {
    struct span rest = module->bytes;
    module->is_callers_result = rest.size == 0 || wire_list_next(&rest, &(struct span){0});
    struct span body = module->is_callers_result ? span_text("") : module->bytes;
    return wire_skim(body, &module_body_schema, &module->body) < 0 ? malformed() : NULL;
}

kcache_error *module_from_frame(const struct frame *frame, struct module_message *message,
                                kcache_module **out) {
    if (wire_decode(frame->payload, &module_schema, message) < 0 ||
        message->id.size != MODULE_ID_BYTES)
        return malformed();
    kcache_module *module = malloc(sizeof *module + message->body.size);
    if (!module)
        return error_no_memory();
    *module = (kcache_module){.references = 1,
                              .explanation = "",
                              .origin = (kcache_origin)message->origin,
                              .compile_us = message->compile_us,
                              .bytes = span_of(module + 1, message->body.size)};
    memcpy(module + 1, message->body.data, message->body.size);
    text_write_hex(module->id, message->id);

    kcache_error *error = frame->fd >= 0 ? map_body(module, frame->fd) : NULL;
    if (!error)
        error = read_body(module);
    if (!error)
        error = module_read_kernels(module);
    if (error)
        kcache_module_free(module);
    else
        *out = module;
    return error;
}

int module_share_lists(kcache_module *module, const struct module_message *message,
                       struct shared_lists_owner *owner) {
    if (message->omitted_lists && (!owner->module || message->is_to_be_kept))
        return -EBADMSG;
    if (!module)
        return message->is_to_be_kept ? -ENOMEM : 0;
    for (size_t i = 0; i < SHARED_LISTS; i++) {
        if (message->is_to_be_kept)
            owner->lists[i] = *body_shared_list(&module->body, i);
        else if (message->omitted_lists >> i & 1)
            *body_shared_list(&module->body, i) = owner->lists[i];
    }
    if (message->omitted_lists)
        module->shared_lists_owner = module_ref(owner->module);
    if (message->is_to_be_kept) {
        kcache_module_free(owner->module);
        owner->module = module_ref(module);
    }
    return 0;
}

kcache_module *module_clone(kcache_module *original, kcache_origin origin) {
    assert(!original->original);
    kcache_module *clone = malloc(sizeof *clone);
    if (!clone)
        return NULL;
    *clone = (kcache_module){.references = 1,
                             .origin = origin,
                             .compile_us = original->compile_us,
                             .bytes = original->bytes,
                             .original = module_ref(original),
                             .body = original->body,
                             .explanation = "",
                             .kernels = original->kernels,
                             .kernel_count = original->kernel_count};
    memcpy(clone->id, original->id, sizeof clone->id);
    return clone;
}

kcache_module *module_ref(const kcache_module *module) {
    kcache_module *shared = (kcache_module *)module;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

// NOLINTNEXTLINE(misc-no-recursion): the longest chain is clone, original, owner of shared lists
void kcache_module_free(kcache_module *module) {
    if (!module || atomic_fetch_sub(&module->references, 1) > 1)
        return;
    if (module->is_mapped)
        munmap((void *)module->bytes.data, module->bytes.size);
    for (size_t i = 0; i < OWN_END; i++)
        buffer_free(&module->personalized[i]);
    for (size_t i = 0; i < MODULE_LISTS; i++)
        list_index_free(module->indexes[i]);
    free_kernels(module);
    kcache_module_free(module->original);
    kcache_module_free(module->shared_lists_owner);
    free(module);
}

const char *kcache_module_id(const kcache_module *module) {
    return module->id;
}

const char *kcache_module_arch(const kcache_module *module) {
    return module->body.arch.data;
}

kcache_origin kcache_module_origin(const kcache_module *module) {
    return module->origin;
}

const char *kcache_origin_name(kcache_origin origin) {
    static const char *const names[] = {"unknown", "compiled", "joined",
                                        "memory",  "disk",     "remote"};
    return names[(size_t)origin < COUNT_OF(names) ? origin : 0];
}

double kcache_module_compile_seconds(const kcache_module *module) {
    return (double)module->compile_us / 1e6;
}

const void *kcache_module_output(const kcache_module *module, kcache_output output, size_t *size) {
    const struct module_body *body = &module->body;
    struct span outputs[] = {
        [KCACHE_OUTPUT_IMAGE] = body->image.size   ? body->image
                                : body->cubin.size ? body->cubin
                                : body->ptx.size   ? body->ptx
                                : body->ltoir.size ? body->ltoir
                                                   : body->tile_ir,
        [KCACHE_OUTPUT_CUBIN] = body->cubin,
        [KCACHE_OUTPUT_PTX] = body->ptx,
        [KCACHE_OUTPUT_LTOIR] = body->ltoir,
        [KCACHE_OUTPUT_TILEIR] = body->tile_ir,
    };
    struct span chosen = (size_t)output < COUNT_OF(outputs) ? outputs[output] : span_text("");
    if (size)
        *size = chosen.size;
    return chosen.size ? chosen.data : NULL;
}

const char *kcache_module_log(const kcache_module *module, size_t *size) {
    if (size)
        *size = module->body.log.size;
    return module->body.log.data;
}

const char *kcache_module_explanation(const kcache_module *module) {
    return module->explanation;
}

static struct span list_of(const kcache_module *module, enum module_list which) {
    const struct module_body *body = &module->body;
    const struct span lists[] = {
        [LIST_KERNELS] = body->kernels,       [LIST_GLOBALS] = body->globals,
        [LIST_LOWERED] = body->lowered_names, [LIST_UNDEFINED] = body->undefined,
        [LIST_OPTIONS] = body->options,       [LIST_HEADERS] = body->headers};
    return lists[which];
}

/* Threads that race here each build the index, and the first to finish wins. The index may be NULL,
 * in which case callers search the list itself. */
static struct list_index *index_of(const kcache_module *module, enum module_list which) {
    struct span list = list_of(module, which);
    if (module->original && list_of(module->original, which).data == list.data)
        module = module->original;
    _Atomic(struct list_index *) *place = &((kcache_module *)module)->indexes[which];
    struct list_index *kept = *place;
    if (kept)
        return kept;
    struct list_index *made = which == LIST_KERNELS   ? names_index_kernels(list)
                              : which == LIST_GLOBALS ? names_index_globals(list)
                              : which == LIST_LOWERED ? names_index_texts(list)
                                                      : list_index_new(list, NULL);
    if (!made || atomic_compare_exchange_strong(place, &kept, made))
        return made;
    list_index_free(made);
    return kept;
}

/* Past the last item, the span's data is NULL. */
static struct span item_at(const kcache_module *module, enum module_list which, size_t index) {
    return list_item_at(list_of(module, which), index > 0 ? index_of(module, which) : NULL, index);
}

const char *kcache_module_option(const kcache_module *module, size_t index) {
    return item_at(module, LIST_OPTIONS, index).data;
}

const char *kcache_module_header(const kcache_module *module, size_t index) {
    return item_at(module, LIST_HEADERS, index).data;
}

static const char *read_variable(struct span item, const char **symbol, size_t *size) {
    struct global_record global;
    if (!item.data || wire_decode(item, &global_schema, &global) < 0)
        return NULL;
    if (symbol)
        *symbol = global.symbol.data;
    if (size)
        *size = global.size;
    return global.name.data;
}

const char *kcache_module_global(const kcache_module *module, size_t index, const char **symbol,
                                 size_t *size) {
    return read_variable(item_at(module, LIST_GLOBALS, index), symbol, size);
}

const char *kcache_module_undefined(const kcache_module *module, size_t index,
                                    const char **symbol) {
    return read_variable(item_at(module, LIST_UNDEFINED, index), symbol, NULL);
}

const char *kcache_module_lowered_name(const kcache_module *module, const char *expression) {
    struct module_names names = {.body = &module->body, .lowered = index_of(module, LIST_LOWERED)};
    return expression ? names_lowered(&names, expression) : NULL;
}

const char *module_lowered_exactly(const kcache_module *module, const char *expression) {
    return names_find_text(module->body.lowered_names, index_of(module, LIST_LOWERED),
                           span_text(expression), span_equal)
        .data;
}

kcache_error *module_check_loadable(const kcache_module *module) {
    const char *undefined = kcache_module_undefined(module, 0, NULL);
    if (undefined)
        return error_new(KCACHE_ERROR_LINK,
                         "the module cannot be loaded while %s is undefined; link "
                         "it with the file that defines that",
                         undefined);
    bool has_code = module->body.cubin.size + module->body.ptx.size + module->body.image.size > 0;
    if (!has_code && module->body.tile_ir.size > 0)
        return error_new(KCACHE_ERROR_INVALID,
                         "the module holds only Tile IR, which kcache cannot launch; take it with "
                         "KCACHE_OUTPUT_TILEIR or --emit tileir, and give it to the driver");
    if (!has_code)
        return error_new(KCACHE_ERROR_LINK,
                         "the module holds only LTO-IR, which did not link by itself; "
                         "give it its link inputs, or add -dlink to see what it lacks");
    return NULL;
}

struct span module_image(const kcache_module *module) {
    struct span image;
    image.data = kcache_module_output(module, KCACHE_OUTPUT_IMAGE, &image.size);
    return image;
}

/* Equal ids are not enough: any-names change the tables, and a recompile can change __TIME__. */
bool module_is_same(const kcache_module *a, const kcache_module *b) {
    return strcmp(a->id, b->id) == 0 && span_equal(a->body.kernels, b->body.kernels) &&
           span_equal(a->body.globals, b->body.globals) &&
           span_equal(module_image(a), module_image(b));
}

static kcache_error *not_found(const struct buffer *problem) {
    if (problem->failed)
        return error_no_memory();
    return error_with_log(KCACHE_ERROR_NOT_FOUND, buffer_span(problem), span_text(""));
}

kcache_error *module_find_kernel(const kcache_module *module, const char *name, size_t *index) {
    SCOPED_BUFFER(problem);
    struct kernel_record kernel;
    struct module_names names = {.body = &module->body,
                                 .kernels = index_of(module, LIST_KERNELS),
                                 .lowered = index_of(module, LIST_LOWERED)};
    return names_find_kernel(&names, name, index, &kernel, &problem) ? NULL : not_found(&problem);
}

kcache_error *module_find_global(const kcache_module *module, const char *name,
                                 struct global_record *global) {
    SCOPED_BUFFER(problem);
    struct module_names names = {.body = &module->body,
                                 .globals = index_of(module, LIST_GLOBALS),
                                 .lowered = index_of(module, LIST_LOWERED)};
    return names_find_global(&names, name, global, &problem) ? NULL : not_found(&problem);
}

kcache_code kcache_module_find_kernel(const kcache_module *module, const char *name,
                                      const kcache_kernel **kernel) {
    size_t index = 0;
    if (!module || !name || !kernel)
        return FAIL(KCACHE_ERROR_INVALID, "kcache_module_find_kernel got a NULL argument");
    kcache_error *error = module_find_kernel(module, name, &index);
    if (!error)
        *kernel = &module->kernels[index];
    return error_raise(error);
}

size_t kcache_module_kernel_count(const kcache_module *module) {
    return module->kernel_count;
}

const kcache_kernel *kcache_module_kernel(const kcache_module *module, size_t index) {
    return index < module->kernel_count ? &module->kernels[index] : NULL;
}
