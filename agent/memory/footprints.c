/* Who is read when, and what becomes of a process's readings when it ends. */
#include "agent/memory/track.h"
#include "common/base/text.h"
#include "proto/clocks.h"

#define ACTIVE_INTERVAL (2 * FS_SECOND)
#define RESTING_INTERVAL (10 * FS_SECOND)
#define LIMIT_INTERVAL (10 * FS_SECOND)
#define URGENT_LIMIT_INTERVAL (900 * FS_MILLISECOND)
#define YOUTH (5 * FS_SECOND)
/* The report of a kill comes well within this. */
#define RETIREMENT FS_MINUTE

enum {
	RETIRED_MAX = 1024,
	UNSENT_MAX = 512,
};

/* Each has its own share of a round, so that a storm of forks does not hide a process that grows. */
enum pace {
	GROWING,
	YOUNG,
	ACTIVE,
	RESTING,
	PACE_COUNT
};

enum {
	SHARE = FS_FOOTPRINTS_READ_MAX / PACE_COUNT
};

static enum pace pace_of(const struct track *track, int64_t now)
{
	if (now < track->grows_until)
		return GROWING;
	return now - track->began < YOUTH ? YOUNG : track->is_active ? ACTIVE : RESTING;
}

int64_t fs_footprints_interval(const struct fs_footprints *footprints)
{
	int64_t rounds = (int64_t)(fs_map_count(&footprints->running) / SHARE);
	return FS_MAX(FS_MIN(footprints->flush, RESTING_INTERVAL),
		      rounds * FS_MIN(footprints->flush, FS_FOOTPRINTS_ROUND));
}

static void discard(struct fs_map *map, struct track *track)
{
	fs_array_fini(&track->unsent);
	fs_map_remove(map, track);
}

/* The oldest that owes nothing goes, or else the oldest. */
static void make_room(struct fs_map *retired)
{
	if (fs_map_count(retired) < RETIRED_MAX)
		return;
	struct track *track = fs_map_first(retired);
	while (track && track->owes_end)
		track = fs_map_next(track);
	discard(retired, track ?: fs_map_first(retired));
}

/* Moves its readings to the retired ones, and leaves it as that of a program which has not been read yet. */
static void retire(struct fs_footprints *footprints, struct track *track, Fs__Footprint__End end, int64_t now)
{
	if (!track->first_read)
		return;
	make_room(&footprints->retired);
	uint64_t key = ++footprints->retirements;
	struct track *kept = fs_map_put(&footprints->retired, &key, sizeof key, sizeof *kept, NULL);
	if (kept) {
		*kept = *track;
		kept->retired = now;
		kept->end = track->execed > track->last_read ? FS__FOOTPRINT__END__EXEC : end;
		kept->owes_end = track->sent || fs_track_has_lasted(footprints, track);
	} else {
		fs_array_fini(&track->unsent);
	}
	*track = (struct track){ .pid = track->pid,
				 .started = track->started,
				 .began = track->execed > track->last_read ? track->execed : now,
				 .round = track->round };
}

void fs_footprints_offer(struct fs_footprints *footprints, pid_t pid, int64_t started, bool has_run,
			 int64_t now)
{
	bool added = false;
	struct track *track = fs_map_put(&footprints->running, &pid, sizeof pid, sizeof *track, &added);
	if (!track)
		return;
	if (added || track->started != started) {
		retire(footprints, track, FS__FOOTPRINT__END__EXIT, now);
		*track = (struct track){ .pid = pid, .started = started, .began = started, .due = now };
	}
	track->round = footprints->round;
	track->offered = now;
	if (has_run) {
		track->is_active = true;
		track->due = FS_MIN(track->due, track->last_read + ACTIVE_INTERVAL);
	}
}

/* Any agent finds the same one, so that a curve goes on through an agent's restart. */
static uint64_t image_of(uint64_t layout, int64_t hidden_exec)
{
	struct {
		uint64_t layout;
		int64_t hidden_exec;
		char boot_id[40];
	} preimage = { layout, hidden_exec, "" };
	snprintf(preimage.boot_id, sizeof preimage.boot_id, "%s", fs_clocks_read().boot_id);
	struct fs_hash hash = fs_hash_bytes(&preimage, sizeof preimage);
	return fs_hash_short(&hash);
}

/* By a hundredth in a second; or at all, with a tenth of its limit left. */
static bool grows_fast(const struct track *track, const struct fs_gauge *gauge, int64_t now)
{
	double before = (double)fs_parts_size(&track->gauge.parts),
	       rise = (double)fs_parts_size(&gauge->parts) - before,
	       seconds = (double)(now - track->last_read) / FS_SECOND;
	bool is_near = track->limit.bytes && track->limit.used_bytes >= track->limit.bytes / 10 * 9;
	return rise > (is_near ? 0 : FS_MAX(before / 100, (double)(256 * FS_KIB)) * seconds);
}

/* The cgroup is looked up each time, as the process may have been moved. */
static void read_limit(struct fs_footprints *footprints, struct track *track, int64_t now)
{
	enum pace pace = pace_of(track, now);
	bool is_urgent = pace == YOUNG || (pace == GROWING && track->limit.bytes);
	int64_t age_max = FS_MIN(footprints->flush, is_urgent ? URGENT_LIMIT_INTERVAL : LIMIT_INTERVAL);
	if (track->limit_read && now - track->limit_read < age_max)
		return;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_proc_stat stat;
	/* Version 1 shows a thread that exits as being in the root. */
	pid_t tid = fs_proc_live_thread(track->pid);
	if (fs_failed(fs_proc_read(tid, "cgroup", &text)) || fs_failed(fs_proc_stat(tid, &stat)) ||
	    stat.exiting || stat.signalled)
		return;
	track->limit_read = now;
	track->has_limit =
		fs_limits_find(&footprints->limits, (char *)text.data, now, age_max / 2, &track->limit);
}

static void add_point(struct track *track)
{
	fs_curve *curve = &track->unsent;
	if (curve->count >= UNSENT_MAX)
		fs_curve_thin(curve, FS_CURVE_DENSITY);
	/* Without memory the curve has a gap, and no more. */
	(void)fs_array_push(curve, fs_track_last_point(track));
}

static bool read_track(struct fs_footprints *footprints, struct track *track, int64_t now)
{
	struct fs_gauge gauge;
	if (fs_failed(fs_gauge_read(track->pid, track->started, track->first_read ? &track->gauge : NULL,
				    &gauge)))
		return false;
	int64_t hidden_exec = 0;
	if (track->first_read) {
		bool looks_same = gauge.stat.layout == track->gauge.stat.layout;
		hidden_exec = looks_same && track->execed > track->last_read ? track->execed : 0;
		if (!looks_same || hidden_exec)
			retire(footprints, track, FS__FOOTPRINT__END__EXEC, now);
		else if (grows_fast(track, &gauge, now))
			track->grows_until = now + ACTIVE_INTERVAL;
	}
	if (!track->first_read) {
		track->first_read = now;
		track->image = image_of(gauge.stat.layout, hidden_exec);
	}
	track->is_active =
		track->last_read && fs_parts_size(&gauge.parts) != fs_parts_size(&track->gauge.parts);
	track->gauge = gauge;
	track->last_read = now;
	add_point(track);
	read_limit(footprints, track, now);
	return true;
}

/* It may only have left the selection. */
static Fs__Footprint__End find_end(const struct track *track)
{
	struct fs_proc_stat stat;
	bool runs = track->first_read && !fs_failed(fs_proc_stat(track->pid, &stat)) &&
		    stat.started == track->started && (!stat.exiting || stat.threads > 1);
	return runs ? FS__FOOTPRINT__END__NOT_SEEN : FS__FOOTPRINT__END__EXIT;
}

static int compare_due(const void *a, const void *b)
{
	return FS_COMPARE((*(struct track *const *)a)->due, (*(struct track *const *)b)->due);
}

void fs_footprints_round(struct fs_footprints *footprints, int64_t now, fs_footprint_namer *name,
			 void *context)
{
	FS_AUTO(array) FS_ARRAY(struct track *) due = { 0 };
	FS_MAP_EACH(struct track, track, &footprints->running) {
		if (track->round != footprints->round) {
			retire(footprints, track, find_end(track), now);
			discard(&footprints->running, track);
		} else if (track->due <= now) {
			(void)fs_array_push(&due, track); /* else it stays due */
		}
	}
	footprints->round++;
	fs_array_sort(&due, compare_due);
	size_t taken[PACE_COUNT] = { 0 };
	const int64_t pauses[PACE_COUNT] = { [ACTIVE] = FS_MIN(footprints->flush, ACTIVE_INTERVAL),
					     [RESTING] = fs_footprints_interval(footprints) };
	FS_ARRAY_EACH(entry, &due) {
		struct track *track = *entry;
		enum pace pace = pace_of(track, now);
		if (taken[pace]++ >= SHARE)
			continue;
		if (read_track(footprints, track, now)) {
			snprintf(track->program, sizeof track->program, "%s", track->gauge.stat.name);
			name(context, track->pid, &track->workload, track->program);
		}
		track->due = now + pauses[pace_of(track, now)] / 16 * 15; /* rounds do not come on the dot */
	}
	FS_MAP_EACH(struct track, track, &footprints->retired) {
		if (now - track->retired < RETIREMENT)
			break;
		if (!track->owes_end)
			discard(&footprints->retired, track);
	}
	fs_limits_expire(&footprints->limits, now - LIMIT_INTERVAL);
}

void fs_footprints_note_exec(struct fs_footprints *footprints, pid_t pid, int64_t time)
{
	struct track *track = fs_map_get(&footprints->running, &pid, sizeof pid);
	if (!track)
		return;
	track->execed = time;
	track->due = FS_MIN(track->due, time);
	track->began = track->first_read ? track->began : time;
}

bool fs_footprints_note_kill(struct fs_footprints *footprints, pid_t pid, int64_t started, int64_t now)
{
	struct track *running = fs_map_get(&footprints->running, &pid, sizeof pid), *last = NULL;
	if (running && running->started == started)
		retire(footprints, running, FS__FOOTPRINT__END__EXIT, now);
	FS_MAP_EACH(struct track, track, &footprints->retired)
		last = track->pid == pid && track->started == started ? track : last;
	if (!last || last->end == FS__FOOTPRINT__END__EXEC || last->end == FS__FOOTPRINT__END__OOM_KILL)
		return false;
	last->end = FS__FOOTPRINT__END__OOM_KILL;
	last->owes_end = true;
	return true;
}

void fs_footprints_fini(struct fs_footprints *footprints)
{
	FS_MAP_EACH(struct track, track, &footprints->running)
		discard(&footprints->running, track);
	FS_MAP_EACH(struct track, track, &footprints->retired)
		discard(&footprints->retired, track);
	fs_limits_fini(&footprints->limits);
}
