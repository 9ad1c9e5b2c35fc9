/* Caches of a fixed size: each key has a set of a few places, in the order of their last use. */
#include "aggregator/store/cluster/clickhouse/internal.h"

enum {
	SETS = 1 << 19, /* 32 MiB, of which only touched pages cost memory */
	WAYS = 4
};

struct entry {
	uint64_t id;
	uint32_t owner, value;
};

struct fs_ch_known {
	pthread_mutex_t mutex;
	uint32_t last_numbers[2]; /* by kind */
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

/* Raises the value to that of `wanted`, and returns it. What is absent is 0. */
static uint32_t touch(struct fs_ch_known *known, struct entry wanted)
{
	struct entry *set = known->sets[(wanted.id + wanted.owner) % SETS];
	size_t way = 0;
	while (way < WAYS && (set[way].id != wanted.id || set[way].owner != wanted.owner))
		way++;
	if (way < WAYS)
		wanted.value = FS_MAX(wanted.value, set[way].value);
	if (wanted.value) {
		memmove(set + 1, set, FS_MIN(way, WAYS - 1) * sizeof *set);
		set[0] = wanted;
	}
	return wanted.value;
}

static uint32_t raise_epoch(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id,
			    uint32_t epoch)
{
	struct fs_ch_known *known = shard->clickhouse->known;
	FS_LOCK(&known->mutex);
	return touch(known, (struct entry){ id, (uint32_t)(shard->number << 1 | kind), epoch });
}

uint32_t fs_ch_known_get(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id)
{
	return raise_epoch(shard, kind, id, 0);
}

void fs_ch_known_set(const struct fs_ch_shard *shard, enum fs_ch_definition kind, uint64_t id, uint32_t epoch)
{
	raise_epoch(shard, kind, id, epoch);
}

struct fs_error *fs_ch_number(struct fs_clickhouse *clickhouse, enum fs_ch_definition kind, uint64_t id,
			      uint32_t *ret, bool *ret_is_new)
{
	struct fs_ch_known *numbers = clickhouse->numbers;
	FS_LOCK(&numbers->mutex);
	*ret = touch(numbers, (struct entry){ id, kind, 0 });
	*ret_is_new = !*ret;
	if (*ret)
		return NULL;
	if (numbers->last_numbers[kind] == UINT32_MAX)
		return fs_error_remedy(
			fs_error_new(FS_UNAVAILABLE, "this aggregator has run out of numbers for stacks"),
			"restart it");
	*ret = touch(numbers, (struct entry){ id, kind, ++numbers->last_numbers[kind] });
	return NULL;
}
