/* Two real users on one daemon, which runs as root and so could read anything. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL /* for its secret */
#include <xxhash.h>

#include "tests/support/manage.h"
#include "tests/support/raw_client.h"
#include "tests/support/stores.h"

enum { OWNER = 61001, STRANGER = 61002 };

static const char source[] = "#include \"private/secret.h\"\n"
                             "__global__ void k(int *p) { *p = SECRET; }\n";

static struct daemon *start_with_secret(const char *const *flags) {
    become(0);
    write_text("private/secret.h", "#include \"hush-name.h\"\n#warning hush-text\n");
    write_text("private/hush-name.h", "#define SECRET 424242\n");
    assert_int_equal(chown("private/secret.h", OWNER, 0), 0);
    assert_int_equal(chmod("private/secret.h", 0600), 0);
    return daemon_start("a", flags);
}

static void assert_told_nothing(struct transcript transcript) {
    assert_int_equal(transcript.reply.type, MESSAGE_ERROR);
    assert_lacks(transcript.paths, "hush");
    assert_false(span_contains(transcript.reply.payload, "hush"));
}

static const char *compile_as_owner(const struct daemon *daemon) {
    become(OWNER);
    const kcache_module *module =
        must_compile(client_for(daemon->socket, 0), request_for(source, NULL));
    assert_contains(kcache_module_log(module, NULL), "hush-text");
    assert_contains(output_of(module, KCACHE_OUTPUT_PTX).data, "424242");
    return kcache_module_id(module);
}

TEST(a_private_header_compiles_for_its_owner_alone) {
    struct daemon *daemon = start_with_secret(NULL);
    const char *id = compile_as_owner(daemon);
    for (int is_from_disk = 0; is_from_disk < 2; is_from_disk++) {
        become(STRANGER);
        struct channel *stranger = raw_connect(daemon);
        raw_ask(stranger, source, NULL);
        struct transcript transcript = raw_finish(stranger);
        assert_told_nothing(transcript);
        assert_true(span_contains(transcript.reply.payload, "check its permissions"));

        kcache_module *module = NULL;
        assert_int_equal(kcache_open(client_for(daemon->socket, 0), id, &module),
                         KCACHE_ERROR_NOT_FOUND);
        assert_int_equal(open("cache/store.db", O_RDONLY), -1);
        assert_int_equal(errno, EACCES);
        become(OWNER);
        assert_ok(kcache_open(client_for(daemon->socket, 0), id, &module));
        kcache_module_free(module);
        become(0);
        daemon_stop(daemon);
        daemon = daemon_start("a", NULL);
    }
}

TEST(a_joiner_learns_nothing_from_the_owners_compile) {
    for (int owner_leaves = 0; owner_leaves < 2; owner_leaves++) {
        struct daemon *daemon = start_with_secret(WORDS("--max-size", "0"));
        become(OWNER);
        struct channel *owner = raw_connect(daemon);
        raw_ask(owner, source, NULL);
        raw_answer(owner, raw_receive(owner));
        struct frame question = raw_receive(owner);

        become(STRANGER);
        struct channel *stranger = raw_connect(daemon);
        raw_ask(stranger, source, NULL);
        WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
        const cJSON *running =
            cJSON_GetObjectItem(status_of(client_for(daemon->socket, 0)), "running");
        assert_true(cJSON_IsNull(cJSON_GetObjectItem(running->child, "name")));
        if (owner_leaves)
            channel_close(owner);
        else
            raw_answer(owner, question);
        assert_told_nothing(raw_finish(stranger));
        become(0);
        daemon_stop(daemon);
    }
}

TEST(the_owners_stamp_proves_nothing_for_another_user) {
    struct daemon *daemon = start_with_secret(NULL);
    struct file_record claim = {.state = FILE_REGULAR, .stamp = span_text("one stamp")};
    struct file_record proof = claim;
    proof.contents = span_text("#define SECRET 1\n");
    become(OWNER);
    struct channel *owner = raw_connect(daemon);
    raw_ask(owner, source, NULL);
    raw_receive(owner);
    raw_answer_with(owner, proof);
    assert_int_equal(raw_receive(owner).type, MESSAGE_MODULE);

    for (uid_t user = OWNER; user <= STRANGER; user++) {
        become(user);
        struct channel *client = raw_connect(daemon);
        raw_ask(client, source, NULL);
        raw_receive(client);
        raw_answer_with(client, claim);
        assert_int_equal(raw_receive(client).type,
                         user == OWNER ? MESSAGE_MODULE : MESSAGE_QUESTION);
    }
}

TEST(a_false_absence_does_not_hide_another_users_header) {
    struct daemon *daemon = start_with_secret(NULL);
    const char *probe = case_text("header_probe.cu");
    write_text("tuning.h", "");
    become(STRANGER);
    struct channel *liar = raw_connect(daemon);
    raw_ask(liar, probe, NULL);
    raw_receive(liar);
    raw_answer_with(liar, (struct file_record){.state = FILE_ABSENT, .absent_prefix = 3});
    assert_int_equal(raw_receive(liar).type, MESSAGE_MODULE);
    become(OWNER);
    assert_origin(must_compile(client_for(daemon->socket, 0), request_for(probe, NULL)),
                  "compiled");
}

TEST(no_path_climbs_out_of_the_toolkit) {
    struct daemon *daemon = start_with_secret(NULL);
    const cJSON *toolkit = cJSON_GetObjectItem(status_of(daemon->client), "toolkit");
    const char *include = cJSON_GetObjectItem(toolkit, "include_dirs")->child->valuestring;
    const char *climb = text("../../../../../../../../../../../..%s", scratch_path("private"));
    const char *const *const attempts[] = {
        WORDS(text("#include <%s/secret.h>", climb)),
        WORDS(text("#include \"%s/%s/secret.h\"", include, climb)),
        WORDS("#include <secret.h>", text("-I%s/%s", include, climb)),
        WORDS("", text("--pre-include=%s/%s/secret.h", include, climb)),
        WORDS("", text("-Xptxas=--options-file=%s", scratch_path("private/secret.h"))),
    };
    become(STRANGER);
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        struct channel *stranger = raw_connect(daemon);
        raw_ask(stranger, attempts[i][0], attempts[i] + 1);
        assert_told_nothing(raw_finish(stranger));
    }
}

TEST(users_share_what_both_can_read) {
    struct daemon *daemon = start_with_secret(NULL);
    assert_int_equal(chmod("private/secret.h", 0644), 0);
    const char *id = compile_as_owner(daemon);
    become(STRANGER);
    kcache_client *stranger = client_for(daemon->socket, 0);
    assert_origin(must_compile(stranger, request_for(source, NULL)), "memory");

    become(0);
    daemon_stop(daemon);
    daemon_start("a", NULL);
    become(STRANGER);
    kcache_module *module = NULL;
    assert_ok(kcache_open(stranger, id, &module));
    kcache_module_free(module);
}

/* With a real and an effective user, and a copy of the program that it can reach. */
#define KCACHE_AS(user, ...)                                                                       \
    run(WORDS("setpriv", text("--reuid=%d", user), "--regid=61000", "--clear-groups", "./kcache",  \
              __VA_ARGS__))

static const char *names_of(uid_t user) {
    return names_in(parse_json(expect(KCACHE_AS(user, "list", "--sort", "name", "--json"), 0)));
}

static const kcache_module *compile_as(const struct daemon *daemon, uid_t user,
                                       kcache_request request) {
    become(user);
    kcache_client *client = client_for(daemon->socket, 0);
    become(0);
    return must_compile(client, request);
}

TEST(each_user_manages_their_own_references_alone) {
    struct daemon *daemon = start_with_secret(NULL);
    expect(run(WORDS("cp", built("kcache"), ".")), 0);
    const char *own = kcache_module_id(compile_as(daemon, OWNER, numbered(1)));
    const char *shared = kcache_module_id(compile_as(daemon, OWNER, numbered(2)));
    assert_origin(compile_as(daemon, STRANGER, numbered(2)), "memory");
    compile_as(daemon, STRANGER, numbered(3));
    assert_string_equal(names_of(STRANGER), "2.cu 3.cu ");
    assert_lacks(KCACHE_AS(STRANGER, "list", "--json")->out, "61001]");
    assert_contains(expect(KCACHE("list", shared), 0), "61001 +1");
    for (const char *const *command = WORDS("list", "rm", "pin", "unpin"); *command; command++) {
        assert_contains(expect(KCACHE_AS(STRANGER, *command, own), 1),
                        "you have no entry whose id starts with");
        assert_contains(expect(KCACHE_AS(STRANGER, *command, own, "--user", "61001"), 1),
                        "only root and the daemon's owner");
    }
    assert_contains(expect(KCACHE_AS(STRANGER, "inspect", own), 1), "you have no module");
    assert_contains(expect(KCACHE_AS(STRANGER, "verify"), 0), "Verified 2 entries");

    expect(KCACHE_AS(OWNER, "pin", shared), 0);
    assert_contains(expect(KCACHE_AS(STRANGER, "unpin", shared), 0), "Unpinned 0 entries");
    assert_contains(expect(KCACHE_AS(STRANGER, "clear", "--pinned"), 0), "Removed 2 entries");
    assert_string_equal(names_of(STRANGER), "");
    assert_contains(expect(KCACHE_AS(STRANGER, "inspect", shared), 1), "you have no module");
    assert_string_equal(names_of(OWNER), "1.cu 2.cu ");
    assert_int_equal(status_count(daemon, "entries"), 2);

    assert_origin(compile_as(daemon, STRANGER, numbered(1)), "disk");
    assert_string_equal(names_of(STRANGER), "1.cu ");
    assert_contains(expect(KCACHE("clear", "--user", "61001"), 0), "Kept 1 pinned entry");
    assert_string_equal(names_in(KCACHE_JSON("list", "--sort", "name")), "1.cu 2.cu ");
    expect(KCACHE("rm", own, shared), 0);
    assert_int_equal(status_count(daemon, "entries"), 0);
}

/*
 * XXH3 adds each word of a long input to a sum, with the product of its halves once they are mixed
 * with a public secret. Where the low half equals the secret's that product is 0, so two such words
 * of one lane can swap their high halves, and the hash stays.
 */
static const char *colliding_source(char first, char second) {
    enum { SOURCE_OFFSET = 40, STRIPE = 64, LENGTH = 400 };
    char *code = (char *)text("%-*s", LENGTH, "__global__ void k(int *p) {");
    const char digits[] = {first, second};
    for (size_t i = 0; i < COUNT_OF(digits); i++) {
        char *word = code + (2 + i) * STRIPE - SOURCE_OFFSET;
        snprintf(word - 16, 17, "%s", i ? "p[1] = 770 + /* " : "p[0] = 880 + /* ");
        memcpy(word, XXH3_kSecret + (2 + i) * 8, 4);
        memcpy(word + 4, (char[]){'*', '/', digits[i], ';'}, 4);
    }
    code[LENGTH - 1] = '}';
    return code;
}

TEST(a_request_with_the_same_key_poisons_and_reveals_nothing) {
    struct daemon *daemon = start_with_secret(NULL);
    kcache_request forged = request_for(colliding_source('2', '1'), NULL),
                   honest = request_for(colliding_source('1', '2'), NULL);
    forged.flags = honest.flags = KCACHE_REQUEST_RAW;
    for (const char *const *origin = WORDS("compiled", "memory", "disk"); *origin; origin++) {
        if (strcmp(*origin, "disk") == 0) {
            daemon_stop(daemon);
            daemon = daemon_start("a", NULL);
        }
        const kcache_module *strangers = compile_as(daemon, STRANGER, forged),
                            *owners = compile_as(daemon, OWNER, honest);
        assert_contains(output_of(strangers, KCACHE_OUTPUT_PTX).data, " 882;");
        assert_contains(output_of(owners, KCACHE_OUTPUT_PTX).data, " 881;");
        assert_origin(owners, *origin);
    }
    assert_int_equal(sql_number(sql_open(), "SELECT count(*) || count(DISTINCT key) FROM entries"),
                     21);
}

TEST(a_false_stamp_poisons_nothing_for_another_user) {
    struct daemon *daemon = start_with_secret(NULL);
    const char *gain = case_text("header_gain.cu");
    struct file_record claim = {.state = FILE_REGULAR, .stamp = span_text("one stamp")},
                       proof = claim;
    const uid_t users[] = {STRANGER, OWNER};
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        become(users[i]);
        struct channel *client = raw_connect(daemon);
        struct frame frame;
        struct question_message question;
        proof.contents = span_text(text("#define GAIN %u\n", users[i]));
        raw_ask(client, gain, NULL);
        while ((frame = raw_receive(client)).type == MESSAGE_QUESTION &&
               wire_decode(frame.payload, &question_schema, &question) == 0)
            raw_answer_with(client, question.wants_contents ? proof : claim);
        assert_true(span_contains(frame.payload, text(" %u;", users[i])));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_private_header_compiles_for_its_owner_alone),
        SCRATCH_TEST(a_joiner_learns_nothing_from_the_owners_compile),
        SCRATCH_TEST(the_owners_stamp_proves_nothing_for_another_user),
        SCRATCH_TEST(a_false_absence_does_not_hide_another_users_header),
        SCRATCH_TEST(no_path_climbs_out_of_the_toolkit),
        SCRATCH_TEST(users_share_what_both_can_read),
        SCRATCH_TEST(each_user_manages_their_own_references_alone),
        SCRATCH_TEST(a_request_with_the_same_key_poisons_and_reveals_nothing),
        SCRATCH_TEST(a_false_stamp_poisons_nothing_for_another_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
