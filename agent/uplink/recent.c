#include "agent/uplink/recent.h"

#include "common/base/clock.h"
#include "common/base/map.h"

/* A crash is reported a little after it has happened. */
#define KEPT_SPAN (FS_MINUTE + 10 * FS_SECOND)

enum {
	SAMPLES_MAX = 1 << 16 /* 2 MB: a minute of 50 busy CPUs at the default rate */
};

/* A quarter at a time, so that moving the rest costs little for each sample. */
static void make_room(struct fs_recent_samples *recent, int64_t now)
{
	size_t count = recent->all.count, dropped = count / 4;
	if (!dropped || count < recent->all.capacity ||
	    (count < SAMPLES_MAX && recent->all.items[dropped].time > now - KEPT_SPAN))
		return;
	recent->whole_since = recent->all.items[dropped].time;
	recent->all.count -= dropped;
	memmove(recent->all.items, recent->all.items + dropped,
		recent->all.count * sizeof *recent->all.items);
}

void fs_recent_add(struct fs_recent_samples *recent, pid_t pid, int64_t time, const struct fs_hash *stack)
{
	make_room(recent, time);
	if (!fs_array_push(&recent->all, (struct fs_recent_sample){ *stack, time, pid }))
		recent->whole_since = time;
}

struct fs_error *fs_recent_summarise(const struct fs_recent_samples *recent, pid_t pid, int64_t started,
				     int64_t died, struct fs_arena *arena, Fs__LastMinute *out)
{
	struct tally {
		struct fs_hash stack;
		uint64_t count;
	};
	FS_AUTO(map) struct fs_map tallies = { 0 };
	int64_t since = FS_MAX(died - FS_MINUTE, recent->whole_since);
	FS_ARRAY_EACH(sample, &recent->all) {
		if (sample->pid != pid || sample->time < FS_MAX(since, started) || sample->time > died)
			continue;
		struct tally *tally =
			fs_map_put(&tallies, &sample->stack, sizeof sample->stack, sizeof *tally, NULL);
		FS_NEED(tally);
		*tally = (struct tally){ sample->stack, tally->count + 1 };
	}
	struct fs_hash *stacks;
	FS_NEED(FS_ARENA_NEW(arena, stacks, fs_map_count(&tallies)) &&
		FS_ARENA_NEW(arena, out->counts, fs_map_count(&tallies)));
	FS_MAP_EACH(const struct tally, tally, &tallies) {
		stacks[out->n_counts] = tally->stack;
		out->counts[out->n_counts++] = tally->count;
	}
	out->stacks = (ProtobufCBinaryData){ out->n_counts * sizeof *stacks, (uint8_t *)stacks };
	out->span_ns = FS_MAX(died - since, 0);
	return NULL;
}

void fs_recent_fini(struct fs_recent_samples *recent)
{
	fs_array_fini(&recent->all);
}
