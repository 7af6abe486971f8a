#include "daemon/remote/encryption.h"

#include <sodium.h>

#include "daemon/kinds/kinds.h"
#include "proto/limits.h"

enum {
    NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    START_BYTES = VALUE_TAG_BYTES + NONCE_BYTES,
    OVERHEAD_BYTES = START_BYTES + crypto_aead_xchacha20poly1305_ietf_ABYTES,
};

enum purpose { FOR_NAMES = 1, FOR_VALUES, FOR_TAGS };

static struct digest subkey(const struct remote_config *config, enum purpose purpose) {
    struct digest key;
    crypto_kdf_derive_from_key(key.bytes, sizeof key.bytes, purpose, "kcremote", config->key.bytes);
    return key;
}

struct digest encrypted_name_of(const struct remote_config *config, struct span request,
                                size_t toolkit_dir_count) {
    SCOPED_BUFFER(bytes);
    struct digest key = subkey(config, FOR_NAMES), name;
    const struct job_operations *operations = job_kind_of(request)->operations;
    if (operations->append_remote_key)
        operations->append_remote_key(request, toolkit_dir_count, &bytes);
    else
        buffer_append(&bytes, request);
    crypto_generichash(name.bytes, sizeof name.bytes, (const unsigned char *)must_span(&bytes).data,
                       bytes.size, key.bytes, sizeof key.bytes);
    return name;
}

bool encrypt_entry(const struct remote_config *config, const struct digest *name,
                   const struct entry *entry, size_t toolkit_dir_count, struct buffer *value) {
    SCOPED_BUFFER(packed);
    struct digest key = subkey(config, FOR_VALUES), tag_key = subkey(config, FOR_TAGS);
    unsigned char *out = portable_pack(entry, toolkit_dir_count, LIMIT_REMOTE_BYTES, &packed)
                             ? (unsigned char *)buffer_reserve(value, packed.size + OVERHEAD_BYTES)
                             : NULL;
    if (!out)
        return false;
    crypto_generichash(out, VALUE_TAG_BYTES, entry->id.bytes, sizeof entry->id.bytes, tag_key.bytes,
                       sizeof tag_key.bytes);
    randombytes_buf(out + VALUE_TAG_BYTES, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(
        out + START_BYTES, NULL, (const unsigned char *)packed.data, packed.size, name->bytes,
        sizeof name->bytes, NULL, out + VALUE_TAG_BYTES, key.bytes);
    value->size += packed.size + OVERHEAD_BYTES;
    return true;
}

bool decrypt_entry(const struct remote_config *config, const struct digest *name, struct span value,
                   const struct request *request, struct entry **entry) {
    SCOPED_BUFFER(packed);
    CLEANUP(portable_free) struct portable portable = {0};
    struct digest key = subkey(config, FOR_VALUES);
    const unsigned char *in = (const unsigned char *)value.data;
    size_t size = value.size - OVERHEAD_BYTES;
    char *out = value.size > OVERHEAD_BYTES && size <= LIMIT_REMOTE_BYTES
                    ? buffer_reserve(&packed, size)
                    : NULL;
    if (!out ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            (unsigned char *)out, NULL, NULL, in + START_BYTES, value.size - START_BYTES,
            name->bytes, sizeof name->bytes, in + VALUE_TAG_BYTES, key.bytes) != 0 ||
        job_unpack(span_of(out, size), &portable) != request->kind)
        return false;
    const struct job_operations *operations = request->kind->operations;
    if (!operations->move_to_request || operations->move_to_request(&portable, request))
        *entry = portable_to_entry(&portable, NO_OWNER);
    return true;
}
