#include "daemon/remote/config.h"

#include <stdio.h>

#include "proto/cuda/source_text.h"
#include "util/alloc.h"
#include "util/quantity.h"
#include "util/text.h"

#define BLANKS " \t\r\n"

enum { DEFAULT_PORT = 6379, LEAST_KEY_BYTES = 16 };

void remote_config_free(struct remote_config *config) {
    buffer_free(&config->user);
    buffer_free(&config->password);
}

static bool copy_text(char *out, size_t capacity, struct span text) {
    return text.size > 0 && text.size < capacity && !span_has_nul(text) &&
           snprintf(out, capacity, "%.*s", SPAN_FORMAT(text)) > 0;
}

static bool read_number(struct span digits, uint64_t most, uint64_t *number) {
    char text[16];
    *number = 0;
    return span_is(digits, "0") ||
           (copy_text(text, sizeof text, digits) && parse_count(text, most, number));
}

const char *remote_address_parse(struct span url, struct remote_address *address) {
    static const char forms[] = "is not redis://HOST[:PORT][/DATABASE] or unix:///PATH; correct it";
    uint64_t port = DEFAULT_PORT, database = 0;
    *address = (struct remote_address){0};
    url = span_trim(url, BLANKS);
    if (span_strip(&url, "rediss://") || span_strip(&url, "valkeys://"))
        return "asks for TLS, which kcached lacks; use --remote-key, or a local TLS tunnel";
    if (!span_strip(&url, "redis://") && !span_strip(&url, "valkey://") &&
        !span_strip(&url, "unix://") && !span_strip(&url, "redis+unix://"))
        return forms;
    if (span_starts_with(url, span_text("/")))
        return copy_text(address->path, sizeof address->path, url)
                   ? NULL
                   : "has a socket's path of more than 107 bytes; shorten it";
    if (span_contains(url, "@"))
        return "has credentials, which ps would show to every user; put them in a file for "
               "--remote-credentials";
    struct span authority = span_cut(&url, '/');
    bool is_bracketed = span_strip(&authority, "[");
    struct span host = span_cut(&authority, is_bracketed ? ']' : ':');
    if (!copy_text(address->host, sizeof address->host, host) ||
        strpbrk(address->host, BLANKS "?#") ||
        (is_bracketed && authority.size > 0 && !span_strip(&authority, ":")) ||
        (authority.size > 0 && (!read_number(authority, UINT16_MAX, &port) || port == 0)) ||
        (url.size > 0 && !read_number(url, INT32_MAX, &database)))
        return forms;
    address->port = (int)port;
    address->database = (unsigned)database;
    return NULL;
}

const char *remote_credentials_parse(struct span text, struct remote_config *config) {
    SCOPED_BUFFER(cleaned);
    SCOPED_BUFFER(problem);
    bool is_text = source_text_clean(&text, &cleaned, span_text(""), &problem);
    text = span_trim(text, BLANKS);
    struct span first = span_trim(span_cut(&text, '\n'), BLANKS), second = span_trim(text, BLANKS);
    if (!is_text || first.size == 0 || span_contains(second, "\n"))
        return "must have a password on its one line, or a user and a password on two; correct it";
    remote_config_free(config);
    buffer_append(second.size > 0 ? &config->user : &config->password, first);
    buffer_append(&config->password, second);
    return NULL;
}

/* A key is cleaned like source text, so that an editor's line endings do not change it. */
const char *remote_key_parse(struct span text, struct remote_config *config) {
    SCOPED_BUFFER(cleaned);
    SCOPED_BUFFER(problem);
    struct span key = text;
    if (!source_text_clean(&key, &cleaned, span_text(""), &problem))
        key = text;
    key = span_trim(key, BLANKS);
    if (key.size < LEAST_KEY_BYTES)
        return "has fewer than 16 bytes; make one with: head -c 32 /dev/urandom | base64";
    config->has_key = true;
    config->key = digest_of(key);
    return NULL;
}

/* The format is part of every key, so releases that encode values differently never share one. */
#define REMOTE_FORMAT "1"

/* A proxy shards by the part in braces, so all keys of a request land on the same server. */
struct span remote_config_format_key(const struct remote_config *config, const struct digest *name,
                                     const char *suffix, struct buffer *key) {
    buffer_printf(key, "%s:" REMOTE_FORMAT ":{", config->prefix);
    text_append_hex(key, BYTES_OF(*name));
    buffer_printf(key, "}%s", suffix);
    return must_span(key);
}
