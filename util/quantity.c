#include "util/quantity.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "util/span.h"

bool parse_count(const char *text, uint64_t most, uint64_t *count) {
    char *end = NULL;
    errno = 0;
    *count = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && errno == 0 && !*end && *count >= 1 && *count <= most;
}

/* Returns where the unit starts, or NULL. strtod alone would take signs, exponents and "inf". */
static const char *read_amount(const char *text, double *amount) {
    char *end = NULL;
    *amount = strtod(text, &end);
    bool is_decimal = end > text && strspn(text, "0123456789.") == (size_t)(end - text);
    return is_decimal ? end + strspn(end, " ") : NULL;
}

static bool settle(double amount, uint64_t *value) {
    if (amount > 0x1p60)
        return false;
    *value = (uint64_t)amount;
    return true;
}

bool parse_size(const char *text, uint64_t *bytes) {
    static const char units[] = "KMGT";
    double amount = 0;
    const char *rest = read_amount(text, &amount);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        amount *= (double)(1ULL << 10 * (unit - units + 1));
        rest += strcasecmp(rest + 1, "iB") == 0 ? 2 : 1;
    }
    return rest && (!*rest || strcasecmp(rest, "B") == 0) && settle(amount, bytes);
}

bool parse_duration(const char *text, uint64_t *microseconds) {
    static const struct {
        const char *name;
        double seconds;
    } units[] = {
        {"seconds", 1}, {"minutes", 60}, {"hours", 3600}, {"days", 86400}, {"weeks", 604800}};
    double amount = 0;
    const char *unit = read_amount(text, &amount);
    /* Case matters: some people write "6M" for six months, which must not be read as minutes. */
    for (size_t i = 0; unit && *unit && i < COUNT_OF(units); i++) {
        if (span_starts_with(span_text(units[i].name), span_text(unit)))
            return settle(amount * units[i].seconds * 1e6, microseconds);
    }
    return false;
}
