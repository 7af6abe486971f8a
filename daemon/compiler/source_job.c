/*
 * A source may take NVRTC several tries: without the names that it refused or a warning that it
 * lacks, with an option that its error asks for, or with the stand-in headers fitted to it. All
 * tries read the same files, so one manifest covers them.
 */
#include "daemon/compiler/source_job.h"

#include "daemon/compiler/cautions.h"
#include "daemon/compiler/declarations.h"
#include "daemon/compiler/diagnosis.h"
#include "daemon/compiler/link.h"
#include "daemon/compiler/name_expressions.h"
#include "daemon/compiler/path_dependence.h"
#include "daemon/compiler/pch.h"
#include "daemon/compiler/stand_in_names.h"
#include "daemon/compiler/tool_log.h"
#include "daemon/compiler/virtual_files.h"
#include "proto/cuda/diagnostics.h"

enum { CURE_RDC };

static const struct {
    const char *option;
    const char *symptom;
    const char *reason;
} cures[] = {
    [CURE_RDC] = {"-rdc=true", "device-side kernel launch", "the source uses the device runtime"},
    {"-default-device", "-default-device flag",
     "the source has functions or variables without __device__"},
    {"--device-int128", "\"--device-int128\" flag", "the source uses __int128"},
    {"--device-float128", "\"--device-float128\" flag", "the source uses __float128"},
    {"-D__asm__=asm", "identifier \"__asm__\"", "the source uses GCC's __asm__"},
    {"-D__volatile__=volatile", "__volatile__", "the source uses GCC's __volatile__"},
};

struct tries {
    struct job_message job; /* as NVRTC gets it */
    struct buffer options, expressions;
    struct buffer refusal_log;
    struct buffer dropped; /* list: options for warnings that this NVRTC lacks */
    bool is_cured[COUNT_OF(cures)];
};

static void tries_free(struct tries *tries) {
    buffer_free(&tries->options);
    buffer_free(&tries->expressions);
    buffer_free(&tries->refusal_log);
    buffer_free(&tries->dropped);
}

static bool add_cures(struct tries *tries, struct span log) {
    bool has_added = false;
    for (size_t i = 0; i < COUNT_OF(cures); i++) {
        struct span options = buffer_span(&tries->options);
        bool has_it = wire_list_has(options, span_text(cures[i].option)) ||
                      (i == CURE_RDC && wire_list_has(options, span_text("-dlto")));
        if (has_it || !(span_contains(log, cures[i].symptom) ||
                        (i == CURE_RDC && diagnosis_lacks_device_runtime(log))))
            continue;
        wire_list_add(&tries->options, span_text(cures[i].option));
        tries->is_cured[i] = has_added = true;
    }
    return has_added;
}

static bool calls_unknown(struct span log, const char *option_start) {
    return span_skip_past(&log, "nvrtc: error: unrecognized option ") &&
           span_starts_with(log, span_text(option_start));
}

/* The daemon passes this on to any release, since only NVRTC knows whether it has that warning. */
static bool drop_unknown_warning(struct tries *tries, struct span log) {
    struct buffer kept = {0};
    size_t dropped_before = tries->dropped.size;
    wire_for_each (option, buffer_span(&tries->options)) {
        bool is_warning = span_is(option, "--Wconversion");
        wire_list_add(is_warning && calls_unknown(log, option.data) ? &tries->dropped : &kept,
                      option);
    }
    buffer_free(&tries->options);
    tries->options = kept;
    return tries->dropped.size > dropped_before;
}

/* NVRTC stops at its 100th error, so each hundred names that it refuses would cost another try. */
static void raise_error_limit(struct tries *tries) {
    SCOPED_BUFFER(option);
    buffer_printf(&option, "-Xcudafe=--error_limit=%zu",
                  100 + 4 * wire_list_count(buffer_span(&tries->expressions)));
    wire_list_add(&tries->options, buffer_span(&option));
}

/* No option makes NVRTC compile such a source. */
static bool has_host_code(struct span log) {
    return diagnosis_has_main(log) ||
           span_contains(diagnosis_first_error(log), "marked as a __host__ function");
}

static bool is_worth_another_try(struct tries *tries, const struct product *product) {
    struct span log = buffer_span(&product->log);
    if (product->failure != FAILURE_COMPILE || files_problem())
        return false;
    if (calls_unknown(log, "--W"))
        return drop_unknown_warning(tries, log);
    if (has_host_code(log))
        return false;
    /* Before the cures, since an unknown type also gives the symptom of -default-device. */
    if (stand_in_names_fit(&tries->options, tries->job.source, log))
        return true;
    if (!wanted_drop_refused(&tries->expressions, log))
        return add_cures(tries, log);
    buffer_append(&tries->refusal_log, log);
    if (span_contains(log, "Error limit reached"))
        raise_error_limit(tries);
    return true;
}

static void remark_on_tries(const struct tries *tries, struct product *product) {
    stand_in_names_remark(tries->job.options, product);
    wire_for_each (option, buffer_span(&tries->dropped)) {
        SCOPED_BUFFER(note);
        buffer_printf(&note, "dropped %s: this NVRTC does not have that warning", option.data + 1);
        product_remark(product, NOTE_PREFIX, buffer_text(&note));
    }
    for (size_t i = 0; i < COUNT_OF(cures); i++) {
        SCOPED_BUFFER(note);
        buffer_printf(&note, "compiled again with %s, since %s", cures[i].option, cures[i].reason);
        if (tries->is_cured[i])
            product_remark(product, NOTE_PREFIX, buffer_text(&note));
    }
}

static bool has_same_code(const struct product *a, const struct product *b) {
    return span_equal(buffer_span(&a->ptx), buffer_span(&b->ptx)) &&
           span_equal(buffer_span(&a->ltoir), buffer_span(&b->ltoir));
}

/* The first result stays if the source turns out to need std's functions, or never called them. */
static void prefer_own_functions(struct tries *tries, struct product *product) {
    SCOPED_BUFFER(options);
    struct product second = {0};
    struct job_message job = tries->job;
    buffer_append(&options, job.options);
    if (!stand_in_names_withdraw_rivals(&options, &job))
        return;
    job.options = buffer_span(&options);
    files_disinherit();
    pch_compile(&job, &second);
    if (second.failure != FAILURE_NONE || has_same_code(product, &second)) {
        product_free(&second);
        return;
    }
    product_free(product);
    *product = second;
    log_drop_nuls(&product->log);
    buffer_free(&tries->options);
    tries->options = buffer_take(&options);
}

static void compile_until_settled(struct tries *tries, struct product *product, bool is_raw) {
    do {
        product_free(product);
        tries->job.options = buffer_span(&tries->options);
        tries->job.name_expressions = buffer_span(&tries->expressions);
        pch_compile(&tries->job, product);
        if (!is_raw)
            log_drop_nuls(&product->log);
    } while (!is_raw && is_worth_another_try(tries, product));
    if (!is_raw && product->failure == FAILURE_NONE)
        prefer_own_functions(tries, product);

    tries->job.options = buffer_span(&tries->options);
    buffer_append(&product->arch, tries->job.arch);
    buffer_append(&product->options, tries->job.options);
    if (!is_raw)
        remark_on_tries(tries, product);
}

/* A call of a host function shows as an undefined symbol: in the log of ptxas or of a link, or in
 * the tables of PTX and of relocatable code. False, with a failure, if there is such a call. */
static bool refuse_host_calls(const struct tries *tries, struct span log, struct product *product) {
    SCOPED_BUFFER(undefined);
    struct global_record left;
    diagnosis_undefined(log, &undefined);
    for (struct span rest = buffer_span(&product->symbols.undefined);
         wire_list_next_message(&rest, &global_schema, &left);)
        wire_list_add(&undefined, left.symbol);
    struct span call = stand_in_names_find_host_call(tries->job.options, buffer_span(&undefined));
    return call.size == 0 || fail_for_host_call(product, call);
}

/* A link's input of no bytes gives no code, by which the link can tell that it was empty. */
static bool is_empty_unit(const struct job_message *job) {
    return (job->flags & COMPILE_UNIT) && job->source.size == 0 &&
           !span_contains(job->options, "-include");
}

static void take_in_header(void *owner, struct span path, struct span contents, bool is_clients) {
    struct product *product = owner;
    wire_list_add(&product->headers, path);
    if (is_clients)
        declarations_scan(contents, path, &product->symbols, &product->non_kernels);
}

/* A raw request brings the toolkit's headers as its own, megabytes with no kernel in them. */
static void take_in_raw_header(void *owner, struct span path, struct span contents,
                               bool is_clients) {
    take_in_header(owner, path, contents, is_clients && span_contains(contents, "__global__ void"));
}

static void describe_sources(const struct job_message *job, struct product *product) {
    struct named_text header;
    declarations_scan(job->source, job->name, &product->symbols, &product->non_kernels);
    void (*take_in)(void *, struct span, struct span, bool) =
        job->flags & COMPILE_RAW ? take_in_raw_header : take_in_header;
    for (struct span rest = job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);)
        take_in(product, header.name, header.text, true);
    files_each_opened(take_in, product);
    product->is_movable = !(job->flags & COMPILE_RAW) && product->tile_ir.size == 0 &&
                          !pch_is_tied_to_toolkit_path() && !path_dependence_may_be_named(job) &&
                          !path_dependence_may_be_computed_with(job);
}

/*
 * A module that was asked to be linked, or was made relocatable here, must link. Relocatable code
 * and LTO-IR that were asked for stay as they are, with an image beside them if they link alone.
 */
static bool make_loadable(const struct job_message *job, const struct tries *tries,
                          struct product *product) {
    bool must_link = (job->flags & JOB_LINKS_ITSELF) || tries->is_cured[CURE_RDC];
    size_t runtime_calls = symbols_count_runtime_calls(&product->symbols);
    bool lacks_only_runtime =
        runtime_calls > 0 &&
        runtime_calls == wire_list_count(buffer_span(&product->symbols.undefined));
    if (!must_link && !lacks_only_runtime && product->ltoir.size == 0)
        return true;

    CLEANUP(product_free) struct product linked = {0};
    link_own_output(&tries->job, product, &linked);
    if (linked.failure != FAILURE_NONE && !must_link)
        return refuse_host_calls(tries, buffer_span(&linked.log), product);
    if (must_link)
        buffer_append(&product->log, buffer_span(&linked.log));
    if (linked.failure != FAILURE_NONE)
        return product_fail(product, linked.failure, "%s", buffer_text(&linked.problem));
    struct buffer *destination = must_link ? &product->cubin : &product->image;
    buffer_free(destination);
    *destination = buffer_take(&linked.cubin);
    return product_read_symbols(product);
}

void source_job_run(const struct job_message *job, struct product *product) {
    CLEANUP(tries_free) struct tries tries = {.job = *job};
    bool is_raw = job->flags & COMPILE_RAW;
    if (is_empty_unit(job)) {
        buffer_append(&product->arch, job->arch);
        return;
    }
    buffer_append(&tries.options, job->options);
    if (is_raw)
        buffer_append(&tries.expressions, job->name_expressions);
    else
        wanted_list_expressions(job, &tries.expressions);
    compile_until_settled(&tries, product, is_raw);

    if (files_problem())
        product_fail(product, FAILURE_INVALID, "%s", files_problem());
    else if (!is_raw && calls_unknown(buffer_span(&product->log), "--warning-as-error"))
        product_fail(product, FAILURE_INVALID,
                     "remove the option -Werror conversion: this NVRTC does not have that "
                     "warning; --diag-error makes an error of any other, by its number");
    diagnose_compile(job, product, files_first_unreadable());
    if (product->failure == FAILURE_NONE)
        product_read_symbols(product);
    if (!refuse_host_calls(&tries, buffer_span(&product->log), product) ||
        product->failure != FAILURE_NONE)
        return;
    if (!(job->flags & (COMPILE_RAW | COMPILE_UNIT)) && !make_loadable(job, &tries, product))
        return;
    describe_sources(job, product);
    if (is_raw)
        return;
    cautions_add(job, product);
    wanted_resolve(job, product, buffer_span(&tries.refusal_log));
}
