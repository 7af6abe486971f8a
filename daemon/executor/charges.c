#include "daemon/executor/charges.h"

#include <errno.h>

#include "daemon/executor/driver.h"
#include "util/text.h"

struct gauge *gauge;
_Atomic uint64_t unreleased_bytes[CHARGES];

static struct ledger *ledger;
static uint64_t limits[CHARGES];

bool charges_start(int ledger_fd, struct problem *problem) {
    ledger = shared_memory_map(ledger_fd, sizeof *ledger, NULL, 0);
    if (!ledger)
        return REFUSE(problem, FAILURE_LIMIT, "the executor cannot map memory: %s",
                      strerror(errno));
    gauge = &ledger->gauges[setup.gauge];
    limits[CHARGE_GPU] =
        setup.gpu_limit == HALF_OF_THE_GPU ? cuda.memory_bytes / 2 : setup.gpu_limit;
    limits[CHARGE_PINNED] = setup.pinned_limit;
    return true;
}

void charges_clear(uint32_t client) {
    for (size_t kind = 0; kind < CHARGES; kind++)
        ledger->charges[kind][client] = 0;
}

void charge_anyway(uint32_t client, enum charge kind, uint64_t bytes) {
    ledger->charges[kind][client] += bytes;
}

void refund(uint32_t client, enum charge kind, uint64_t bytes) {
    ledger->charges[kind][client] -= bytes;
}

/* Charges first and checks afterwards, so that two executors cannot both take the last bytes. */
bool charge(uint32_t client, enum charge kind, uint64_t bytes, bool is_returning,
            struct problem *problem) {
    uint64_t limit = limits[kind] * (is_returning ? 2 : 1);
    if (unreleased_bytes[kind] > limits[kind])
        return REFUSE(problem, FAILURE_ELSEWHERE,
                      "the driver releases no memory while a kernel runs");
    if (bytes <= limits[kind]) {
        charge_anyway(client, kind, bytes);
        if (ledger_total(ledger, kind) <= limit)
            return true;
        refund(client, kind, bytes);
    }
    SCOPED_BUFFER(text);
    text_append_size(&text, bytes);
    buffer_printf(&text, " more would pass this user's limit on %s memory, ",
                  kind == CHARGE_GPU ? "GPU" : "pinned");
    text_append_size(&text, limits[kind]);
    buffer_append_text(&text, ", with ");
    text_append_size(&text, ledger_total(ledger, kind));
    return REFUSE(problem, FAILURE_LIMIT,
                  "%s in use; free some, or raise kcached's --user-%s-memory", buffer_text(&text),
                  kind == CHARGE_GPU ? "gpu" : "pinned");
}
