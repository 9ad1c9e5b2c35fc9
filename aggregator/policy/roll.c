#include "aggregator/policy/roll.h"

#include "common/base/hash.h"
#include "common/base/text.h"

/* The longest that an agent waits between two attempts. It never waits much longer than it has failed. */
#define BACKOFF_LONGEST (30 * FS_SECOND)
/* That, and a call that takes all the time that it may. */
#define SLOW_CALL_INTERVAL (2 * BACKOFF_LONGEST)

enum {
	FLUSHES_MISSED = 3
};

struct member {
	int64_t last_seen;
	int64_t heard; /* by `listened` */
	uint64_t heard_round, called_round;
};

struct fs_agent_key fs_agent_key(const Fs__Host *host, const char *instance)
{
	const char *const texts[] = { host->name, host->machine_id, instance };
	struct fs_hash parts[FS_COUNT(texts)];
	for (size_t i = 0; i < FS_COUNT(texts); i++)
		parts[i] = fs_hash_bytes(texts[i], strlen(texts[i]));
	struct fs_hash hash = fs_hash_bytes(parts, sizeof parts);
	struct fs_agent_key key;
	fs_text_hex(key.text, &hash, sizeof key.text / 2);
	return key;
}

static void note_deafness(struct fs_roll *roll, int64_t duration)
{
	roll->deaf_round = roll->round;
	roll->grace = duration < 0 || duration > BACKOFF_LONGEST
			      ? BACKOFF_LONGEST
			      : FS_MIN(roll->grace + 2 * duration, BACKOFF_LONGEST);
}

void fs_roll_begin(struct fs_roll *roll, int64_t now, bool hears, int64_t last_heard)
{
	int64_t passed = now - roll->began;
	roll->began = now;
	if (!roll->round++) {
		note_deafness(roll, last_heard);
	} else if (!hears || passed > 2 * roll->interval + FS_SECOND) {
		note_deafness(roll, passed);
	} else {
		roll->grace -= FS_MIN(passed, roll->grace);
		roll->listened += passed;
	}
}

void fs_roll_note_refusals(struct fs_roll *roll)
{
	roll->slow_until = roll->began + SLOW_CALL_INTERVAL;
}

struct fs_error *fs_roll_call(struct fs_roll *roll, const Fs__AgentStatus *status, int64_t last_seen,
			      bool *ret_silent)
{
	struct fs_agent_key key = fs_agent_key(status->host, status->instance);
	bool added = false;
	struct member *member = fs_map_put(&roll->agents, &key, sizeof key, sizeof *member, &added);
	FS_NEED(member);
	if (added || member->last_seen != last_seen)
		*member = (struct member){ last_seen, roll->listened, roll->round, 0 };
	member->called_round = roll->round;
	/* One that ends with its process may have done so while its last call could not get through. */
	bool is_due = member->heard_round > roll->deaf_round || (status->standing && !roll->grace);
	int64_t usual = FLUSHES_MISSED * FS_MILLISECOND * status->flush_ms;
	usual = roll->began < roll->slow_until ? FS_MAX(usual, SLOW_CALL_INTERVAL) : usual;
	*ret_silent = is_due && roll->listened - member->heard > usual + roll->patience;
	return NULL;
}

void fs_roll_end(struct fs_roll *roll)
{
	FS_MAP_EACH(struct member, member, &roll->agents)
		if (member->called_round != roll->round)
			fs_map_remove(&roll->agents, member);
}

void fs_roll_fini(struct fs_roll *roll)
{
	fs_map_fini(&roll->agents);
}
