/* Compiles with so many -I folders that they go by listings, and not path by path. */
#include <stdlib.h>
#include <unistd.h>

#include "proto/listing.h"
#include "tests/support/manage.h"
#include "tests/support/raw_client.h"
#include "tests/support/reference.h"
#include "util/text.h"

/* Header N, whose name `format` gives, is in folder N. The last one's value reaches the code. */
static kcache_request spread(int count, const char *format) {
    SCOPED_BUFFER(source);
    const char **options = at_end(free, calloc((size_t)count + 1, sizeof(char *)));
    require(options);
    for (int i = 0; i < count; i++) {
        SCOPED_BUFFER(name);
        text_append_replacing(&name, span_text(format), span_text("#"), span_text(text("%d", i)));
        write_text(text("d%d/%s", i, buffer_text(&name)),
                   i + 1 < count ? "" : "#define MARK 7001\n");
        options[i] = text("-Id%d", i);
        buffer_printf(&source, "#include <%s>\n", buffer_text(&name));
    }
    return request_for(text("%s__global__ void k(int *p) { *p = MARK; }", buffer_text(&source)),
                       options);
}

static void assert_mark(const struct daemon *daemon, kcache_request request, int mark,
                        const char *origin) {
    const kcache_module *module = must_compile(daemon->client, request);
    assert_contains(output_of(module, KCACHE_OUTPUT_PTX).data, text(" %d;", mark));
    assert_origin(module, origin);
}

static struct transcript converse(const struct daemon *daemon, kcache_request request) {
    struct channel *channel = raw_connect(daemon);
    raw_ask(channel, request.source, request.options);
    struct transcript transcript = raw_finish(channel);
    assert_int_equal(transcript.reply.type, MESSAGE_MODULE);
    return transcript;
}

TEST(five_hundred_folders_compile_and_every_shadow_is_seen) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = spread(500, "h#.h");
    for (time_t written = time(NULL); time(NULL) <= written + 2;) /* so that stamps count */
        nap();
    assert_in_range(converse(daemon, request).questions, 1000, 4000);
    assert_origin(compile_like_nvrtc(daemon, request), "memory");
    assert_lacks(converse(daemon, request).paths, "+"); /* no contents */

    write_text("d7/h7.o", "");
    write_text("d7/.h499.h.swp", "");
    assert_mark(daemon, request, 7001, "memory");
    write_text("d250/h499.h", "#define MARK 7002\n");
    assert_mark(daemon, request, 7002, "compiled");
    assert_int_equal(unlink("d250/h499.h"), 0);

    expect(KCACHE("export", "all.kcb"), 0);
    daemon_stop(daemon);
    daemon = daemon_start("a", WORDS("--cache-dir", "other"));
    expect(KCACHE("import", "all.kcb"), 0);
    assert_mark(daemon, request, 7001, "disk");
}

TEST(headers_in_subfolders_are_ruled_out_and_shadowed_too) {
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *name = WORDS("lib#/api", "common/h#.cuh"); *name; name++) {
        kcache_request request = spread(150, *name);
        assert_in_range(converse(daemon, request).questions, 1000, 3000);
        write_text("d100/lib149/api", "#define MARK 7002\n");
        write_text("d100/common/h149.cuh", "#define MARK 7002\n");
        assert_mark(daemon, request, 7002, "compiled");
        expect(run(WORDS("sh", "-c", "rm -r d[0-9]*")), 0);
    }
}

TEST(a_link_that_comes_to_lead_somewhere_is_seen) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = spread(100, "h#.h");
    assert_int_equal(symlink("../late.h", "d50/h99.h"), 0);
    assert_contains(converse(daemon, request).paths, "d50/" LISTING_NAME);
    write_text("late.h", "#define MARK 7002\n");
    assert_mark(daemon, request, 7002, "compiled");
}

TEST(an_ordinary_compile_depends_on_no_listing) {
    assert_lacks(converse(daemon_start("a", NULL), spread(30, "h#.h")).paths, LISTING_NAME);
}

TEST(a_client_that_knows_no_listings_is_asked_about_each_path) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct channel *channel = raw_connect(daemon);
    kcache_request request = spread(70, "h#.h");
    struct frame frame;
    size_t refused = 0;
    raw_ask(channel, request.source, request.options);
    while ((frame = raw_receive(channel)).type == MESSAGE_QUESTION) {
        bool is_listing = span_contains(frame.payload, LISTING_NAME);
        refused += is_listing;
        if (is_listing)
            raw_answer_with(channel, (struct file_record){.state = FILE_ABSENT});
        else
            raw_answer(channel, frame);
    }
    assert_int_equal(frame.type, MESSAGE_MODULE);
    assert_in_range(refused, 1, 70);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(five_hundred_folders_compile_and_every_shadow_is_seen),
        SCRATCH_TEST(headers_in_subfolders_are_ruled_out_and_shadowed_too),
        SCRATCH_TEST(a_link_that_comes_to_lead_somewhere_is_seen),
        SCRATCH_TEST(an_ordinary_compile_depends_on_no_listing),
        SCRATCH_TEST(a_client_that_knows_no_listings_is_asked_about_each_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
