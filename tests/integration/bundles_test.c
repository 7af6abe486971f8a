/* kcache export, import and warm. */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "tests/support/manage.h"
#include "tests/support/raw_client.h"
#include "tests/support/reference.h"
#include "tests/support/toolkits.h"

static const char source[] = "#include \"h.h\"\n__global__ void k(int *p) { *p = VALUE; }\n";

/* In place of the daemon that $KCACHE_SOCKET names. */
static struct daemon *move_to_empty_store(struct daemon *old, const char *const *flags) {
    daemon_stop(old);
    expect(run(WORDS("rm", "-r", "cache")), 0);
    return daemon_start("a", flags);
}

static const char *shell(const char *script, int status) {
    return expect(run(WORDS("sh", "-c", script, built("kcache"))), status);
}

TEST(after_an_import_into_an_empty_store_every_request_is_a_hit) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_link_input helper = {"def.cu", case_text("extern_def.cu"),
                                strlen(case_text("extern_def.cu"))};
    kcache_request requests[] = {request_for(source, NULL),
                                 request_for(source, WORDS("-lineinfo")),
                                 request_for("__device__ int large[40000] = {1};", NULL),
                                 request_for(case_text("extern_call.cu"), NULL),
                                 numbered(1),
                                 numbered(2)};
    const kcache_module *before[COUNT_OF(requests)];
    requests[3].links = &helper;
    requests[3].link_count = 1;
    requests[5].flags = KCACHE_REQUEST_RAW;
    write_text("h.h", "#define VALUE 7001\n");
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        before[i] = must_compile(daemon->client, requests[i]);
    assert_contains(expect(KCACHE("export", "all.kcb"), 0), "Exported 8 entries");

    daemon = move_to_empty_store(daemon, NULL);
    assert_contains(expect(KCACHE("import", "all.kcb", "--dry-run"), 0), "Would import 8 entries");
    assert_int_equal(status_count(daemon, "entries"), 0);
    const cJSON *result = KCACHE_JSON("import", "all.kcb");
    assert_int_equal(json_number(result, "added"), 8);
    assert_int_equal(json_number(result, "foreign"), 0);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        const kcache_module *module = must_compile(daemon->client, requests[i]);
        assert_origin(module, "disk");
        assert_string_equal(kcache_module_id(module), kcache_module_id(before[i]));
        assert_true(span_equal(output_of(module, KCACHE_OUTPUT_IMAGE),
                               output_of(before[i], KCACHE_OUTPUT_IMAGE)));
    }
    assert_int_equal(status_count(daemon, "compiles") + status_count(daemon, "links"), 0);
    assert_contains(shell("\"$0\" export - | \"$0\" import -", 0), "Imported 0 entries into");
    assert_contains(expect(KCACHE("verify"), 0), "Nothing is damaged");
    write_text("h.h", "#define VALUE 7002\n");
    assert_origin(must_compile(daemon->client, requests[0]), "compiled");
}

TEST(filters_choose_what_is_exported_and_nothing_leaves_the_old_file) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request older = numbered(3);
    older.arch = "sm_80";
    const char *id = kcache_module_id(must_compile(daemon->client, numbered(1)));
    must_compile(daemon->client, numbered(2));
    must_compile(daemon->client, older);
    assert_int_equal(json_number(KCACHE_JSON("export", "f", id), "entries"), 1);
    assert_int_equal(json_number(KCACHE_JSON("export", "f", "--name", "[23].cu"), "entries"), 2);
    assert_int_equal(json_number(KCACHE_JSON("export", "f", "--used-within", "1h"), "entries"), 3);
    assert_int_equal(
        json_number(KCACHE_JSON("export", "f", "--sort", "hits", "--limit", "2"), "entries"), 2);
    assert_int_equal(json_number(KCACHE_JSON("export", "f", "--arch", "8.0,sm_75"), "entries"), 1);
    struct span kept = read_bytes("f");
    assert_contains(expect(KCACHE("export", "f", "--used-within", "0s"), 1), "no entry of yours");
    assert_contains(expect(KCACHE("export", "f", "abcd"), 1), "no entry");
    assert_contains(expect(KCACHE("export", "absent/f"), 1), "cannot write absent/f");
    assert_contains(expect(KCACHE("export", "/dev/full"), 1), "No space left");
    assert_contains(expect(KCACHE("export"), 2), "FILE");
    assert_contains(expect(KCACHE("export", id), 2), "looks like an ID");
    write_text("list", "k.cu\n");
    assert_contains(expect(KCACHE("export", "list"), 2), "is no bundle");
    assert_span_is(read_bytes("list"), "k.cu\n");
    assert_true(span_equal(read_bytes("f"), kept));
    assert_lacks(shell("ls -A", 0), ".kcache-");
    move_to_empty_store(daemon, NULL);
    expect(KCACHE("import", "f"), 0);
    assert_string_equal(names_in(KCACHE_JSON("list")), "3.cu ");
}

static void assert_changes_nothing(const struct daemon *daemon, struct span bytes,
                                   const char *part) {
    write_bytes("bad.kcb", bytes);
    assert_contains(expect(KCACHE("import", "bad.kcb"), 1), part);
    assert_int_equal(status_count(daemon, "entries"), 0);
}

TEST(a_bundle_that_cannot_have_a_new_one_beside_it_is_replaced_only_by_a_whole_one) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    must_compile(daemon->client, numbered(2));
    assert_int_equal(mkdir("closed", 0755), 0);
    /* Root needs no right to write to a folder. */
    const char *prefix = getuid() == 0 ? "setpriv --bounding-set -dac_override" : "";
    for (const char *const *path = WORDS(text("%0255d", 0), "closed/f"); *path; path++) {
        const char *export = text("%s \"$0\" export ./%s", prefix, *path);
        expect(KCACHE("export", text("./%s", *path)), 0);
        struct span kept = read_bytes(*path);
        assert_int_equal(chmod("closed", **path == 'c' ? 0555 : 0755), 0);
        assert_contains(shell(text("%s --name none", export), 1), "nothing was written");
        assert_true(span_equal(read_bytes(*path), kept));
        shell(text("%s --name 1.cu", export), 0);
        assert_int_equal(json_number(KCACHE_JSON("import", *path), "entries"), 1);
    }
    assert_int_equal(chmod("closed", 0755), 0);
}

TEST(a_damaged_bundle_changes_nothing) {
    enum { KERNELS = 3, CHECKSUM_BYTES = 16, COPIES = 30, HEADER_BYTES = 16 };
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < KERNELS; i++)
        must_compile(daemon->client, numbered(i));
    expect(KCACHE("export", "good.kcb"), 0);
    daemon = move_to_empty_store(daemon, NULL);
    struct span good = read_bytes("good.kcb");
    char *bytes = (char *)good.data;
    uint64_t seed = 8;
    for (int round = 0; round < 20; round++) {
        size_t at = HEADER_BYTES + random_below(&seed, good.size - HEADER_BYTES);
        assert_changes_nothing(daemon, span_of(bytes, at), "damaged or cut short");
        bytes[at] ^= 4;
        assert_changes_nothing(daemon, good, "damaged or cut short");
        bytes[at] ^= 4;
    }
    assert_changes_nothing(daemon, span_text(""), "not a kcache bundle");
    assert_changes_nothing(daemon, span_text(source), "not a kcache bundle");
    assert_changes_nothing(daemon,
                           span_of("kcbundle\2\0\0\0\0\0\0\0 and all that a later one has", 45),
                           "newer kcache");

    /* Its checksum is right, and only its last entry, which a later request carries, is not. */
    SCOPED_BUFFER(forged);
    XXH128_canonical_t checksum;
    buffer_append(&forged, span_of(bytes, HEADER_BYTES));
    for (int i = 0; i < COPIES; i++)
        buffer_append(&forged,
                      span_of(bytes + HEADER_BYTES, good.size - HEADER_BYTES - 8 - CHECKSUM_BYTES));
    wire_list_add(&forged, span_text("no entry"));
    buffer_append(&forged, span_of(&(uint64_t){KERNELS * COPIES + 1}, 8));
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(forged.data, forged.size));
    buffer_append(&forged, span_of(&checksum, sizeof checksum));
    assert_changes_nothing(daemon, buffer_span(&forged), "malformed");
    assert_contains(expect(KCACHE("import", "absent"), 1), "cannot read absent");
    assert_int_equal(json_number(KCACHE_JSON("import", "good.kcb"), "added"), KERNELS);
}

static const char *origin_for(const struct daemon *daemon, uid_t user, kcache_request request) {
    become(user);
    kcache_client *client = client_for(daemon->socket, 0);
    become(0);
    return kcache_origin_name(kcache_module_origin(must_compile(client, request)));
}

static const struct process *kcache_as(uid_t user, const char *arguments) {
    return run(
        WORDS("setpriv", text("--reuid=%u", user), "sh", "-c", text("./kcache %s", arguments)));
}

TEST(what_a_user_imports_is_that_users_alone_even_through_another_export) {
    become(0);
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    must_compile(daemon->client, numbered(2));
    expect(KCACHE("export", "all.kcb"), 0);
    shell("cp \"$0\" . && chmod a+rx kcache all.kcb", 0);
    daemon = move_to_empty_store(daemon, NULL);
    assert_contains(expect(kcache_as(61001, "import all.kcb"), 0), "for one user alone");
    assert_contains(expect(kcache_as(61001, "import all.kcb --user 61002"), 1), "only root");
    assert_string_equal(origin_for(daemon, 61001, numbered(1)), "disk");
    assert_string_equal(origin_for(daemon, 61001, numbered(1)), "memory");
    assert_string_equal(origin_for(daemon, 61002, numbered(1)), "compiled");
    assert_string_equal(origin_for(daemon, 0, numbered(2)), "compiled");
    assert_int_equal(json_number(KCACHE_JSON("export", "shared.kcb"), "withheld"), 2);
    assert_int_equal(json_number(KCACHE_JSON("export", "theirs.kcb", "--user", "61001"), "entries"),
                     2);
    assert_contains(expect(KCACHE("verify"), 0), "Verified 4 entries");

    daemon = move_to_empty_store(daemon, NULL);
    expect(KCACHE("import", "theirs.kcb"), 0);
    assert_string_equal(origin_for(daemon, 61002, numbered(1)), "compiled");
    expect(KCACHE("import", "all.kcb", "--user", "61003"), 0);
    assert_string_equal(origin_for(daemon, 61003, numbered(2)), "disk");
    assert_string_equal(origin_for(daemon, 61002, numbered(2)), "compiled");

    daemon = move_to_empty_store(daemon, NULL);
    expect(KCACHE("import", "shared.kcb"), 0);
    assert_string_equal(origin_for(daemon, 61002, numbered(1)), "disk");
}

TEST(what_a_clients_own_nvrtc_made_goes_to_the_user_who_imports_it) {
    become(0);
    struct daemon *daemon = daemon_start("a", NULL);
    struct channel *channel = raw_connect(daemon);
    raw_upload(raw_ask_with_nvrtc(channel, "1-2"), "from the image's build");
    raw_receive(channel);
    expect(KCACHE("export", "lent.kcb"), 0);
    daemon = move_to_empty_store(daemon, NULL);
    expect(KCACHE("import", "lent.kcb", "--user", "61001"), 0);
    assert_int_equal(raw_ask_with_nvrtc(raw_connect(daemon), "1-2").type, MESSAGE_LEASE);
    become(61001);
    assert_true(
        span_contains(raw_ask_with_nvrtc(raw_connect(daemon), "1-2").payload, "image's build"));
}

TEST(a_bundle_moves_to_an_equal_toolkit_and_says_so_if_it_is_another) {
    const char *library = real_library();
    kcache_request request =
        request_for("#include <mark.h>\n__global__ void k(int *p) { *p = MARK; }", NULL);
    make_toolkit(library, "one/lib64", "one/include", 7001);
    make_toolkit(library, "two/lib64", "two/include", 7001);
    make_toolkit(library, "newer/lib64", "newer/include", 7002);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "one"));
    must_compile(daemon->client, request);
    expect(KCACHE("export", "f"), 0);
    daemon_stop(daemon);
    daemon = daemon_start("a", WORDS("--toolkit", "two"));
    expect(KCACHE("export", "moved"), 0);
    assert_int_equal(json_number(KCACHE_JSON("import", "moved", "--dry-run"), "foreign"), 1);
    daemon = move_to_empty_store(daemon, WORDS("--toolkit", "two"));
    assert_string_equal(KCACHE("import", "f")->err, "");
    assert_origin(compile_like_nvrtc(daemon, request), "disk");
    daemon = move_to_empty_store(daemon, WORDS("--toolkit", "newer"));
    assert_contains(KCACHE("import", "f")->err, "another toolkit");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");
    move_to_empty_store(daemon, WORDS("--toolkit", "one", "--max-size", "0"));
    assert_contains(expect(KCACHE("import", "f"), 1), "--max-size");
}

TEST(cub_moves_with_the_real_toolkit_to_another_path) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(case_text("cub_sort.cu"), NULL);
    const char *root =
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "path");
    /* Real folders, as a link to the whole toolkit would be the same toolkit. */
    expect(run(WORDS("cp", "-rsL", root, "linked")), 0);
    must_compile(daemon->client, request);
    expect(COMPILE(case_path("extern_call.cu"), "--link", case_path("extern_def.cu")), 0);
    expect(KCACHE("export", "f"), 0);
    daemon = move_to_empty_store(daemon, WORDS("--toolkit", "linked"));
    assert_int_equal(json_number(KCACHE_JSON("import", "f"), "foreign"), 1); /* the link */
    const kcache_module *module = compile_like_nvrtc(daemon, request);
    assert_origin(module, "disk");
    assert_contains(kcache_module_header(module, 0), "linked/");
}

TEST(the_bundle_of_release_0_3_opens_whole) {
    daemon_start("a", NULL);
    assert_int_equal(json_number(KCACHE_JSON("import", case_path("../stores/0.3.kcb")), "added"),
                     2);
    assert_string_equal(names_in(KCACHE_JSON("list", "--sort", "name")),
                        "header_gain.cu saxpy.cu ");
}

TEST(compile_errors_that_release_0_3_exported_from_a_newer_store_are_passed_over) {
    daemon_start("a", NULL);
    assert_int_equal(
        json_number(KCACHE_JSON("import", case_path("../stores/0.3-with-error.kcb")), "added"), 1);
}

static void write_kernels(void) {
    write_text("a.cu", "__global__ void a(int *p) { *p = N; }");
    write_text("my kernels/t.cu",
               "template <class T, int M> __global__ void t(T *p) { *p = M + N; }");
}

TEST(warm_compiles_each_for_every_arch_as_a_later_compile_asks_for_it) {
    struct daemon *daemon = daemon_start("a", NULL);
    write_kernels();
    write_text(
        "kernels.txt",
        "\xef\xbb\xbf# The model's\r\n\r\n"
        "\"my kernels/t.cu\" \\\r\n --kernel 't<float, 3>'  # a note \\\r\n"
        "\tmy\\ kernels/t.cu --kernel=t\\<int\\,4\\> --arch sm_75 --arch=8.6,75 -- -DX=\"a b\"");
    const cJSON *result =
        parse_json(expect(KCACHE("warm", "a.cu", "kernels.txt", "--arch", "sm_80,90",
                                 "--arch=sm_90", "--json", "--", "-DN=1"),
                          0));
    assert_int_equal(json_number(result, "compiled"), 6);
    assert_string_equal(
        names_in(result),
        "a.cu a.cu my kernels/t.cu my kernels/t.cu my kernels/t.cu my kernels/t.cu ");
    expect(COMPILE("a.cu", "--", "-DN=1"), 0);
    expect(COMPILE("my kernels/t.cu", "--kernel", "t<float, 3>", "--", "-DN=1"), 0);
    expect(KCACHE("compile", "my kernels/t.cu", "--kernel", "t<int,4>", "--arch", "sm_75", "--",
                  "-DN=1", "-DX=a b"),
           0);
    assert_contains(shell("\"$0\" warm - --arch sm_80 -- -DN=1 <kernels.txt", 0),
                    "0 compiled, 3 cached already");
    assert_int_equal(status_count(daemon, "compiles"), 6);
}

TEST(warm_goes_on_after_a_failure_and_names_its_line) {
    struct daemon *daemon = daemon_start("a", NULL);
    write_kernels();
    write_text("list", "a.cu\nabsent.cu\na.cu -- -DN=2\n");
    const struct process *process = KCACHE("warm", "list", "--arch", "sm_90");
    assert_contains(expect(process, 1), "list:1: a.cu for sm_90: ");
    assert_contains(process->err, "list:2: absent.cu for sm_90: cannot read");
    assert_contains(process->out, "1 compiled, 0 cached already, 2 failed");
    assert_contains(expect(KCACHE("warm", "a.cu"), 1), "--arch");
    for (const char *const *line = WORDS("a.cu --bogus", "a.cu 'open", "a.cu -o x", "a.cu b.cu",
                                         "-", "a.cu --arch", "a.cu --arch -- -DN=1");
         *line; line++) {
        write_text("list", text("a.cu \\\n-- -DN=3\n%s\n", *line));
        assert_contains(expect(KCACHE("warm", "list", "--arch", "sm_90"), 2), "list:3 ");
    }
    assert_int_equal(status_count(daemon, "entries"), 2); /* one is the first line's error */
}

TEST(warm_fails_if_the_store_has_not_kept_all) {
    daemon_start("a", WORDS("--max-size", "1M"));
    SCOPED_BUFFER(numbers);
    uint64_t seed = 5;
    for (int i = 0; i < 12000; i++)
        buffer_printf(&numbers, "%u,", random_below(&seed, UINT32_MAX));
    write_text("k.cu", text("__device__ unsigned noise[] = {%s};", buffer_text(&numbers)));
    assert_contains(expect(KCACHE("warm", "k.cu", "--arch", "75,80,86,89,90"), 1),
                    "has not kept them all");
}

/* Lets the compiles go on once three are under way, and have been for long enough to earn a bar. */
static int release_compilers_later(const void *daemon) {
    kcache_client *client = NULL;
    for (bool are_all_busy = false; !are_all_busy; nap()) {
        char *status = NULL;
        if ((!client && kcache_connect(NULL, &client)) || kcache_status(client, &status))
            return 1;
        are_all_busy = occurrences(status, "\"state\":\"compiling\"") == 3;
        free(status);
    }
    usleep(400 * 1000);
    signal_compilers(daemon, SIGCONT);
    return 0;
}

TEST(warm_fills_every_slot_and_shows_its_progress_on_a_terminal) {
    struct daemon *daemon = daemon_start("a", WORDS("--jobs", "3"));
    write_text("k.cu", "__global__ void k() {}");
    setenv("TERM", "xterm", 1);
    signal_compilers(daemon, SIGSTOP);
    struct process *process =
        process_start(WORDS(built("kcache"), "warm", "k.cu", "--arch", "80,86,89"));
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 3);
    signal_compilers(daemon, SIGCONT);
    assert_string_equal(process_wait(process)->err, "");
    signal_compilers(daemon, SIGSTOP);
    process_fork(release_compilers_later, daemon);
    assert_contains(
        run_on_terminal(WORDS(built("kcache"), "warm", "k.cu", "--arch", "80,86,89", "--", "-DN")),
        "Compiling [");
}

TEST(warm_stays_within_the_users_limit_on_compiles) {
    daemon_start("a", WORDS("--jobs", "2", "--user-compiles", "1"));
    write_text("k.cu", "__global__ void k() {}");
    expect(KCACHE("warm", "k.cu", "--arch", "75,80,86,89"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(after_an_import_into_an_empty_store_every_request_is_a_hit),
        SCRATCH_TEST(filters_choose_what_is_exported_and_nothing_leaves_the_old_file),
        SCRATCH_TEST(a_bundle_that_cannot_have_a_new_one_beside_it_is_replaced_only_by_a_whole_one),
        SCRATCH_TEST(a_damaged_bundle_changes_nothing),
        SCRATCH_TEST(what_a_user_imports_is_that_users_alone_even_through_another_export),
        SCRATCH_TEST(what_a_clients_own_nvrtc_made_goes_to_the_user_who_imports_it),
        SCRATCH_TEST(a_bundle_moves_to_an_equal_toolkit_and_says_so_if_it_is_another),
        SCRATCH_TEST(cub_moves_with_the_real_toolkit_to_another_path),
        SCRATCH_TEST(the_bundle_of_release_0_3_opens_whole),
        SCRATCH_TEST(compile_errors_that_release_0_3_exported_from_a_newer_store_are_passed_over),
        SCRATCH_TEST(warm_compiles_each_for_every_arch_as_a_later_compile_asks_for_it),
        SCRATCH_TEST(warm_goes_on_after_a_failure_and_names_its_line),
        SCRATCH_TEST(warm_fails_if_the_store_has_not_kept_all),
        SCRATCH_TEST(warm_stays_within_the_users_limit_on_compiles),
        SCRATCH_TEST(warm_fills_every_slot_and_shows_its_progress_on_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
