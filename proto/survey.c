#include "proto/survey.h"

bool stamps_are_known(struct span stamps, struct span known) {
    struct key key = key_of(stamps);
    for (; known.size >= sizeof key; known = span_skip(known, sizeof key)) {
        if (memcmp(known.data, &key, sizeof key) == 0)
            return true;
    }
    return false;
}

// clang-format off
SCHEMA(preface, LENIENT,
       FIELD(preface_message, 1, NUMBER, wants_bell),
       FIELD(preface_message, 2, NUMBER, first_id),
       FIELD(preface_message, 3, NUMBER, last_id),
       FIELD(preface_message, 4, LIST, paths),
       FIELD(preface_message, 5, BYTES, stamps),
       FIELD(preface_message, 6, LIST, repeats),
       FIELD(preface_message, 7, NUMBER, lends_for_pchs),
       FIELD(preface_message, 8, NUMBER, is_observer));

SCHEMA(repeat, LENIENT,
       FIELD(repeat_record, 1, BYTES, id),
       FIELD(repeat_record, 2, NUMBER, count),
       FIELD(repeat_record, 3, NUMBER, compile_us));

SCHEMA(survey, LENIENT,
       FIELD(survey_message, 1, NUMBER, number),
       FIELD(survey_message, 2, BYTES, paths), /* a list, which its reader walks anyway */
       FIELD(survey_message, 3, BYTES, stamps),
       FIELD(survey_message, 4, BYTES, known));

SCHEMA(stamps, LENIENT,
       FIELD(stamps_message, 1, NUMBER, are_known),
       FIELD(stamps_message, 2, BYTES, stamps),
       FIELD(stamps_message, 3, BYTES, frozen));
// clang-format on
