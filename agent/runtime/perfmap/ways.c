#include "agent/runtime/perfmap/lookahead.h"

enum {
	SLOT_BITS = 12
};

struct fs_known_way {
	uint64_t key, tag; /* the key is 0 in a free slot */
	struct fs_way_out way;
};

struct fs_way_out fs_ways_find(struct fs_ways *ways, const struct fs_lookahead *lookahead, uint64_t tag)
{
	if (!ways->slots && !(ways->slots = calloc(1 << SLOT_BITS, sizeof *ways->slots)))
		return fs_look_ahead(lookahead);
	uint64_t key = lookahead->address << 1 | lookahead->is_interrupted;
	struct fs_known_way *slot = &ways->slots[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SLOT_BITS)];
	if (slot->key != key || slot->tag != tag || slot->way.was_unreadable)
		*slot = (struct fs_known_way){ key, tag, fs_look_ahead(lookahead) };
	return slot->way;
}

void fs_ways_fini(struct fs_ways *ways)
{
	free(fs_take(ways->slots));
}
