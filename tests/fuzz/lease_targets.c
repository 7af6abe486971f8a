/* Fuzz targets for what the caller of a job sends: its request, its result and its reports. */
#include "daemon/kinds/kinds.h"
#include "daemon/scheduler/admission.h"
#include "daemon/scheduler/lease_result.h"
#include "proto/outputs.h"
#include "tests/fuzz/target.h"

static struct request *request_of(struct span job, uid_t user) {
    SCOPED_BUFFER(payload);
    SCOPED_BUFFER(problem);
    enum failure failure;
    wire_encode(&payload, &compile_schema, &(struct compile_message){.caller_job = job});
    struct request *request = request_new(
        buffer_span(&payload), &(struct request_context){.user = user}, &failure, &problem);
    hold(request || (failure != FAILURE_NONE && problem.size > 0));
    return request;
}

/* No older daemon takes the request for one of its own, and it travels only to its importer. */
static bool check_job(struct span input) {
    SCOPED_BUFFER(packed);
    struct request *request = input.size > 0 ? request_of(input, 7) : NULL;
    if (!request)
        return false;
    struct request *others = request_of(input, 8);
    struct span canonical = buffer_span(&request->canonical), none = span_text("");
    hold(request->kind->is_callers && !span_equal(canonical, buffer_span(&others->canonical)));
    hold(wire_skim(canonical, &job_schema, &(struct job_message){0}) < 0);
    struct entry *entry = entry_new(ENTRY_MODULE, canonical, none, none);
    CLEANUP(portable_free) struct portable portable = {0};
    hold(portable_pack(entry, 0, SIZE_MAX, &packed));
    hold(job_unpack(buffer_span(&packed), &portable) == request->kind);
    hold(request->kind->operations->move_to_daemon(&portable, NULL, 8));
    hold(span_equal(portable.message.request, buffer_span(&others->canonical)));
    entry_unref(entry);
    request_unref(others);
    request_unref(request);
    return true;
}

static void encode_job(struct buffer *job) {
    SCOPED_BUFFER(arguments);
    list_add_lines(&arguments, span_text("-c\nk.cu"));
    wire_encode(job, &caller_job_schema,
                &(struct caller_job){span_text(TOOL_NVCC), span_text("k.cu"), span_text("sm_90"),
                                     span_text("key"), buffer_span(&arguments), span_text("")});
}

static void add_job(struct buffer *list, const struct samples *samples) {
    SCOPED_BUFFER(job);
    (void)samples;
    encode_job(&job);
    wire_list_add(list, buffer_span(&job));
}

/* Whatever is accepted from a holder is accepted from a bundle too. */
static bool check_result(struct span input) {
    SCOPED_BUFFER(job);
    SCOPED_BUFFER(packed);
    CLEANUP(checked_result_free) struct checked_result result = {0};
    CLEANUP(portable_free) struct portable portable = {0};
    encode_job(&job);
    struct request *request = request_of(buffer_span(&job), 7);
    lease_result_check(input, request, &result);
    request_unref(request);
    hold(!result.entry != !result.problem);
    if (!result.entry)
        return false;
    struct lease_result message;
    wire_decode(input, &lease_result_schema, &message);
    hold(span_equal(result.entry->body, message.outputs));
    hold(wire_list_count(result.entry->manifest) == wire_list_count(message.paths));
    hold(portable_pack(result.entry, 0, SIZE_MAX, &packed));
    hold(job_unpack(buffer_span(&packed), &portable));
    return true;
}

static void add_result(struct buffer *list, const struct samples *samples) {
    SCOPED_BUFFER(outputs);
    SCOPED_BUFFER(paths);
    SCOPED_BUFFER(files);
    (void)samples;
    outputs_add(&outputs, "k.o", span_text("object"));
    list_add_lines(&paths, span_text("env:CPATH\n/usr/include/stdio.h"));
    wire_list_add_message(&files, &file_schema, &(struct file_record){.state = FILE_ABSENT});
    wire_list_add_message(&files, &file_schema,
                          &(struct file_record){.state = FILE_REGULAR,
                                                .identity = span_text("inode"),
                                                .stamp = span_text("stamp"),
                                                .contents = span_text("hash")});
    wire_list_add_message(list, &lease_result_schema,
                          &(struct lease_result){buffer_span(&outputs), buffer_span(&paths),
                                                 buffer_span(&files), 1, 2});
}

static void check_order(struct run *run, enum lease_message_type order) {
    hold(run->state == (order == LEASE_START ? RUN_IS_RUNNING : RUN_IS_WAITING));
}

/* Each four bytes are a report of one of eight runs, or its end. A user's first run must start. */
static bool check_reports(struct span input) {
    struct admission admission;
    struct run runs[8] = {0};
    uint64_t now_us = 1;
    admission_init(&admission, input.size % 2 ? UINT64_MAX : 1ULL << 32);
    for (; input.size >= 4; input = span_skip(input, 4), now_us += 100000) {
        const unsigned char *bytes = (const unsigned char *)input.data;
        size_t index = bytes[0] % COUNT_OF(runs);
        struct run *run = &runs[index];
        struct memory_report report = {1ULL << bytes[1] % 64, 1ULL << bytes[2] % 64, bytes[3] / 128,
                                       1ULL << bytes[3] % 64};
        bool is_first = run->state == RUN_IS_NEW && runs[index ^ 1].state == RUN_IS_NEW;
        if (run->state == RUN_IS_NEW)
            *run = (struct run){.user = index / 2, .tool = TOOL_IS_NVCC, .give_order = check_order};
        admission_take_report(&admission, run, report, now_us);
        hold(!is_first || run->state == RUN_IS_RUNNING);
        if (bytes[0] >= 'p') {
            admission_end_run(&admission, run, report.used, now_us);
            run->state = RUN_IS_NEW;
        }
    }
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        admission_end_run(&admission, &runs[i], 0, now_us);
    admission_free(&admission);
    return now_us > 1 && admission.stops == 0;
}

const struct fuzz_target lease_targets[] = {
    {"caller_jobs", check_job, NULL, add_job},
    {"lease_results", check_result, NULL, add_result},
    {"memory_reports", check_reports, TEXT_SEEDS("0_ee1_ee2_ee3_eep_ee1`dd"), NULL},
    {0},
};
