#include "tests/fuzz/mutate.h"

#include "tests/fuzz/target.h"
#include "tests/support/check.h"

enum { MOST_EDITS = 4, LONGEST_PIECE = 40 };

enum edit { FLIP_BIT, SET_BYTE, SET_NUMBER, STEP_BYTE, OVERWRITE, INSERT, ERASE, TRUNCATE, EDITS };

static void overwrite(struct buffer *input, size_t at, struct span bytes) {
    memcpy(input->data + at, bytes.data,
           bytes.size < input->size - at ? bytes.size : input->size - at);
}

static void replace(struct buffer *input, size_t at, size_t count, struct span bytes) {
    CLEANUP(buffer_free) struct buffer before = buffer_take(input);
    buffer_append(input, span_of(before.data, at));
    buffer_append(input, bytes);
    buffer_append(input, span_skip(buffer_span(&before), at + count));
}

static struct span piece_of(struct span whole, uint64_t *seed) {
    struct span piece = span_skip(whole, random_below(seed, whole.size + 1));
    size_t size = 1 + random_below(seed, LONGEST_PIECE);
    return span_of(piece.data, size < piece.size ? size : piece.size);
}

static void edit_once(struct buffer *input, struct span donor, uint64_t *seed) {
    static const char odd_bytes[] = "\0\1\x7f\x80\xff\n\r \"'\\/()<>{},:=-.09";
    static const uint64_t odd_numbers[] = {0,         1,          8,         0x7fff,    0xffff,
                                           INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};
    size_t at = random_below(seed, input->size), left = input->size - at;
    unsigned char *byte = (unsigned char *)input->data + at;
    switch ((enum edit)random_below(seed, EDITS)) {
    case FLIP_BIT:
        *byte ^= 1U << random_below(seed, 8);
        break;
    case SET_BYTE:
        *byte = (unsigned char)odd_bytes[random_below(seed, sizeof odd_bytes - 1)];
        break;
    case SET_NUMBER: {
        size_t width = (size_t)2 << random_below(seed, 3);
        overwrite(input, at - at % width,
                  span_of(&odd_numbers[random_below(seed, COUNT_OF(odd_numbers))], width));
        break;
    }
    case STEP_BYTE:
        *byte += random_below(seed, 2) ? 1 : 0xff;
        break;
    case OVERWRITE:
        overwrite(input, at, piece_of(donor, seed));
        break;
    case INSERT:
        replace(input, at, 0, piece_of(donor, seed));
        break;
    case ERASE:
        replace(input, at, 1 + random_below(seed, left < LONGEST_PIECE ? left : LONGEST_PIECE),
                span_text(""));
        break;
    default:
        input->size = at;
    }
}

void mutate(struct buffer *input, struct span donor, uint64_t *seed) {
    size_t most = 1 + random_below(seed, MOST_EDITS);
    for (size_t count = 1 + random_below(seed, most); count > 0 && input->size > 0; count--)
        edit_once(input, donor, seed);
    if (input->size > MOST_INPUT_BYTES)
        input->size = MOST_INPUT_BYTES;
}
