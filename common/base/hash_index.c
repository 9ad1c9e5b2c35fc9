#include "common/base/hash_index.h"

#include "common/base/random.h"

enum {
	BITS_FIRST = 8
};

struct fs_hash_slot {
	struct fs_hash hash;
	uint32_t number; /* 0 in a free one */
};

static size_t capacity(const struct fs_hash_index *index)
{
	return index->slots ? (size_t)1 << index->bits : 0;
}

/* The hash's slot, or the free one that it would take. */
static struct fs_hash_slot *find(const struct fs_hash_index *index, const struct fs_hash *hash)
{
	size_t at = fs_hash_short(hash) * index->factor >> (64 - index->bits);
	while (index->slots[at].number && !fs_hash_equal(&index->slots[at].hash, hash))
		at = (at + 1) & (capacity(index) - 1);
	return &index->slots[at];
}

static bool grow(struct fs_hash_index *index)
{
	struct fs_hash_index larger = *index;
	larger.bits = index->slots ? index->bits + 1 : BITS_FIRST;
	/* A secret one, as a sender can choose hashes that would otherwise crowd into one place. */
	if (!larger.factor)
		fs_random_bytes(&larger.factor, sizeof larger.factor);
	larger.factor |= 1;
	if (!(larger.slots = calloc((size_t)1 << larger.bits, sizeof *larger.slots)))
		return false;
	for (size_t i = 0; i < capacity(index); i++)
		if (index->slots[i].number)
			*find(&larger, &index->slots[i].hash) = index->slots[i];
	free(index->slots);
	*index = larger;
	return true;
}

uint32_t fs_hash_index_get(const struct fs_hash_index *index, const struct fs_hash *hash)
{
	return index->slots ? find(index, hash)->number : 0;
}

bool fs_hash_index_put(struct fs_hash_index *index, const struct fs_hash *hash, uint32_t number)
{
	if (index->count >= capacity(index) / 4 * 3 && !grow(index))
		return false;
	struct fs_hash_slot *slot = find(index, hash);
	index->count += !slot->number;
	*slot = (struct fs_hash_slot){ *hash, number };
	return true;
}

void fs_hash_index_fini(struct fs_hash_index *index)
{
	free(index->slots);
	*index = (struct fs_hash_index){ 0 };
}
