/* Answers the daemon's questions about this process's files, with this process's rights. */
#pragma once

#include "proto/messages.h"

/* Appends a file_record for the question's first path, and for as many more as fit an answer. */
void files_answer(const struct question_message *question, struct buffer *files);
