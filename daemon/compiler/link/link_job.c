#include "daemon/compiler/link/link_job.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/diagnostics/diagnosis.h"
#include "daemon/compiler/diagnostics/toolkit_advice.h"
#include "daemon/compiler/diagnostics/warnings.h"
#include "daemon/compiler/job/text_set.h"
#include "daemon/compiler/link/link_inputs.h"
#include "daemon/compiler/nvrtc/name_expressions.h"
#include "daemon/compiler/nvrtc/nvrtc.h"
#include "proto/cuda/diagnostics.h"

/* These options of NVRTC, in their canonical spelling, affect the code that a link generates. */
static const struct {
    const char *nvrtc, *linker;
} passed_options[] = {
    {"-G", "-g"},
    {"-lineinfo", "-lineinfo"},
    {"--maxrregcount=", "-maxrregcount="},
    {"-Xptxas=", "-Xptxas="},
};

/* These affect only a link of LTO-IR. The linker is told of each that is not at its default. */
static const struct arithmetic_option {
    const char *nvrtc, *other_value, *linker;
    bool is_part_of_fast_math;
} arithmetic_options[] = {
    {"--ftz=", "true", "-ftz=1", true},
    {"--fmad=", "false", "-fma=0", false},
    {"--prec-div=", "false", "-prec-div=0", true},
    {"--prec-sqrt=", "false", "-prec-sqrt=0", true},
};

/* The last value counts, and overrides --use_fast_math wherever that option stands. */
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

/* The device runtime adds 200 KB, so it is linked only if the inputs or a failed link need it. */
static bool run_linker(struct link_inputs *inputs, struct span options, struct buffer *log,
                       struct job_output *output) {
    struct link_input runtime = jitlink_device_runtime();
    if (symbols_count_runtime_calls(&inputs->symbols) == 0) {
        bool has_linked =
            jitlink_link(inputs->list.items, inputs->list.count, options, &output->cubin, log);
        if (has_linked || !diagnosis_lacks_device_runtime(buffer_span(log)))
            return has_linked;
        log->size = 0;
    }
    if (runtime.bytes.size == 0)
        return job_output_fail(
            output, FAILURE_TOOLKIT,
            "this code needs the device runtime, and the toolkit lacks libcudadevrt.a; %s",
            toolkit_advice.device_runtime);
    SCOPED_VECTOR(struct link_input, all);
    vector_for_each (input, &inputs->list)
        vector_push(&all, *input);
    vector_push(&all, runtime);
    job_output_log(output, NOTE_PREFIX "linked the device runtime");
    return jitlink_link(all.items, all.count, options, &output->cubin, log);
}

/* Where LTO-IR and other code both define a function, nvJitLink silently keeps both, and we cannot
 * read the symbols of LTO-IR. But nvJitLink does refuse two definitions in LTO-IR. So this compiles
 * a stub of each of the other code's functions to LTO-IR, and links the stubs with the real
 * LTO-IR. */
static void find_duplicates_in_ltoir(const struct job_message *job,
                                     const struct link_inputs *inputs, struct span options,
                                     struct buffer *duplicated) {
    CLEANUP(job_output_free) struct job_output stub = {0};
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(stub_options);
    SCOPED_VECTOR(struct link_input, trial);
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
    struct link_input stubs = {"the other inputs", INPUT_LTOIR, buffer_span(&stub.ltoir)};
    vector_push(&trial, stubs);
    vector_for_each (input, &inputs->list) {
        if (input->kind == INPUT_LTOIR)
            vector_push(&trial, *input);
    }
    jitlink_link(trial.items, trial.count, options, &stub.cubin, &stub.log);
    diagnosis_duplicated(buffer_span(&stub.log), duplicated);
}

static bool has_every_kernel(const struct link_inputs *inputs, struct job_output *output) {
    SCOPED_TEXT_SET(linked);
    struct span made = buffer_span(&output->symbols.kernels);
    struct span given = buffer_span(&inputs->symbols.kernels);
    for (struct kernel_record kernel; wire_list_next_message(&made, &kernel_schema, &kernel);)
        text_set_add(&linked, kernel.signature);
    for (struct kernel_record kernel; wire_list_next_message(&given, &kernel_schema, &kernel);) {
        if (!text_set_has(&linked, kernel.signature))
            return job_output_fail(output, FAILURE_LINK,
                                   "nvJitLink lost the kernel %s; link its source instead",
                                   kernel.signature.data);
    }
    return true;
}

static bool fail_undefined(const struct link_inputs *inputs, struct span undefined,
                           struct job_output *output) {
    diagnosis_fail_undefined(output, FAILURE_LINK, undefined);
    if (inputs->empty_source)
        job_output_fail(output, FAILURE_LINK, "%s is empty (0 bytes), and %s", inputs->empty_source,
                        buffer_text(&output->problem));
    return false;
}

static bool check_result(const struct job_message *job, const struct link_inputs *inputs,
                         bool has_linked, struct span log, struct span options,
                         struct job_output *output) {
    SCOPED_BUFFER(duplicated);
    SCOPED_BUFFER(undefined);
    diagnosis_duplicated(log, &duplicated);
    diagnosis_undefined(log, &undefined);
    if (has_linked && inputs->has_ltoir && inputs->symbols.functions.size > 0 &&
        duplicated.size == 0)
        find_duplicates_in_ltoir(job, inputs, options, &duplicated);
    if (duplicated.size > 0)
        return diagnosis_fail_duplicated(output, buffer_span(&duplicated));
    if (undefined.size > 0)
        return fail_undefined(inputs, buffer_span(&undefined), output);
    if (!has_linked && !link_inputs_check_archs_in_log(inputs, log, job->arch, output))
        return false;
    struct span error = diagnosis_first_error(log);
    if (!has_linked || error.size > 0)
        return job_output_fail(
            output, FAILURE_LINK, "the link failed: %.*s",
            SPAN_FORMAT(error.size ? error : span_text("nvJitLink gives no reason")));
    if (!job_output_read_symbols(output))
        return false;
    symbols_list_undefined(&output->symbols, &undefined);
    return undefined.size > 0 ? fail_undefined(inputs, buffer_span(&undefined), output)
                              : has_every_kernel(inputs, output);
}

static bool link_all(const struct job_message *job, struct link_inputs *inputs,
                     struct job_output *output) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(log);
    if (!span_starts_with(job->arch, span_text("sm_")))
        return job_output_fail(
            output, FAILURE_INVALID,
            "this code must be linked, which gives a cubin: ask for an arch of the "
            "form sm_NN, not \"%s\"",
            job->arch.data);
    if (!jitlink_is_loaded())
        return job_output_fail(output, FAILURE_TOOLKIT,
                               "this code must be linked, and the toolkit lacks libnvJitLink; %s",
                               toolkit_advice.linker);
    if (inputs->list.count == 0 && inputs->empty_source)
        return job_output_fail(output, FAILURE_LINK,
                               "%s is empty (0 bytes), and no other input has device code",
                               inputs->empty_source);
    if (inputs->list.count == 0)
        return job_output_fail(output, FAILURE_LINK, "none of the link's inputs has device code");
    list_options(job, inputs->has_ltoir, &options);
    bool has_linked = run_linker(inputs, buffer_span(&options), &log, output);
    buffer_append(&output->log, buffer_span(&log));
    return output->failure == FAILURE_NONE &&
           check_result(job, inputs, has_linked, buffer_span(&log), buffer_span(&options), output);
}

static struct span linkable_output(const struct module_body *unit) {
    return unit->ltoir.size > 0 ? unit->ltoir : unit->cubin.size > 0 ? unit->cubin : unit->ptx;
}

void link_job_run_on_output(const struct job_message *job, struct job_output *unit,
                            struct job_output *linked) {
    struct link_inputs inputs = {0};
    struct module_body body = job_output_body(unit);
    if (link_inputs_add(&inputs, job->name, linkable_output(&body), job->arch, linked))
        link_all(job, &inputs, linked);
}

/* Adds a unit's log, names and headers to the linked module's, and returns the unit's code. */
static struct span merge_unit(struct job_output *output, struct link_record input,
                              struct text_set *headers) {
    struct module_body unit;
    if (wire_decode(input.bytes, &module_body_schema, &unit) < 0)
        return span_text("");
    if (unit.tile_ir.size > 0)
        job_output_fail(output, FAILURE_LINK,
                        "%s has Tile IR, which a link would leave out; compile its tile kernels by "
                        "themselves, and link it with --simt-only",
                        input.name.data);
    buffer_append(&output->log, unit.log);
    buffer_append(&output->lowered_names, unit.lowered_names);
    buffer_append(&output->non_kernels, unit.non_kernels);
    wire_for_each (header, unit.headers) {
        if (text_set_add(headers, header))
            wire_list_add(&output->headers, header);
    }
    return linkable_output(&unit);
}

/* For COMPILE_IMPORT: the input becomes the module as it is, with no link. */
static void import(struct link_record input, struct job_output *output) {
    enum input_kind kind = input_kind_of(input.bytes);
    buffer_append(kind == INPUT_PTX ? &output->ptx : &output->cubin,
                  kind == INPUT_PTX ? span_text(input.bytes.data) : input.bytes);
    if (input.bytes.size == 0)
        job_output_fail(output, FAILURE_INVALID, "%s is empty (0 bytes); compile it again",
                        input.name.data);
    else if (kind != INPUT_CUBIN && kind != INPUT_PTX)
        job_output_fail(output, FAILURE_INVALID,
                        "%s is not a cubin or PTX; compile or link it first", input.name.data);
    else if (!job_output_read_symbols(output))
        job_output_fail(output, FAILURE_INVALID, "%s is cut short or damaged", input.name.data);
    buffer_append_text(&output->arch, output->symbols.arch);
}

/* For COMPILE_IMPORTS_UNIT: nvcc's outputs become a module, as NVRTC's do in a source job. */
static void import_unit(const struct job_message *job, struct link_record input,
                        struct job_output *output) {
    struct module_body unit;
    SCOPED_TEXT_SET(headers);
    if (wire_decode(input.bytes, &module_body_schema, &unit) < 0) {
        job_output_fail(output, FAILURE_INVALID, "%s is malformed", input.name.data);
        return;
    }
    merge_unit(output, input, &headers);
    buffer_append(&output->arch, unit.arch);
    buffer_append(&output->options, unit.options);
    buffer_append(&output->cubin, unit.cubin);
    buffer_append(&output->ptx, unit.ptx);
    if (output->failure == FAILURE_NONE && job_output_read_symbols(output) &&
        name_expressions_resolve(job, output, span_text("")) && output->symbols.kernels.size == 0 &&
        !wire_list_has(unit.options, span_text("-rdc=true")))
        job_output_log(output, WARNING_PREFIX "the module has no kernel; an instance of a template "
                                              "is compiled only if --kernel names it");
}

void link_job_run(const struct job_message *job, struct job_output *output) {
    struct link_inputs inputs = {0};
    struct span rest = job->link_inputs;
    SCOPED_TEXT_SET(headers);
    for (struct link_record input; wire_list_next_message(&rest, &link_schema, &input);) {
        if (job->flags & COMPILE_IMPORTS_UNIT) {
            import_unit(job, input, output);
            return;
        }
        if (job->flags & COMPILE_IMPORT) {
            import(input, output);
            return;
        }
        struct span bytes = input.is_unit ? merge_unit(output, input, &headers) : input.bytes;
        if (output->failure != FAILURE_NONE ||
            !link_inputs_add(&inputs, input.name, bytes, job->arch, output))
            return;
    }
    buffer_append(&output->arch, job->arch);
    buffer_append(&output->options, job->options);
    if (link_all(job, &inputs, output) && !job_is_raw(job) &&
        name_expressions_resolve(job, output, span_text("")))
        warnings_about_kernels(output, false);
}
