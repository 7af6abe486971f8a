/* The right result for each input on which a fuzz target has failed. */
#include "daemon/request/request_text.h"
#include "daemon/request/translate.h"
#include "proto/limits.h"
#include "tests/support/check.h"

TEST(blanks_inside_the_quotes_of_an_option_are_dropped) {
    CLEANUP(translation_free) struct translation translation = {0};
    SCOPED_BUFFER(given);
    SCOPED_BUFFER(wanted);
    SCOPED_BUFFER(notes);
    SCOPED_BUFFER(problem);
    wire_list_add(&given, span_text("\" -G -w \""));
    wire_list_add(&wanted, span_text("-G"));
    wire_list_add(&wanted, span_text("-w"));
    assert_true(options_translate(buffer_span(&given), &translation, &notes, &problem));
    assert_true(span_equal(buffer_span(&translation.options), buffer_span(&wanted)));
}

static void assert_renamed(const char *const *any_names, const char *source, const char *wanted) {
    CLEANUP(request_text_free) struct request_text storage = {0};
    SCOPED_BUFFER(names);
    SCOPED_BUFFER(problem);
    for (; *any_names; any_names++)
        wire_list_add(&names, span_text(*any_names));
    struct compile_message message = {
        .source = span_text(source), .name = span_text("/"), .any_names = buffer_span(&names)};
    assert_true(request_text_prepare(&message, &storage, &problem));
    assert_span_is(message.source, wanted);
}

TEST(an_any_name_is_not_sought_in_what_stands_for_another) {
    assert_renamed(WORDS("mine", "name"), "// mine name",
                   "// " ANY_NAME_PREFIX "00 " ANY_NAME_PREFIX "01");
    assert_renamed(WORDS("k1", "k12"), "// k12 k13",
                   "// " ANY_NAME_PREFIX "01 " ANY_NAME_PREFIX "003");

    const char *most[LIMIT_ANY_NAMES + 1] = {0};
    for (size_t i = 0; i < LIMIT_ANY_NAMES; i++)
        most[i] = "a";
    assert_renamed(most, "// a", "// " ANY_NAME_PREFIX "00");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blanks_inside_the_quotes_of_an_option_are_dropped),
        cmocka_unit_test(an_any_name_is_not_sought_in_what_stands_for_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
