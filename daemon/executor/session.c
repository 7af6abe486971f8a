#include "daemon/executor/session.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list sessions = {&sessions, &sessions};

struct list *sessions_lock(void) {
    pthread_mutex_lock(&lock);
    return &sessions;
}

void sessions_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void mailbox_close(struct mailbox *mailbox, enum mailbox_state state, const char *reason) {
    if (mailbox->state != MAILBOX_RUNNING)
        return;
    snprintf(mailbox->reason, sizeof mailbox->reason, "%s", reason);
    mailbox->state = state;
}
