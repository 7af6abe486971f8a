/* The numbers and .npy files of kcache launch, and the sets of ranges beneath the allocators. */
#include "client/cli/launch/npy.h"
#include "tests/support/scratch.h"
#include "util/ranges.h"

static const char *read_and_print(const char *type_name, const char *word) {
    SCOPED_BUFFER(bytes);
    SCOPED_BUFFER(printed);
    const struct element_type *type = element_type_named(span_text(type_name));
    if (!element_parse(type, span_text(word), &bytes))
        return "refused";
    assert_int_equal(bytes.size, type->size);
    element_format(type, bytes.data, &printed);
    return text("%s", buffer_text(&printed));
}

TEST(numbers_are_read_within_their_types_range) {
    static const char *const cases[][3] = {
        {"i8", "-128", "-128"},
        {"i8", "128", "refused"},
        {"i8", "-129", "refused"},
        {"u8", "0xFF", "255"},
        {"u8", "-1", "refused"},
        {"i32", "010", "10"},
        {"i32", " +7 ", "7"},
        {"i32", "1.5", "refused"},
        {"i32", "", "refused"},
        {"i32", "--1", "refused"},
        {"i64", "-9223372036854775808", "-9223372036854775808"},
        {"u64", "18446744073709551615", "18446744073709551615"},
        {"u64", "18446744073709551616", "refused"},
        {"bool", "True", "1"},
        {"bool", "2", "refused"},
        {"f32", "0.1", "0.1"},
        {"f32", "2.5f", "2.5"},
        {"f32", "100", "100"},
        {"f32", "1e39", "refused"},
        {"f32", "-inf", "-inf"},
        {"f32", "16777217", "16777216"},
        {"f32", "1x", "refused"},
        {"f64", "1e400", "refused"},
        {"f64", "0.30000000000000004", "0.30000000000000004"},
        {"f16", "65504", "65504"},
        {"f16", "65520", "refused"},
        {"f16", "2049", "2048"},
        {"f16", "2051", "2052"},
        {"f16", "6e-8", "6e-08"},
        {"f16", "nan", "nan"},
        {"bf16", "257", "256"},
        {"c64", "1-2.5j", "1-2.5j"},
        {"c128", "2j", "0+2j"},
        {"c64", "3", "3+0j"},
        {"c64", "1+2", "refused"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(read_and_print(cases[i][0], cases[i][1]), cases[i][2]);
}

TEST(every_short_float_reads_back_as_it_was_printed) {
    static const struct {
        const char *name;
        uint16_t one, infinity;
    } formats[] = {{"f16", 0x3c00, 0x7c00}, {"bf16", 0x3f80, 0x7f80}};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const struct element_type *type = element_type_named(span_text(formats[i].name));
        for (uint16_t bits = 0; bits <= formats[i].infinity; bits++) {
            SCOPED_BUFFER(printed);
            SCOPED_BUFFER(again);
            element_format(type, &bits, &printed);
            assert_true(element_parse(type, buffer_span(&printed), &again));
            assert_memory_equal(again.data, &bits, sizeof bits);
            assert_int_equal(span_is(buffer_span(&printed), "1"), bits == formats[i].one);
        }
    }
}

static struct buffer npy_file(char version, const char *header, struct span elements) {
    struct buffer file = {0};
    uint32_t size = (uint32_t)strlen(header);
    buffer_append(&file, span_of((char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', version, 0}, 8));
    buffer_append(&file, span_of(&size, version == 1 ? 2 : 4));
    buffer_append_text(&file, header);
    buffer_append(&file, elements);
    return file;
}

/* Its type, shape and values, or what is wrong. */
static const char *npy_summary(struct buffer file) {
    SCOPED_BUFFER(summary);
    struct array array = {.bytes = file};
    const char *problem = npy_read(&array);
    buffer_append_text(&summary, problem ? problem : array.type->name);
    for (size_t i = 0; !problem && i < array.dimensions; i++)
        buffer_printf(&summary, "[%zu]", array.shape[i]);
    for (size_t at = 0; !problem && at < array.bytes.size; at += array.type->size) {
        buffer_append_text(&summary, " ");
        element_format(array.type, array.bytes.data + at, &summary);
    }
    buffer_free(&array.bytes);
    return text("%s", buffer_text(&summary));
}

TEST(npy_files_of_every_layout_give_the_same_elements) {
    static const struct {
        char version;
        const char *descr, *order, *shape, *elements;
        size_t size;
        const char *summary;
    } cases[] = {
        {1, "'|u1'", "False", "(2, 3)", "\1\2\3\4\5\6", 6, "u8[2][3] 1 2 3 4 5 6"},
        {2, "'|u1'", "True", "(2, 3)", "\1\4\2\5\3\6", 6, "u8[2][3] 1 2 3 4 5 6"},
        {3, "\"i1\"", "True", "(2L,2L,2L)", "\1\5\3\7\2\6\4\10", 8, "i8[2][2][2] 1 2 3 4 5 6 7 8"},
        {1, "'>i2'", "False", "(2,)", "\1\0\377\376", 4, "i16[2] 256 -2"},
        {1, "'>c8'", "False", "()", "\77\200\0\0\100\0\0\0", 8, "c64 1+2j"},
        {1, "'<f4'", "True", "(0, 3)", "", 0, "f32[0][3]"},
        {1, "'|u1'", "False", "(3,)", "\1\2", 2, "is cut short"},
        {1, "'|u1'", "False", "(1,)", "\1\2", 2, "holds more than one array"},
        {1, "'<f4'", "False", "(4611686018427387904, 4)", "", 0, "is cut short"},
        {1, "'<V2'", "False", "(1,)", "\200\77", 2, "bf16[1] 1"},
        {1, "[('shape', '<i4')]", "False", "(1,)", "\1\0\0\0", 4, "does not hold plain numbers"},
        {1, "'|O'", "False", "(1,)", "\1", 1, "does not hold plain numbers"},
        {1, "[('a', '<i4')]", "False", "(1,)", "\1\0\0\0", 4, "does not hold plain numbers"},
        {1, "'|u1'", "False", "(-1,)", "", 0, "has a damaged header"},
        {4, "'|u1'", "False", "(0,)", "", 0, "has a damaged header"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *header = text("{'descr': %s, 'fortran_order': %s, 'shape': %s, }  \n",
                                  cases[i].descr, cases[i].order, cases[i].shape);
        assert_contains(npy_summary(npy_file(cases[i].version, header,
                                             span_of(cases[i].elements, cases[i].size))),
                        cases[i].summary);
    }
}

TEST(a_written_npy_file_reads_back_and_no_damage_to_it_is_fatal) {
    struct array array = {element_type_named(span_text("i16")), {1, 2}, 2, {0}};
    SCOPED_BUFFER(whole);
    uint64_t seed = 46;
    npy_append_header(&whole, &array);
    assert_int_equal(whole.size % 64, 0);
    buffer_append(&whole, span_of((int16_t[]){5, -6}, 4));
    for (size_t round = 0; round <= 3000; round++) {
        struct buffer file = {0};
        buffer_append(&file, span_of(whole.data, round < whole.size ? round : whole.size));
        if (round > whole.size)
            file.data[random_below(&seed, 80)] = "(),':09 \377"[random_below(&seed, 10)];
        const char *summary = npy_summary(file);
        if (round <= whole.size)
            assert_int_equal(strcmp(summary, "i16[1][2] 5 -6") == 0, round == whole.size);
    }
}

TEST(ranges_find_what_a_table_of_every_address_does) {
    CLEANUP(ranges_free) struct ranges ranges = {0};
    uint64_t seed = 47, end_of[300] = {0};
    for (int step = 0; step < 5000; step++) {
        uint64_t start = random_below(&seed, 280), size = 1 + random_below(&seed, 12);
        struct range *found = ranges_holding(&ranges, start, size),
                     *next = ranges_after(&ranges, start);
        assert_int_equal(found != NULL, end_of[start] >= start + size);
        assert_null(ranges_holding(&ranges, start + 1, UINT64_MAX));
        struct range changed = found ? *found : (struct range){start, size, NULL};
        if (found)
            ranges_remove(&ranges, found);
        else if (next && next->start < start + size)
            continue;
        else
            assert_true(ranges_add(&ranges, changed));
        for (uint64_t at = changed.start; at < range_end(&changed); at++) {
            assert_int_equal(end_of[at] != 0, found != NULL);
            end_of[at] = found ? 0 : range_end(&changed);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(numbers_are_read_within_their_types_range),
        SCRATCH_TEST(every_short_float_reads_back_as_it_was_printed),
        SCRATCH_TEST(npy_files_of_every_layout_give_the_same_elements),
        SCRATCH_TEST(a_written_npy_file_reads_back_and_no_damage_to_it_is_fatal),
        SCRATCH_TEST(ranges_find_what_a_table_of_every_address_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
