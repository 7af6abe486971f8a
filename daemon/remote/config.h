/* The remote tier's settings. They never change after the start, so threads share them. */
#pragma once

#include <sys/un.h>

#include "daemon/base/digest.h"
#include "util/buffer.h"

struct remote_address {
    char host[256]; /* empty for a Unix socket */
    int port;
    char path[sizeof((struct sockaddr_un){0}).sun_path];
    unsigned database;
};

struct remote_config {
    const char *url; /* NULL if there is no remote */
    struct remote_address address;
    struct buffer user, password;
    bool has_key;
    struct digest key; /* all zeros without --remote-key */
    const char *prefix;
    uint64_t expiry_s; /* 0 if entries never expire */
    unsigned timeout_ms;
    bool is_read_only, shares_lent;
};

void remote_config_free(struct remote_config *config);

/* Each returns NULL, or a constant text that says what is wrong and so cannot leak a secret. */
const char *remote_address_parse(struct span url, struct remote_address *address);
const char *remote_credentials_parse(struct span text, struct remote_config *config);
const char *remote_key_parse(struct span text, struct remote_config *config);

/* Appends the server's key for the request with this name, and returns all of `key`. */
struct span remote_config_format_key(const struct remote_config *config, const struct digest *name,
                                     const char *suffix, struct buffer *key);
