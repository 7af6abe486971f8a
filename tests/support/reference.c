#include "tests/support/reference.h"

#include "proto/worker.h"

static void write_job(const char *path, kcache_request request, const kcache_module *module) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(headers);
    SCOPED_BUFFER(expressions);
    SCOPED_BUFFER(encoded);
    for (size_t i = 0; kcache_module_option(module, i); i++)
        wire_list_add(&options, span_text(kcache_module_option(module, i)));
    for (size_t i = 0; i < request.header_count; i++)
        wire_list_add_message(&headers, &named_text_schema,
                              &(struct named_text){span_text(request.headers[i].name),
                                                   span_text(request.headers[i].text)});
    for (size_t i = 0; i < request.kernel_count; i++)
        wire_list_add(&expressions, span_text(request.kernels[i]));
    wire_encode(&encoded, &job_schema,
                &(struct job_message){.source = span_text(request.source),
                                      .name = span_text(request.name),
                                      .options = buffer_span(&options),
                                      .headers = buffer_span(&headers),
                                      .name_expressions = buffer_span(&expressions)});
    write_bytes(path, buffer_span(&encoded));
}

const kcache_module *compile_like_nvrtc(const struct daemon *daemon, kcache_request request) {
    const kcache_module *module = must_compile(daemon->client, request);
    const cJSON *toolkit = cJSON_GetObjectItem(status_of(daemon->client), "toolkit");
    const char *job = scratch_path(".job"), *result = scratch_path(".result");
    write_job(job, request, module);
    const struct process *plain =
        run(WORDS(built("tests/plain-nvrtc"), json_string(toolkit, "library"), job, result));
    assert_int_equal(plain->status, 0);

    struct module_body expected;
    struct span log;
    log.data = kcache_module_log(module, &log.size);
    assert_int_equal(wire_decode(read_bytes(result), &module_body_schema, &expected), 0);
    assert_true(expected.cubin.size + expected.ptx.size + expected.ltoir.size > 0);
    assert_string_equal(output_of(module, KCACHE_OUTPUT_PTX).data, expected.ptx.data);
    assert_true(span_equal(output_of(module, KCACHE_OUTPUT_CUBIN), expected.cubin));
    assert_true(span_equal(output_of(module, KCACHE_OUTPUT_LTOIR), expected.ltoir));
    assert_true(span_starts_with(log, expected.log));
    for (log = span_skip(log, expected.log.size); log.size > 0;) /* kcache's own lines follow */
        assert_true(span_starts_with(span_cut(&log, '\n'), span_text("kcache: ")));
    for (struct named_text lowered;
         wire_list_next_message(&expected.lowered_names, &named_text_schema, &lowered);)
        assert_string_equal(kcache_module_lowered_name(module, lowered.name.data),
                            lowered.text.data);
    return module;
}
