#include "common/base/hash.h"

#include <xxhash.h>

struct fs_hash fs_hash_bytes(const void *data, size_t size)
{
	XXH128_canonical_t canonical;
	XXH128_canonicalFromHash(&canonical, XXH3_128bits(data, size));
	struct fs_hash hash;
	memcpy(hash.bytes, canonical.digest, sizeof hash.bytes);
	return hash;
}

void fs_hash_put_field(struct fs_buffer *preimage, const void *data, size_t size)
{
	fs_buffer_put_varint(preimage, size);
	fs_buffer_append(preimage, data, size);
}

void fs_hash_put_text(struct fs_buffer *preimage, const char *text)
{
	fs_hash_put_field(preimage, text, strlen(text));
}
