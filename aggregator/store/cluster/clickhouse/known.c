/* A cache of a fixed size: each key has a set of a few places, in the order of their last use. */
#include "aggregator/store/cluster/clickhouse/internal.h"

enum {
	SETS = 1 << 18, /* 16 MiB, of which only touched pages cost memory */
	WAYS = 4
};

struct entry {
	uint64_t id;
	uint32_t epoch, owner;
};

struct fs_ch_known {
	pthread_mutex_t mutex;
	struct entry sets[SETS][WAYS];
};

struct fs_ch_known *fs_ch_known_new(void)
{
	struct fs_ch_known *known = calloc(1, sizeof *known);
	if (known)
		pthread_mutex_init(&known->mutex, NULL);
	return known;
}

void fs_ch_known_free(struct fs_ch_known *known)
{
	free(known);
}

/* With an epoch of 0 it only looks. */
static uint32_t touch(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id,
		      uint32_t epoch)
{
	struct fs_ch_known *known = shard->clickhouse->known;
	uint32_t owner = (uint32_t)(shard->number << 1 | kind);
	struct entry *set = known->sets[(id + owner) % SETS];
	FS_LOCK(&known->mutex);
	size_t way = 0;
	while (way < WAYS && (set[way].id != id || set[way].owner != owner))
		way++;
	if (way < WAYS)
		epoch = FS_MAX(epoch, set[way].epoch);
	if (epoch) {
		memmove(set + 1, set, FS_MIN(way, WAYS - 1) * sizeof *set);
		set[0] = (struct entry){ id, epoch, owner };
	}
	return epoch;
}

uint32_t fs_ch_known_get(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id)
{
	return touch(shard, kind, id, 0);
}

void fs_ch_known_set(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id, uint32_t epoch)
{
	touch(shard, kind, id, epoch);
}
