/* Toolkits that are made of symbolic links, as cp -rs, Spack and Nix make them. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/manage.h"
#include "tests/support/raw_client.h"
#include "tests/support/reference.h"
#include "tests/support/toolkits.h"

enum { STRANGER = 61001 };

static void shell(const char *script) {
    expect(run(WORDS("sh", "-ec", script)), 0);
}

static const char *probing(const char *header) {
    return text("#if __has_include(<%s>)\n#include <%s>\n#else\n#define MARK 1234\n#endif\n"
                "__global__ void k(int *p) { *p = MARK; }\n",
                header, header);
}

static void assert_mark(const struct daemon *daemon, const char *header, int mark) {
    const kcache_module *module = compile_like_nvrtc(daemon, request_for(probing(header), NULL));
    assert_contains(output_of(module, KCACHE_OUTPUT_PTX).data, text(" %d;", mark));
}

static struct daemon *start_on_links(const char *script) {
    make_toolkit(real_library(), "store/lib64", "store/include", 7001);
    write_text("store/include/sub/deep.h", "#include \"../mark.h\"\n");
    shell(script);
    return daemon_start("a", WORDS("--toolkit", "view"));
}

TEST(a_link_to_each_file_is_followed_and_watched) {
    struct daemon *daemon = start_on_links("cp -rs \"$PWD/store\" view");
    assert_mark(daemon, "sub/deep.h", 7001);
    struct channel *channel = raw_connect(daemon);
    raw_ask(channel, probing("mark.h"), NULL);
    assert_int_equal(raw_finish(channel).questions, 0);

    write_text("store/include/mark.h", "#define MARK 7002\n");
    assert_mark(daemon, "mark.h", 7002);
    shell("cp -r store next; echo '#define MARK 7003' >next/include/mark.h");
    shell("mv store/include old; mv next/include store");
    assert_mark(daemon, "mark.h", 7003);
}

TEST(links_to_folders_and_to_links_lead_where_the_kernel_would) {
    write_text("far/leaf.h", "#define MARK 7004\n");
    struct daemon *daemon = start_on_links(
        "mkdir -p view/include; ln -s ../store/lib64 view; ln -s ../../../far store/include/sub;"
        "cd view/include; ln -s ../../store/include/sub; ln -s . cycle; ln -s ../../late.h;"
        "echo '#define MARK 7005' >mark.h");
    assert_mark(daemon, "sub/far/leaf.h", 7004);
    assert_mark(daemon, "sub/deep.h", 7001);
    assert_mark(daemon, "cycle/cycle/mark.h", 7005);
    assert_mark(daemon, "late.h", 1234);
    write_text("late.h", "#define MARK 7006\n");
    assert_mark(daemon, "late.h", 7006);
}

TEST(a_link_shows_each_user_only_what_that_user_may_read) {
    if (geteuid() != 0) {
        print_message("skipped: this needs root\n");
        skip();
    }
    for (const char *const *path = WORDS("secret.h", "home/open.h", "mixed/secret.h"); *path;
         path++)
        write_text(*path, "#error hush\n");
    struct daemon *daemon = start_on_links(
        "cp -rs \"$PWD/store\" view; chmod -R a+rX view store; chmod 600 secret.h mixed/secret.h;"
        "chmod 700 home; cd view/include; ln -s ../../secret.h ../../home/open.h ../../home "
        "../../mixed /proc/self/maps .");
    const char *const *names = WORDS("secret.h", "open.h", "home/open.h", "mixed/secret.h");
    for (const char *const *name = names; *name; name++) {
        kcache_request request = request_for(text("#include <%s>", *name), NULL);
        assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->log, "hush");
        become(STRANGER);
        const kcache_error *error =
            must_fail(client_for(daemon->socket, 0), request, KCACHE_ERROR_COMPILE);
        become(0);
        assert_contains(error->message, "check its permissions");
        assert_lacks(error->log, "hush");
    }
    struct channel *channel = raw_connect(daemon);
    raw_ask(channel, "#if __has_include(<maps>)\n#endif\n", NULL);
    assert_contains(raw_finish(channel).paths, "include/maps");
}

TEST(a_toolkit_named_by_a_link_and_by_its_target_shares_entries) {
    struct daemon *linked = start_on_links("ln -s store view");
    kcache_request request = request_for(probing("mark.h"), NULL);
    assert_origin(must_compile(linked->client, request), "compiled");
    assert_origin(must_compile(daemon_start("b", WORDS("--toolkit", "store"))->client, request),
                  "disk");
}

/* As a client in a container would answer. */
TEST(a_folder_that_the_client_lacks_does_not_hide_the_toolkit_beneath_it) {
    struct daemon *daemon = start_on_links("ln -s store view");
    struct channel *channel = raw_connect(daemon);
    struct frame frame;
    raw_ask(channel, "#include <mark.h>\n", WORDS(text("-I%s", scratch_path("store/extra"))));
    while ((frame = raw_receive(channel)).type == MESSAGE_QUESTION)
        raw_answer_with(channel,
                        (struct file_record){.state = FILE_ABSENT,
                                             .absent_prefix = strlen(scratch_path("store"))});
    assert_int_equal(frame.type, MESSAGE_MODULE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_link_to_each_file_is_followed_and_watched),
        SCRATCH_TEST(links_to_folders_and_to_links_lead_where_the_kernel_would),
        SCRATCH_TEST(a_link_shows_each_user_only_what_that_user_may_read),
        SCRATCH_TEST(a_toolkit_named_by_a_link_and_by_its_target_shares_entries),
        SCRATCH_TEST(a_folder_that_the_client_lacks_does_not_hide_the_toolkit_beneath_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
