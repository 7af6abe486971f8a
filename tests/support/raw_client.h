/* A client driven frame by frame, for tests that must see the questions, pause, or misbehave. */
#pragma once

#include "proto/channel.h"
#include "proto/messages.h"
#include "tests/support/daemon.h"

enum { RAW_REQUEST_ID = 7 };

struct channel *raw_connect(const struct daemon *daemon);

/* Asks for what request_for(source, options) would. */
void raw_ask(struct channel *channel, const char *source, const char *const *options);

struct frame raw_receive(struct channel *channel);

/* Answers a question as libkcache would. */
void raw_answer(struct channel *channel, struct frame frame);
void raw_answer_with(struct channel *channel, struct file_record file);

struct transcript {
    const char *paths; /* each asked path on a line; a + marks that its contents were wanted */
    size_t questions;
    struct frame reply;
};

/* Answers every question until the reply comes. */
struct transcript raw_finish(struct channel *channel);

/* Asks for a raw compile by that NVRTC, and returns the first frame: a lease, or the reply. */
struct frame raw_ask_with_nvrtc(struct channel *channel, const char *id);
/* Plays a worker that claims any output at all. */
void raw_upload(struct frame lease, const char *ptx);
