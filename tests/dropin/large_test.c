/* Large headers: in memory, where they travel in pieces, and behind a program's own NVRTC. */
#include <stdlib.h>

#include "proto/limits.h"
#include "tests/support/dropin.h"
#include "tests/support/reference.h"
#include "tests/support/stores.h"

#define SM_90 "option=-arch=sm_90"

enum { MIB = 1 << 20 };

/* A comment that does not compress, and then a definition. */
static const char *large_header(uint64_t seed, size_t size, const char *last_line) {
    char *bytes = at_end(free, malloc(size + strlen(last_line) + 1));
    require(bytes);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)(i % 64 < 2 ? '/' : i % 64 == 63 ? '\n' : 'a' + random_below(&seed, 26));
    memcpy(bytes + size, last_line, strlen(last_line) + 1);
    return bytes;
}

static long header_bytes_received(const struct daemon *daemon) {
    return status_count(daemon, "received_header_bytes");
}

TEST(in_memory_headers_past_the_size_of_a_request_are_sent_once_and_not_stored) {
    struct daemon *daemon = daemon_start("a", NULL);
    write_text("a.h", large_header(1, 40 * MIB, ""));
    write_text("b.h", large_header(2, 30 * MIB, ""));
    write_text("gain.h", large_header(3, 5 * MIB, "#define GAIN 2\n"));
    const char *const *headers =
        WORDS("header-file=a.h=a.h", "header=empty.h=", "header-file=b.h=b.h",
              "header-file=same.h=b.h", "header-file=gain.h=gain.h", SM_90);
    const char *const *first =
        joined(joined(USER(other_nvrtc(), text("file=%s", case_path("header_gain.cu"))), headers),
               WORDS("compile"));
    assert_summary(run_both_ways(joined(first, WORDS("option=-w", "compile", "compile"))),
                   .compiles = 2, .hits = 1);
    assert_summary(run_both_ways(joined(first, WORDS("option=-DNEW", "compile"))), .compiles = 1,
                   .hits = 1);
    assert_in_range(header_bytes_received(daemon), 75 * MIB, 76 * MIB);
    assert_in_range(cache_folder_bytes(), 1, MIB);

    write_text("gain.h", large_header(3, 5 * MIB, "#define GAIN 3\n"));
    assert_summary(run_both_ways(first), .compiles = 1);
    assert_in_range(header_bytes_received(daemon), 76 * MIB, 77 * MIB);
    daemon_stop(daemon);
    daemon_start("a", NULL);
    assert_summary(run_both_ways(first), .hits = 1);
}

TEST(the_library_takes_them_too_as_people_save_them) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_header headers[] = {{"gain.h", large_header(1, MIB, "#define GAIN 2\n")},
                               {"unused.h", large_header(2, LIMIT_REQUEST_BYTES, "")}};
    kcache_request request = request_for(case_text("header_gain.cu"), NULL);
    request.headers = headers;
    request.header_count = COUNT_OF(headers);
    const kcache_module *module = must_compile(daemon->client, request);
    assert_origin(must_compile(daemon->client, request), "memory");
    request.header_count = 1;
    headers[0].text = text("\xef\xbb\xbf%s", headers[0].text);
    assert_true(span_equal(output_of(must_compile(daemon->client, request), KCACHE_OUTPUT_CUBIN),
                           output_of(module, KCACHE_OUTPUT_CUBIN)));

    kcache_header too_many[LIMIT_HEADERS_TOTAL_BYTES / LIMIT_REQUEST_BYTES + 1];
    for (size_t i = 0; i < COUNT_OF(too_many); i++)
        too_many[i] = (kcache_header){text("%zu.h", i), headers[1].text};
    request.headers = too_many;
    request.header_count = COUNT_OF(too_many);
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_LIMIT)->message, "1024 MiB");
}

/* Each compile is a process of its own, in a new temporary folder, and the second ends at once. */
static void check_pch_of_own_nvrtc(const char *library, const char *header_word) {
    struct daemon *daemon = daemon_start("a", WORDS("--pch-threshold", "0", "--jobs", "2"));
    for (int round = 0; round < 5; round++) {
        const char *path = scratch_path(text("tmp%d/k.cu", round));
        write_text(text("tmp%d/f.h", round),
                   text("#warning in f\ninline __device__ int f() { return %d; }\n", round / 4));
        write_text(path, text("#include \"f.h\"\n#include <big.h>\n"
                              "__global__ void k(int *p) { *p = f() + BIG + %d; }\n",
                              round));
        assert_summary(run_both_ways(USER(library, text("file=%s", path), text("name=%s", path),
                                          header_word, SM_90, "compile")),
                       .compiles = 1);
        WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
        assert_int_equal(status_count(daemon, "pchs_made"), round > 0);
    }
    assert_in_range(status_count(daemon, "pch_compiles"), 2, 3); /* the second may wait for it */
}

TEST(an_older_nvrtc_of_the_programs_gets_a_pch_that_serves_later_programs) {
    check_pch_of_own_nvrtc(other_nvrtc(), "header=big.h=#define BIG 5");
}

TEST(so_does_the_newest_with_headers_in_pieces) {
    write_text("big.h", large_header(1, MIB, "#define BIG 5\n"));
    check_pch_of_own_nvrtc(newest_nvrtc(), "header-file=big.h=big.h");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(in_memory_headers_past_the_size_of_a_request_are_sent_once_and_not_stored),
        SCRATCH_TEST(the_library_takes_them_too_as_people_save_them),
        SCRATCH_TEST(an_older_nvrtc_of_the_programs_gets_a_pch_that_serves_later_programs),
        SCRATCH_TEST(so_does_the_newest_with_headers_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
