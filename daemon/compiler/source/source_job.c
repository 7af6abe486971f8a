/*
 * A raw job (see job_is_raw) is compiled once. Any other source may take several attempts: without
 * the name expressions that NVRTC refused or a warning that NVRTC lacks, with a "retry option" that
 * an error asks for, or with the stand-in headers fitted to the source. All attempts read the same
 * virtual files, so one manifest covers them. A result that needs a link to be loaded is then
 * linked, unless the job is a "unit": one source of a later link job.
 */
#include "daemon/compiler/source/source_job.h"

#include "daemon/compiler/diagnostics/diagnosis.h"
#include "daemon/compiler/diagnostics/hints.h"
#include "daemon/compiler/diagnostics/tool_log.h"
#include "daemon/compiler/diagnostics/warnings.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/files/path_dependence.h"
#include "daemon/compiler/link/link_job.h"
#include "daemon/compiler/nvrtc/name_expressions.h"
#include "daemon/compiler/nvrtc/pch.h"
#include "daemon/compiler/source/declarations.h"
#include "daemon/compiler/source/stand_in_names.h"
#include "proto/cuda/diagnostics.h"

enum { RETRY_RDC };

static const struct {
    const char *option;
    const char *symptom; /* in the log of the failed attempt */
    const char *reason;
} retry_options[] = {
    [RETRY_RDC] = {"-rdc=true", "device-side kernel launch", "the source uses the device runtime"},
    {"-default-device", "-default-device flag",
     "the source has functions or variables without __device__"},
    {"--device-int128", "\"--device-int128\" flag", "the source uses __int128"},
    {"--device-float128", "\"--device-float128\" flag", "the source uses __float128"},
    {"-D__asm__=asm", "identifier \"__asm__\"", "the source uses GCC's __asm__"},
    {"-D__volatile__=volatile", "__volatile__", "the source uses GCC's __volatile__"},
};

struct attempts {
    struct job_message job; /* as NVRTC gets it */
    struct buffer options, expressions;
    struct buffer refusal_log;
    struct buffer dropped; /* list: options for warnings that this NVRTC lacks */
    bool is_added[COUNT_OF(retry_options)];
};

static void attempts_free(struct attempts *attempts) {
    buffer_free(&attempts->options);
    buffer_free(&attempts->expressions);
    buffer_free(&attempts->refusal_log);
    buffer_free(&attempts->dropped);
}

static bool add_retry_options(struct attempts *attempts, struct span log) {
    bool has_added = false;
    for (size_t i = 0; i < COUNT_OF(retry_options); i++) {
        struct span options = buffer_span(&attempts->options);
        bool has_it = wire_list_has(options, span_text(retry_options[i].option)) ||
                      (i == RETRY_RDC && wire_list_has(options, span_text("-dlto")));
        if (has_it || !(span_contains(log, retry_options[i].symptom) ||
                        (i == RETRY_RDC && diagnosis_lacks_device_runtime(log))))
            continue;
        wire_list_add(&attempts->options, span_text(retry_options[i].option));
        attempts->is_added[i] = has_added = true;
    }
    return has_added;
}

static bool refuses_option(struct span log, const char *option_start) {
    return span_skip_past(&log, "nvrtc: error: unrecognized option ") &&
           span_starts_with(log, span_text(option_start));
}

/* The daemon passes --Wconversion to every NVRTC, as only NVRTC knows if it has that warning. */
static bool drop_unknown_warning(struct attempts *attempts, struct span log) {
    struct buffer kept = {0};
    size_t dropped_before = attempts->dropped.size;
    wire_for_each (option, buffer_span(&attempts->options)) {
        bool is_warning = span_is(option, "--Wconversion");
        wire_list_add(is_warning && refuses_option(log, option.data) ? &attempts->dropped : &kept,
                      option);
    }
    buffer_free(&attempts->options);
    attempts->options = kept;
    return attempts->dropped.size > dropped_before;
}

/* NVRTC stops at its 100th error, so each hundred names that it refuses would cost an attempt. */
static void raise_error_limit(struct attempts *attempts) {
    SCOPED_BUFFER(option);
    buffer_printf(&option, "-Xcudafe=--error_limit=%zu",
                  100 + 4 * wire_list_count(buffer_span(&attempts->expressions)));
    wire_list_add(&attempts->options, buffer_span(&option));
}

/* No option makes NVRTC compile a source that has host code. */
static bool has_host_code(struct span log) {
    return diagnosis_has_main(log) ||
           span_contains(diagnosis_first_error(log), "marked as a __host__ function");
}

/* Changes the next attempt so that it may succeed. Returns false if nothing would help. */
static bool prepare_retry(struct attempts *attempts, const struct job_output *output) {
    struct span log = buffer_span(&output->log);
    if (output->failure != FAILURE_COMPILE || virtual_files_problem())
        return false;
    if (refuses_option(log, "--W"))
        return drop_unknown_warning(attempts, log);
    if (has_host_code(log))
        return false;
    /* Names come before retry options: an unknown type also has -default-device's symptom. */
    if (stand_in_names_fit(&attempts->options, attempts->job.source, log))
        return true;
    if (!name_expressions_drop_refused(&attempts->expressions, log))
        return add_retry_options(attempts, log);
    buffer_append(&attempts->refusal_log, log);
    if (span_contains(log, "Error limit reached"))
        raise_error_limit(attempts);
    return true;
}

static void log_retries(const struct attempts *attempts, struct job_output *output) {
    stand_in_names_log(attempts->job.options, output);
    wire_for_each (option, buffer_span(&attempts->dropped))
        job_output_log(output, NOTE_PREFIX "dropped %s: this NVRTC does not have that warning",
                       option.data + 1);
    for (size_t i = 0; i < COUNT_OF(retry_options); i++) {
        if (attempts->is_added[i])
            job_output_log(output, NOTE_PREFIX "compiled again with %s, since %s",
                           retry_options[i].option, retry_options[i].reason);
    }
}

static bool has_same_code(const struct job_output *a, const struct job_output *b) {
    return span_equal(buffer_span(&a->ptx), buffer_span(&b->ptx)) &&
           span_equal(buffer_span(&a->ltoir), buffer_span(&b->ltoir));
}

/* Compiles again without the functions of std that rival the source's own. The first result stays
 * if the source turns out to need std's functions, or never called them. */
static void prefer_own_functions(struct attempts *attempts, struct job_output *output) {
    SCOPED_BUFFER(options);
    struct job_output second = {0};
    struct job_message job = attempts->job;
    buffer_append(&options, job.options);
    if (!stand_in_names_withdraw_rivals(&options, &job))
        return;
    job.options = buffer_span(&options);
    virtual_files_forget_opened();
    pch_compile(&job, &second);
    if (second.failure != FAILURE_NONE || has_same_code(output, &second)) {
        job_output_free(&second);
        return;
    }
    job_output_free(output);
    *output = second;
    tool_log_drop_nuls(&output->log);
    buffer_free(&attempts->options);
    attempts->options = buffer_take(&options);
}

static void compile_until_settled(struct attempts *attempts, struct job_output *output,
                                  bool is_raw) {
    do {
        job_output_free(output);
        attempts->job.options = buffer_span(&attempts->options);
        attempts->job.name_expressions = buffer_span(&attempts->expressions);
        pch_compile(&attempts->job, output);
        if (!is_raw)
            tool_log_drop_nuls(&output->log);
    } while (!is_raw && prepare_retry(attempts, output));
    if (!is_raw && output->failure == FAILURE_NONE)
        prefer_own_functions(attempts, output);

    attempts->job.options = buffer_span(&attempts->options);
    buffer_append(&output->arch, attempts->job.arch);
    buffer_append(&output->options, attempts->job.options);
    if (!is_raw)
        log_retries(attempts, output);
}

/* Fails the job if it calls a host function. Such a call shows as an undefined symbol: in the log
 * of ptxas or of a link, or in the symbols of PTX and of relocatable code. */
static bool refuse_host_calls(const struct attempts *attempts, struct span log,
                              struct job_output *output) {
    SCOPED_BUFFER(undefined);
    diagnosis_undefined(log, &undefined);
    symbols_list_undefined(&output->symbols, &undefined);
    struct span call =
        stand_in_names_find_host_call(attempts->job.options, buffer_span(&undefined));
    return call.size == 0 || diagnosis_fail_host_call(output, call);
}

/* An empty unit gives no code at all, which is how the link job can tell that it was empty. */
static bool is_empty_unit(const struct job_message *job) {
    return (job->flags & COMPILE_UNIT) && job->source.size == 0 &&
           !span_contains(job->options, "-include");
}

static void describe_sources(const struct job_message *job, struct job_output *output) {
    struct job_text text = {0};
    job_texts_next(job, &text); /* the source; the headers follow */
    declarations_scan(text.contents, text.path, &output->symbols, &output->non_kernels);
    while (job_texts_next(job, &text)) {
        wire_list_add(&output->headers, text.path);
        /* A raw job brings the toolkit's headers as its own: megabytes with no kernel in them. */
        if (text.is_from_client &&
            (!job_is_raw(job) || span_contains(text.contents, "__global__ void")))
            declarations_scan(text.contents, text.path, &output->symbols, &output->non_kernels);
    }
    output->is_movable = !job_is_raw(job) && output->tile_ir.size == 0 &&
                         !pch_is_tied_to_toolkit_path() && !path_dependence_may_be_named(job) &&
                         !path_dependence_may_be_computed_with(job);
}

/* A module must link if the request asked for that, or if a retry made it relocatable. Relocatable
 * code and LTO-IR that the request asked for stay as they are, and gain a loadable `image` if they
 * link by themselves. */
static bool make_loadable(const struct job_message *job, const struct attempts *attempts,
                          struct job_output *output) {
    bool must_link = (job->flags & JOB_LINKS_ITSELF) || attempts->is_added[RETRY_RDC];
    size_t runtime_calls = symbols_count_runtime_calls(&output->symbols);
    bool lacks_only_runtime =
        runtime_calls > 0 &&
        runtime_calls == wire_list_count(buffer_span(&output->symbols.undefined));
    if (!must_link && !lacks_only_runtime && output->ltoir.size == 0)
        return true;

    CLEANUP(job_output_free) struct job_output linked = {0};
    link_job_run_on_output(&attempts->job, output, &linked);
    if (linked.failure != FAILURE_NONE && !must_link)
        return refuse_host_calls(attempts, buffer_span(&linked.log), output);
    if (must_link)
        buffer_append(&output->log, buffer_span(&linked.log));
    if (linked.failure != FAILURE_NONE)
        return job_output_fail(output, linked.failure, "%s", buffer_text(&linked.problem));
    struct buffer *destination = must_link ? &output->cubin : &output->image;
    buffer_free(destination);
    *destination = buffer_take(&linked.cubin);
    return job_output_read_symbols(output);
}

void source_job_run(const struct job_message *job, struct job_output *output) {
    CLEANUP(attempts_free) struct attempts attempts = {.job = *job};
    bool is_raw = job_is_raw(job);
    if (is_empty_unit(job)) {
        buffer_append(&output->arch, job->arch);
        return;
    }
    buffer_append(&attempts.options, job->options);
    if (is_raw)
        buffer_append(&attempts.expressions, job->name_expressions);
    else
        name_expressions_list(job, &attempts.expressions);
    compile_until_settled(&attempts, output, is_raw);

    if (virtual_files_problem())
        job_output_fail(output, FAILURE_INVALID, "%s", virtual_files_problem());
    else if (!is_raw && refuses_option(buffer_span(&output->log), "--warning-as-error"))
        job_output_fail(output, FAILURE_INVALID,
                        "remove the option -Werror conversion: this NVRTC does not have that "
                        "warning; --diag-error makes an error of any other, by its number");
    hints_explain_error(job, output);
    if (output->failure == FAILURE_NONE)
        job_output_read_symbols(output);
    if (!refuse_host_calls(&attempts, buffer_span(&output->log), output) ||
        output->failure != FAILURE_NONE)
        return;
    if (!is_raw && !(job->flags & COMPILE_UNIT) && !make_loadable(job, &attempts, output))
        return;
    describe_sources(job, output);
    if (is_raw)
        return;
    warnings_about_source(job, output);
    bool is_for_linking = wire_list_has(job->options, span_text("-rdc=true")) ||
                          wire_list_has(job->options, span_text("-dlto"));
    if (name_expressions_resolve(job, output, buffer_span(&attempts.refusal_log)))
        warnings_about_kernels(output, is_for_linking);
}
