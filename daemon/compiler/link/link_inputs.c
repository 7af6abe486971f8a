#include "daemon/compiler/link/link_inputs.h"

#include <ar.h>

#include "daemon/compiler/link/link_targets.h"
#include "proto/cuda/diagnostics.h"
#include "proto/cuda/source_text.h"
#include "util/alloc.h"

static bool fail_for_arch(const struct link_input *input, const struct link_targets *targets,
                          struct span arch, struct job_output *output) {
    SCOPED_BUFFER(names);
    link_targets_append(&names, targets);
    return job_output_fail(output, FAILURE_LINK,
                           "%s is for %s, and the link for %s; compile it for %s, or give the link "
                           "its arch with --arch",
                           input->name, buffer_text(&names), arch.data, arch.data);
}

/* nvJitLink would put code for sm_90a into a cubin that claims to be for sm_90. A link for a
 * compute_ arch passes here, because it is refused later whatever its inputs are. */
static bool check_arch(const struct link_input *input, struct span arch,
                       struct job_output *output) {
    struct link_targets targets = link_targets_of(input);
    return !span_starts_with(arch, span_text("sm_")) || link_targets_may_link(&targets, arch) ||
           fail_for_arch(input, &targets, arch, output);
}

/* Only nvJitLink can tell whether a cubin is for a whole family of GPUs, and whether LTO-IR uses
 * features that are specific to its arch. Such a mismatch shows only in the log. */
static bool check_arch_in_log(const struct link_input *input, struct span log, struct span arch,
                              struct job_output *output) {
    SCOPED_BUFFER(refusal);
    struct link_targets targets = link_targets_of(input);
    if (targets.count == 0 || link_targets_include(&targets, arch))
        return true;
    buffer_printf(&refusal, "bad input:%s", input->name);
    bool is_to_blame = span_contains(log, buffer_text(&refusal)) ||
                       (link_targets_are_specific(&targets) && span_contains(log, "on .target"));
    return !is_to_blame || fail_for_arch(input, &targets, arch, output);
}

bool link_inputs_check_archs_in_log(const struct link_inputs *inputs, struct span log,
                                    struct span arch, struct job_output *output) {
    vector_for_each (input, &inputs->list) {
        if (!check_arch_in_log(input, log, arch, output))
            return false;
    }
    return true;
}

static bool check_cubin(const struct link_input *input, struct symbols *symbols,
                        struct job_output *output) {
    if (!symbols_from_cubin(symbols, input->bytes))
        return job_output_fail(output, FAILURE_LINK, "%s is cut short or damaged; compile it again",
                               input->name);
    if (symbols->is_linked)
        return job_output_fail(
            output, FAILURE_LINK,
            "%s is not relocatable, so a link would leave it out; compile it with "
            "-rdc=true, or link its source",
            input->name);
    return true;
}

/* An object or fatbin has packed code, so its symbols come from a relocatable link of it alone. */
static bool check_packed(struct link_inputs *inputs, const struct link_input *input,
                         struct span arch, struct job_output *output) {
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
            job_output_log(
                output, WARNING_PREFIX
                "this nvJitLink cannot look inside objects and fatbins, so one without "
                "relocatable code, or a duplicate in LTO-IR, goes unnoticed; CUDA 13's can");
        if (!check_arch_in_log(input, buffer_span(&log), arch, output))
            return false;
        return !span_contains(buffer_span(&log), "bad input") ||
               job_output_fail(output, FAILURE_LINK,
                               "%s has no code for %s, or is damaged; compile it for that arch",
                               input->name, arch.data);
    }
    struct symbols *all = &inputs->symbols;
    size_t before = all->kernels.size + all->functions.size + all->globals.size;
    symbols_from_cubin(all, buffer_span(&cubin));
    return input->kind == INPUT_OBJECT ||
           all->kernels.size + all->functions.size + all->globals.size > before ||
           job_output_fail(
               output, FAILURE_LINK,
               "%s has no relocatable device code, so a link would leave it out; compile it "
               "with -rdc=true",
               input->name);
}

static bool check_one(struct link_inputs *inputs, const struct link_input *input, struct span arch,
                      struct job_output *output) {
    if (input->kind == INPUT_SOURCE || input->kind == INPUT_ARCHIVE)
        return job_output_fail(output, FAILURE_LINK,
                               "%s is not a cubin, PTX, LTO-IR, a fatbin or an object file",
                               input->name);
    if (input->kind == INPUT_OBJECT && !span_contains(input->bytes, "__nv_relfatbin"))
        return job_output_fail(output, FAILURE_LINK,
                               "%s has no relocatable device code, so a link would leave it out; "
                               "compile it with nvcc -dc",
                               input->name);
    if (input->kind == INPUT_CUBIN && !check_cubin(input, &inputs->symbols, output))
        return false;
    if (!check_arch(input, arch, output))
        return false;
    if (input->kind == INPUT_OBJECT || input->kind == INPUT_FATBIN)
        return check_packed(inputs, input, arch, output);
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

/* An empty source is valid. Compiled code is empty only if the tool that wrote it has failed. */
static bool add_empty(struct link_inputs *inputs, struct span name, struct job_output *output) {
    if (names_compiled_code(name))
        return job_output_fail(output, FAILURE_LINK, "%.*s is empty (0 bytes); compile it again",
                               SPAN_FORMAT(name));
    job_output_log(output, WARNING_PREFIX "%.*s is empty (0 bytes)", SPAN_FORMAT(name));
    if (!inputs->empty_source)
        inputs->empty_source = must_copy(name);
    return true;
}

static bool add_one(struct link_inputs *inputs, struct span name, struct span bytes,
                    struct span arch, struct job_output *output) {
    enum input_kind kind = input_kind_of(bytes);
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(problem);
    if (bytes.size == 0)
        return add_empty(inputs, name, output);
    if (kind == INPUT_PTX && !source_text_clean(&bytes, &text, name, &problem))
        return job_output_fail(output, FAILURE_LINK, "%s", buffer_text(&problem));
    if (kind == INPUT_OBJECT && !span_contains(bytes, "__nv_relfatbin") &&
        !span_contains(bytes, ".nv_fatbin"))
        return true; /* host code alone */
    /* A copy is aligned, and a member of an archive may not be. */
    struct link_input input = {must_copy(name), kind, span_of(must_copy(bytes), bytes.size)};
    if (!check_one(inputs, &input, arch, output)) {
        free((void *)input.name);
        free((void *)input.bytes.data);
        return false;
    }
    vector_push(&inputs->list, input);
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

/* nvJitLink would take only the members that are called, and drop the kernels of the others. */
static bool add_members(struct link_inputs *inputs, struct span name, struct span rest,
                        struct span arch, struct job_output *output) {
    struct span long_names = span_text("");
    if (!span_strip(&rest, ARMAG))
        return job_output_fail(output, FAILURE_LINK, "%s is a thin archive; link its members",
                               name.data);
    while (rest.size >= sizeof(struct ar_hdr)) {
        const struct ar_hdr *header = (const struct ar_hdr *)rest.data;
        rest = span_skip(rest, sizeof *header);
        if (memcmp(header->ar_fmag, ARFMAG, sizeof header->ar_fmag) != 0 ||
            strtoul(header->ar_size, NULL, 10) > rest.size)
            return job_output_fail(output, FAILURE_LINK, "%s is cut short or damaged", name.data);
        struct span member = span_of(rest.data, strtoul(header->ar_size, NULL, 10));
        rest = span_skip(rest, member.size + (member.size % 2 && member.size < rest.size));

        SCOPED_BUFFER(full_name);
        struct span own_name = member_name(header, long_names);
        buffer_printf(&full_name, "%s(%.*s)", name.data, SPAN_FORMAT(own_name));
        bool is_index = header->ar_name[0] == '/' && strchr(" S", header->ar_name[1]);
        if (memcmp(header->ar_name, "//", 2) == 0)
            long_names = member;
        else if (!is_index && !add_one(inputs, buffer_span(&full_name), member, arch, output))
            return false;
    }
    return rest.size == 0 ||
           job_output_fail(output, FAILURE_LINK, "%s is cut short or damaged", name.data);
}

bool link_inputs_add(struct link_inputs *inputs, struct span name, struct span bytes,
                     struct span arch, struct job_output *output) {
    if (input_kind_of(bytes) != INPUT_ARCHIVE)
        return add_one(inputs, name, bytes, arch, output);
    /* The device runtime is skipped here, as the link adds it if it is needed. */
    return span_equal(bytes, jitlink_device_runtime().bytes) ||
           add_members(inputs, name, bytes, arch, output);
}
