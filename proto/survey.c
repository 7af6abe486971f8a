#include "proto/survey.h"

// clang-format off
SCHEMA(preface, LENIENT,
       FIELD(preface_message, 1, NUMBER, wants_bell),
       FIELD(preface_message, 2, NUMBER, first_id),
       FIELD(preface_message, 3, NUMBER, last_id),
       FIELD(preface_message, 4, LIST, paths),
       FIELD(preface_message, 5, BYTES, stamps),
       FIELD(preface_message, 6, LIST, repeats));

SCHEMA(repeat, LENIENT,
       FIELD(repeat_record, 1, BYTES, id),
       FIELD(repeat_record, 2, NUMBER, count),
       FIELD(repeat_record, 3, NUMBER, compile_us));

SCHEMA(survey, LENIENT,
       FIELD(survey_message, 1, NUMBER, number),
       FIELD(survey_message, 2, BYTES, paths), /* a list, which its reader walks anyway */
       FIELD(survey_message, 3, BYTES, stamps));

SCHEMA(stamps, LENIENT,
       FIELD(stamps_message, 1, BYTES, stamps),
       FIELD(stamps_message, 2, BYTES, frozen));
// clang-format on
