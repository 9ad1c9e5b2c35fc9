#include "agent/budget/governor.h"

/* This much of the budget can be saved up: for a start, a flush, or the symbols of a new program. */
#define SAVINGS (20 * FS_SECOND)
#define SHEDDING_INTERVAL_MAX FS_MINUTE
/* The rate rises only so far that this share of each budget is expected to do. */
#define ROOM 0.8

enum {
	LOOKS_TO_LOWER = 2,
	LOOKS_TO_RAISE = 3,
};

struct fs_governor fs_governor_make(double cpu_share, uint64_t memory_limit, uint64_t hz)
{
	struct fs_governor governor = { .cpu_share = cpu_share,
					.memory_limit = memory_limit,
					.slowdown_max = 1,
					.slowdown = 1,
					.credit = (int64_t)(cpu_share * SAVINGS) };
	while (governor.slowdown_max <= hz / 2) /* never below one sample a second */
		governor.slowdown_max *= 2;
	return governor;
}

static bool is_over_memory(const struct fs_governor *governor, uint64_t memory, double share)
{
	return governor->memory_limit && (double)memory > share * (double)governor->memory_limit;
}

bool fs_governor_wants_shedding(struct fs_governor *governor, uint64_t memory, int64_t now)
{
	if (now < governor->next_shedding || !is_over_memory(governor, memory, 1))
		return false;
	bool is_lasting =
		governor->shedding_interval && now - governor->next_shedding < SHEDDING_INTERVAL_MAX;
	governor->shedding_interval = is_lasting
					      ? FS_MIN(2 * governor->shedding_interval, SHEDDING_INTERVAL_MAX)
					      : FS_GOVERNOR_INTERVAL;
	governor->next_shedding = now + governor->shedding_interval;
	return true;
}

static void lower(struct fs_governor *governor, enum fs_shortage shortage, double excess)
{
	unsigned before = governor->slowdown;
	while (governor->slowdown < governor->slowdown_max && governor->slowdown < excess * before)
		governor->slowdown *= 2;
	governor->shortage = governor->slowdown > 1 ? shortage : FS_SHORT_OF_NOTHING;
}

/* By how much the rate could be multiplied. */
static unsigned find_room(const struct fs_governor *governor, const struct fs_spending *spending)
{
	if (is_over_memory(governor, spending->memory, ROOM))
		return 1;
	double room = ROOM * governor->cpu_share * (double)spending->elapsed - (double)spending->cpu;
	unsigned factor = 1;
	while (factor < governor->slowdown &&
	       (governor->cpu_share == 0 || (2.0 * factor - 1) * (double)spending->sampling <= room))
		factor *= 2;
	return factor;
}

void fs_governor_look(struct fs_governor *governor, const struct fs_spending *spending)
{
	double allowed = governor->cpu_share * (double)spending->elapsed;
	int64_t credit = governor->credit + (int64_t)allowed - spending->cpu;
	governor->credit = FS_MAX(FS_MIN(credit, (int64_t)(governor->cpu_share * SAVINGS)), 0);
	governor->looks_over = allowed > 0 && credit < 0 ? governor->looks_over + 1 : 0;
	unsigned room = find_room(governor, spending);
	governor->looks_with_room = room > 1 ? governor->looks_with_room + 1 : 0;

	if (governor->looks_over >= LOOKS_TO_LOWER) {
		lower(governor, FS_SHORT_OF_CPU, (double)spending->cpu / allowed);
	} else if (spending->has_shed && is_over_memory(governor, spending->memory, 1)) {
		lower(governor, FS_SHORT_OF_MEMORY, 2);
	} else if (governor->looks_with_room >= LOOKS_TO_RAISE) {
		governor->slowdown /= room;
		governor->shortage = governor->slowdown > 1 ? governor->shortage : FS_SHORT_OF_NOTHING;
	}
}
