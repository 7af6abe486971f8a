#include "daemon/compiler/link_inputs.h"

#include <ar.h>

#include "daemon/base/alloc.h"
#include "daemon/compiler/link_targets.h"
#include "proto/cuda/diagnostics.h"
#include "proto/cuda/source_text.h"

static bool fail_for_arch(const struct link_input *input, const struct targets *targets,
                          struct span arch, struct product *product) {
    SCOPED_BUFFER(names);
    targets_append(&names, targets);
    return product_fail(product, FAILURE_LINK,
                        "%s is for %s, and the link for %s; compile it for %s, or give the link "
                        "its arch with --arch",
                        input->name, buffer_text(&names), arch.data, arch.data);
}

/* nvJitLink would put a cubin for sm_90a into one that claims to be for sm_90. A link for PTX is
 * refused later, whatever its inputs are. */
static bool check_arch(const struct link_input *input, struct span arch, struct product *product) {
    struct targets targets = targets_of(input);
    return !span_starts_with(arch, span_text("sm_")) || targets_may_link(&targets, arch) ||
           fail_for_arch(input, &targets, arch, product);
}

/* For what only nvJitLink can tell: whether a cubin is for a whole family, and whether LTO-IR uses
 * its GPU's own features. */
static bool blame_arch(const struct link_input *input, struct span log, struct span arch,
                       struct product *product) {
    SCOPED_BUFFER(refusal);
    struct targets targets = targets_of(input);
    if (targets.count == 0 || targets_include(&targets, arch))
        return false;
    buffer_printf(&refusal, "bad input:%s", input->name);
    bool is_to_blame = span_contains(log, buffer_text(&refusal)) ||
                       (targets_are_specific(&targets) && span_contains(log, "on .target"));
    if (is_to_blame)
        fail_for_arch(input, &targets, arch, product);
    return is_to_blame;
}

bool link_inputs_blame_arch(const struct link_inputs *inputs, struct span log, struct span arch,
                            struct product *product) {
    for (size_t i = 0; i < link_inputs_count(inputs); i++) {
        if (blame_arch((const struct link_input *)inputs->items.data + i, log, arch, product))
            return true;
    }
    return false;
}

static bool check_cubin(const struct link_input *input, struct symbols *symbols,
                        struct product *product) {
    if (!symbols_from_cubin(symbols, input->bytes))
        return product_fail(product, FAILURE_LINK, "%s is cut short or damaged; compile it again",
                            input->name);
    if (symbols->is_linked)
        return product_fail(product, FAILURE_LINK,
                            "%s is not relocatable, so a link would leave it out; compile it with "
                            "-rdc=true, or link its source",
                            input->name);
    return true;
}

/* Their code is packed, so it is read from a relocatable link of each by itself. */
static bool check_packed(struct link_inputs *inputs, const struct link_input *input,
                         struct span arch, struct product *product) {
    SCOPED_BUFFER(arch_option);
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(cubin);
    SCOPED_BUFFER(log);
    buffer_printf(&arch_option, "-arch=%s", arch.data);
    wire_list_add(&options, buffer_span(&arch_option));
    wire_list_add(&options, span_text("-r"));
    if (!jitlink_is_loaded() || !jitlink_link(input, 1, buffer_span(&options), &cubin, &log)) {
        inputs->has_ltoir |= span_contains(buffer_span(&log), "without LTO enabled");
        if (span_contains(buffer_span(&log), "nrecognized option") || log.size == 0)
            product_remark(
                product, WARNING_PREFIX,
                "this nvJitLink cannot look inside objects and fatbins, so one without "
                "relocatable code, or a duplicate in LTO-IR, goes unnoticed; CUDA 13's can");
        if (blame_arch(input, buffer_span(&log), arch, product))
            return false;
        return !span_contains(buffer_span(&log), "bad input") ||
               product_fail(product, FAILURE_LINK,
                            "%s has no code for %s, or is damaged; compile it for that arch",
                            input->name, arch.data);
    }
    struct symbols *all = &inputs->symbols;
    size_t before = all->kernels.size + all->functions.size + all->globals.size;
    symbols_from_cubin(all, buffer_span(&cubin));
    return input->kind == INPUT_OBJECT ||
           all->kernels.size + all->functions.size + all->globals.size > before ||
           product_fail(
               product, FAILURE_LINK,
               "%s has no relocatable device code, so a link would leave it out; compile it "
               "with -rdc=true",
               input->name);
}

static bool check_one(struct link_inputs *inputs, const struct link_input *input, struct span arch,
                      struct product *product) {
    if (input->kind == INPUT_SOURCE || input->kind == INPUT_ARCHIVE)
        return product_fail(product, FAILURE_LINK,
                            "%s is not a cubin, PTX, LTO-IR, a fatbin or an object file",
                            input->name);
    if (input->kind == INPUT_OBJECT && !span_contains(input->bytes, "__nv_relfatbin"))
        return product_fail(product, FAILURE_LINK,
                            "%s has no relocatable device code, so a link would leave it out; "
                            "compile it with nvcc -dc",
                            input->name);
    if (input->kind == INPUT_CUBIN && !check_cubin(input, &inputs->symbols, product))
        return false;
    if (!check_arch(input, arch, product))
        return false;
    if (input->kind == INPUT_OBJECT || input->kind == INPUT_FATBIN)
        return check_packed(inputs, input, arch, product);
    if (input->kind == INPUT_PTX)
        symbols_from_ptx(&inputs->symbols, input->bytes);
    inputs->has_ltoir |= input->kind == INPUT_LTOIR;
    return true;
}

static bool names_compiled_code(struct span name) {
    static const char *const endings[] = {".cubin", ".ptx", ".ltoir", ".fatbin",
                                          ".o",     ".obj", ".a"};
    name = span_trim(name, ")"); /* of an archive's member */
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t size = strlen(endings[i]);
        if (name.size >= size && span_is(span_skip(name, name.size - size), endings[i]))
            return true;
    }
    return false;
}

/* An empty source is valid. Compiled code is empty only if whatever wrote it has failed. */
static bool add_empty(struct link_inputs *inputs, struct span name, struct product *product) {
    SCOPED_BUFFER(remark);
    buffer_printf(&remark, "%.*s is empty (0 bytes)", SPAN_FORMAT(name));
    if (names_compiled_code(name))
        return product_fail(product, FAILURE_LINK, "%s; compile it again", buffer_text(&remark));
    product_remark(product, WARNING_PREFIX, buffer_text(&remark));
    if (!inputs->empty_source)
        inputs->empty_source = must_copy(name);
    return true;
}

static bool add_one(struct link_inputs *inputs, struct span name, struct span bytes,
                    struct span arch, struct product *product) {
    enum input_kind kind = input_kind_of(bytes);
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(problem);
    if (bytes.size == 0)
        return add_empty(inputs, name, product);
    if (kind == INPUT_PTX && !source_text_clean(&bytes, &text, name, &problem))
        return product_fail(product, FAILURE_LINK, "%s", buffer_text(&problem));
    if (kind == INPUT_OBJECT && !span_contains(bytes, "__nv_relfatbin") &&
        !span_contains(bytes, ".nv_fatbin"))
        return true; /* host code alone */
    /* A copy is aligned, which a member is not. */
    struct link_input input = {must_copy(name), kind, span_of(must_copy(bytes), bytes.size)};
    if (!check_one(inputs, &input, arch, product)) {
        free((void *)input.name);
        free((void *)input.bytes.data);
        return false;
    }
    buffer_append(&inputs->items, span_of(&input, sizeof input));
    return true;
}

/* A name is followed by a slash, or is a slash and an offset into the table of long names. */
static struct span member_name(const struct ar_hdr *header, struct span long_names) {
    struct span name = span_of(header->ar_name, sizeof header->ar_name);
    if (span_strip(&name, "/")) {
        size_t offset = strtoul(name.data, NULL, 10);
        name = span_skip(long_names, offset < long_names.size ? offset : long_names.size);
    }
    return span_trim(span_cut(&name, '/'), " ");
}

/* nvJitLink would take only the members that something calls, and so drop the kernels of the rest.
 */
static bool add_members(struct link_inputs *inputs, struct span name, struct span rest,
                        struct span arch, struct product *product) {
    struct span long_names = span_text("");
    if (!span_strip(&rest, ARMAG))
        return product_fail(product, FAILURE_LINK, "%s is a thin archive; link its members",
                            name.data);
    while (rest.size >= sizeof(struct ar_hdr)) {
        const struct ar_hdr *header = (const struct ar_hdr *)rest.data;
        rest = span_skip(rest, sizeof *header);
        if (memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0 ||
            strtoul(header->ar_size, NULL, 10) > rest.size)
            return product_fail(product, FAILURE_LINK, "%s is cut short or damaged", name.data);
        struct span member = span_of(rest.data, strtoul(header->ar_size, NULL, 10));
        rest = span_skip(rest, member.size + (member.size % 2 && member.size < rest.size));

        SCOPED_BUFFER(full_name);
        struct span own_name = member_name(header, long_names);
        buffer_printf(&full_name, "%s(%.*s)", name.data, SPAN_FORMAT(own_name));
        bool is_index = header->ar_name[0] == '/' && strchr(" S", header->ar_name[1]);
        if (memcmp(header->ar_name, "//", 2) == 0)
            long_names = member;
        else if (!is_index && !add_one(inputs, buffer_span(&full_name), member, arch, product))
            return false;
    }
    return rest.size == 0 ||
           product_fail(product, FAILURE_LINK, "%s is cut short or damaged", name.data);
}

bool link_inputs_add(struct link_inputs *inputs, struct span name, struct span bytes,
                     struct span arch, struct product *product) {
    if (input_kind_of(bytes) != INPUT_ARCHIVE)
        return add_one(inputs, name, bytes, arch, product);
    /* The toolkit's own copy comes in if it is needed. */
    return span_equal(bytes, jitlink_device_runtime().bytes) ||
           add_members(inputs, name, bytes, arch, product);
}
