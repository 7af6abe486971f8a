/* libkcache-audit.so, which the settings of release 0.3 name in LD_AUDIT. */
#include <link.h>

/* The loader drops, without a message, an audit library that gives version 0. */
__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
    (void)version;
    return 0;
}
