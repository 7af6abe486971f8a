#include "daemon/compiler/link.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/diagnosis.h"
#include "daemon/compiler/link_inputs.h"
#include "daemon/compiler/name_expressions.h"
#include "daemon/compiler/nvrtc.h"
#include "daemon/compiler/text_set.h"
#include "daemon/compiler/toolkit_advice.h"
#include "proto/cuda/diagnostics.h"

/* NVRTC's options, in their one spelling, that bear on the code that a link generates. */
static const struct {
    const char *nvrtc, *linker;
} passed_options[] = {
    {"-G", "-g"},
    {"-lineinfo", "-lineinfo"},
    {"--maxrregcount=", "-maxrregcount="},
    {"-Xptxas=", "-Xptxas="},
};

/* Those that bear on it only with LTO-IR. The linker is told of each that is not the default. */
static const struct arithmetic_option {
    const char *nvrtc, *other_value, *linker;
    bool is_part_of_fast_math;
} arithmetic_options[] = {
    {"--ftz=", "true", "-ftz=1", true},
    {"--fmad=", "false", "-fma=0", false},
    {"--prec-div=", "false", "-prec-div=0", true},
    {"--prec-sqrt=", "false", "-prec-sqrt=0", true},
};

/* The last value counts, and overrides --use_fast_math wherever that stands. */
static bool has_other_value(struct span options, const struct arithmetic_option *arithmetic) {
    bool has_it =
        arithmetic->is_part_of_fast_math && wire_list_has(options, span_text("--use_fast_math"));
    wire_for_each (option, options) {
        if (span_strip(&option, arithmetic->nvrtc))
            has_it = span_is(option, arithmetic->other_value);
    }
    return has_it;
}

static void add_option(struct buffer *options, const char *start, struct span end) {
    SCOPED_BUFFER(option);
    buffer_printf(&option, "%s%.*s", start, SPAN_FORMAT(end));
    if (!wire_list_has(buffer_span(options), buffer_span(&option)))
        wire_list_add(options, buffer_span(&option));
}

static void list_options(const struct job_message *job, bool is_lto, struct buffer *options) {
    add_option(options, "-arch=", job->arch);
    if (is_lto)
        add_option(options, "-lto", span_text(""));
    wire_for_each (option, job->options) {
        for (size_t i = 0; i < COUNT_OF(passed_options); i++) {
            struct span value = option;
            if (span_strip(&value, passed_options[i].nvrtc))
                add_option(options, passed_options[i].linker, value);
        }
    }
    for (size_t i = 0; is_lto && i < COUNT_OF(arithmetic_options); i++) {
        if (has_other_value(job->options, &arithmetic_options[i]))
            add_option(options, arithmetic_options[i].linker, span_text(""));
    }
}

/* The runtime costs 200 KB, so it comes in only where the inputs or a failed link call for it. */
static bool run_linker(struct link_inputs *inputs, struct span options, struct buffer *log,
                       struct product *product) {
    struct link_input runtime = jitlink_device_runtime();
    if (symbols_count_runtime_calls(&inputs->symbols) == 0) {
        bool has_linked = jitlink_link((struct link_input *)inputs->items.data,
                                       link_inputs_count(inputs), options, &product->cubin, log);
        if (has_linked || !diagnosis_lacks_device_runtime(buffer_span(log)))
            return has_linked;
        log->size = 0;
    }
    if (runtime.bytes.size == 0)
        return product_fail(
            product, FAILURE_TOOLKIT,
            "this code needs the device runtime, and the toolkit lacks libcudadevrt.a; %s",
            toolkit_advice.device_runtime);
    SCOPED_BUFFER(all);
    buffer_append(&all, buffer_span(&inputs->items));
    buffer_append(&all, span_of(&runtime, sizeof runtime));
    product_remark(product, NOTE_PREFIX, "linked the device runtime");
    return jitlink_link((struct link_input *)all.data, link_inputs_count(inputs) + 1, options,
                        &product->cubin, log);
}

/*
 * Where LTO-IR and other code both define a function, nvJitLink silently keeps both, and LTO-IR
 * cannot be read. But it does refuse two definitions in LTO-IR, so this makes the others' again in
 * that form, and tries those with the real LTO-IR.
 */
static void find_duplicates_in_ltoir(const struct job_message *job,
                                     const struct link_inputs *inputs, struct span options,
                                     struct buffer *duplicated) {
    CLEANUP(product_free) struct product stub = {0};
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(stub_options);
    SCOPED_BUFFER(items);
    wire_for_each (function, buffer_span(&inputs->symbols.functions)) {
        if (is_identifier(function))
            buffer_printf(&source, "extern \"C\" __device__ void %s() {}\n", function.data);
    }
    add_option(&stub_options, "-arch=", job->arch);
    add_option(&stub_options, "-dlto", span_text(""));
    nvrtc_compile(&(struct job_message){.source = span_text(buffer_text(&source)),
                                        .name = job->name,
                                        .options = buffer_span(&stub_options)},
                  &stub);
    if (stub.ltoir.size == 0)
        return;
    struct link_input first = {"the other inputs", INPUT_LTOIR, buffer_span(&stub.ltoir)};
    buffer_append(&items, span_of(&first, sizeof first));
    for (size_t i = 0; i < link_inputs_count(inputs); i++) {
        const struct link_input *input = (const struct link_input *)inputs->items.data + i;
        if (input->kind == INPUT_LTOIR)
            buffer_append(&items, span_of(input, sizeof *input));
    }
    jitlink_link((struct link_input *)items.data, items.size / sizeof first, options, &stub.cubin,
                 &stub.log);
    diagnosis_duplicated(buffer_span(&stub.log), duplicated);
}

static bool has_every_kernel(const struct link_inputs *inputs, struct product *product) {
    SCOPED_TEXT_SET(linked);
    struct kernel_record kernel;
    for (struct span rest = buffer_span(&product->symbols.kernels);
         wire_list_next_message(&rest, &kernel_schema, &kernel);)
        text_set_add(&linked, kernel.signature);
    for (struct span rest = buffer_span(&inputs->symbols.kernels);
         wire_list_next_message(&rest, &kernel_schema, &kernel);) {
        if (!text_set_has(&linked, kernel.signature))
            return product_fail(product, FAILURE_LINK,
                                "nvJitLink lost the kernel %s; link its source instead",
                                kernel.signature.data);
    }
    return true;
}

static bool fail_for_lack(const struct link_inputs *inputs, struct span undefined,
                          struct product *product) {
    fail_for_undefined(product, FAILURE_LINK, undefined);
    if (inputs->empty_source)
        product_fail(product, FAILURE_LINK, "%s is empty (0 bytes), and %s", inputs->empty_source,
                     buffer_text(&product->problem));
    return false;
}

static bool judge(const struct job_message *job, const struct link_inputs *inputs, bool has_linked,
                  struct span log, struct span options, struct product *product) {
    SCOPED_BUFFER(duplicated);
    SCOPED_BUFFER(undefined);
    diagnosis_duplicated(log, &duplicated);
    diagnosis_undefined(log, &undefined);
    if (has_linked && inputs->has_ltoir && inputs->symbols.functions.size > 0 &&
        duplicated.size == 0)
        find_duplicates_in_ltoir(job, inputs, options, &duplicated);
    if (duplicated.size > 0)
        return fail_for_duplicated(product, buffer_span(&duplicated));
    if (undefined.size > 0)
        return fail_for_lack(inputs, buffer_span(&undefined), product);
    if (!has_linked && link_inputs_blame_arch(inputs, log, job->arch, product))
        return false;
    struct span error = diagnosis_first_error(log);
    if (!has_linked || error.size > 0)
        return product_fail(
            product, FAILURE_LINK, "the link failed: %.*s",
            SPAN_FORMAT(error.size ? error : span_text("nvJitLink gives no reason")));
    if (!product_read_symbols(product))
        return false;
    struct global_record left;
    for (struct span rest = buffer_span(&product->symbols.undefined);
         wire_list_next_message(&rest, &global_schema, &left);)
        wire_list_add(&undefined, left.symbol);
    return undefined.size > 0 ? fail_for_lack(inputs, buffer_span(&undefined), product)
                              : has_every_kernel(inputs, product);
}

static bool link_all(const struct job_message *job, struct link_inputs *inputs,
                     struct product *product) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(log);
    if (!span_starts_with(job->arch, span_text("sm_")))
        return product_fail(product, FAILURE_INVALID,
                            "this code must be linked, which gives a cubin: ask for an arch of the "
                            "form sm_NN, not \"%s\"",
                            job->arch.data);
    if (!jitlink_is_loaded())
        return product_fail(product, FAILURE_TOOLKIT,
                            "this code must be linked, and the toolkit lacks libnvJitLink; %s",
                            toolkit_advice.linker);
    if (link_inputs_count(inputs) == 0 && inputs->empty_source)
        return product_fail(product, FAILURE_LINK,
                            "%s is empty (0 bytes), and no other input has device code",
                            inputs->empty_source);
    if (link_inputs_count(inputs) == 0)
        return product_fail(product, FAILURE_LINK, "none of the link's inputs has device code");
    list_options(job, inputs->has_ltoir, &options);
    bool has_linked = run_linker(inputs, buffer_span(&options), &log, product);
    buffer_append(&product->log, buffer_span(&log));
    return product->failure == FAILURE_NONE &&
           judge(job, inputs, has_linked, buffer_span(&log), buffer_span(&options), product);
}

static struct span linkable_output(const struct module_body *unit) {
    return unit->ltoir.size > 0 ? unit->ltoir : unit->cubin.size > 0 ? unit->cubin : unit->ptx;
}

void link_own_output(const struct job_message *job, const struct product *unit,
                     struct product *linked) {
    struct link_inputs inputs = {0};
    struct module_body body = product_body((struct product *)unit);
    if (link_inputs_add(&inputs, job->name, linkable_output(&body), job->arch, linked))
        link_all(job, &inputs, linked);
}

/* The linked module says all that its units did. Gives the bytes to link. */
static struct span inherit(struct product *product, struct link_record input,
                           struct text_set *headers) {
    struct module_body unit;
    if (wire_decode(input.bytes, &module_body_schema, &unit) < 0)
        return span_text("");
    if (unit.tile_ir.size > 0)
        product_fail(product, FAILURE_LINK,
                     "%s has Tile IR, which a link would leave out; compile its tile kernels by "
                     "themselves, and link it with --simt-only",
                     input.name.data);
    buffer_append(&product->log, unit.log);
    buffer_append(&product->lowered_names, unit.lowered_names);
    buffer_append(&product->non_kernels, unit.non_kernels);
    wire_for_each (header, unit.headers) {
        if (text_set_add(headers, header))
            wire_list_add(&product->headers, header);
    }
    return linkable_output(&unit);
}

static void import(struct link_record input, struct product *product) {
    enum input_kind kind = input_kind_of(input.bytes);
    buffer_append(kind == INPUT_PTX ? &product->ptx : &product->cubin,
                  kind == INPUT_PTX ? span_text(input.bytes.data) : input.bytes);
    if (input.bytes.size == 0)
        product_fail(product, FAILURE_INVALID, "%s is empty (0 bytes); compile it again",
                     input.name.data);
    else if (kind != INPUT_CUBIN && kind != INPUT_PTX)
        product_fail(product, FAILURE_INVALID, "%s is not a cubin or PTX; compile or link it first",
                     input.name.data);
    else if (!product_read_symbols(product))
        product_fail(product, FAILURE_INVALID, "%s is cut short or damaged", input.name.data);
    buffer_append_text(&product->arch, product->symbols.arch);
}

void link_job_run(const struct job_message *job, struct product *product) {
    struct link_inputs inputs = {0};
    struct link_record input;
    SCOPED_TEXT_SET(headers);
    for (struct span rest = job->link_inputs;
         wire_list_next_message(&rest, &link_schema, &input);) {
        if (job->flags & COMPILE_IMPORT) {
            import(input, product);
            return;
        }
        struct span bytes = input.is_unit ? inherit(product, input, &headers) : input.bytes;
        if (product->failure != FAILURE_NONE ||
            !link_inputs_add(&inputs, input.name, bytes, job->arch, product))
            return;
    }
    buffer_append(&product->arch, job->arch);
    buffer_append(&product->options, job->options);
    if (link_all(job, &inputs, product) && !(job->flags & COMPILE_RAW))
        wanted_resolve(job, product, span_text(""));
}
