/* The ways in which an executor ends. Each tells every client why, and may come from any thread. */
#pragma once

#include "daemon/executor/backlog.h"

_Noreturn void end_for_fault(int result);

/* With the registry's lock held, so that the kernel's module stays loaded. */
_Noreturn void end_for_deadline(struct list *sessions, const struct issued *overdue);

/* Lets what has begun finish, within that time. Clients take the rest to the next executor. */
_Noreturn void end_by_retiring(const char *cause, uint64_t patience_us);

/* Says why, unless something has been said. */
void mailbox_close(struct mailbox *mailbox, enum mailbox_state state, const char *reason);
