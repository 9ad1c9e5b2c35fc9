#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"

enum {
	/* Entries of threads whose exit record was lost would stay for ever. */
	NEWEST_EVENTS_MAX = 1 << 16
};

FS_COUNTER(lost_samples, "fleetstack_agent_lost_samples_total",
	   "Samples that came faster than they were read.");

static int64_t full_period(const struct fs_watch *watch)
{
	return FS_SECOND / (int64_t)watch->settings->hz;
}

static void close_tap(struct fs_watch *watch, struct tap *tap)
{
	FS_ARRAY_EACH(event, &tap->events.events)
		fs_map_forget(&watch->taps_by_event, &event->id, sizeof event->id);
	fs_tap_close(&tap->events);
	free(tap);
}

static struct fs_error *register_events(struct fs_watch *watch, struct tap *tap)
{
	FS_ARRAY_EACH(event, &tap->events.events) {
		struct tap **entry =
			fs_map_put(&watch->taps_by_event, &event->id, sizeof event->id, sizeof(void *), NULL);
		FS_NEED(entry);
		*entry = tap;
	}
	return NULL;
}

struct fs_error *fs_taps_open(struct fs_watch *watch, enum stream stream, struct fs_tap_target *target,
			      struct tap **ret)
{
	struct tap *tap = calloc(1, sizeof *tap);
	FS_NEED(tap);
	tap->stream = stream;
	/* Events that threads inherit keep their period for good, so they always get the shortest. */
	tap->period = target->period = target->kind == FS_TAP_PROCESS ? full_period(watch) : watch->period;
	target->with_kernel_stack = stream == SAMPLES && watch->kernel_frames;
	struct fs_error *error = fs_tap_open(&tap->events, &watch->rings[stream], target);
	error = error ?: register_events(watch, tap);
	if (error) {
		close_tap(watch, tap);
		return error;
	}
	watch->user_time_only |= stream == SAMPLES && tap->events.user_only;
	tap->references = 1;
	*ret = tap;
	return NULL;
}

void fs_taps_assign(struct fs_watch *watch, struct tap **holder, struct tap *tap)
{
	struct tap *old = *holder;
	*holder = tap;
	if (tap)
		tap->references++;
	if (old && --old->references == 0) {
		fs_taps_account(watch, old);
		close_tap(watch, old);
	}
}

static void account_throws(struct fs_watch *watch, struct tap *tap, uint64_t lost)
{
	struct fs_workload_throws *entry = NULL;
	if (lost == tap->lost_reported || fs_log_failure(FS_LOG_WARNING, "exceptions_failed",
							 fs_exceptions_entry(watch, &tap->workload, &entry)))
		return;
	entry->message->uncounted += lost - tap->lost_reported;
	tap->lost_reported = lost;
}

void fs_taps_account(struct fs_watch *watch, struct tap *tap)
{
	struct fs_tap_totals totals = fs_tap_read(&tap->events);
	uint64_t lost = FS_MAX(totals.lost + tap->lost, tap->lost_priced); /* a read may fail */
	if (tap->stream == THROW_COUNTS)
		account_throws(watch, tap, lost);
	if (tap->stream != SAMPLES)
		return;
	fs_count(&lost_samples, lost - tap->lost_priced);
	tap->missed += (int64_t)(lost - tap->lost_priced) * watch->period;
	tap->lost_priced = lost;
	/* The host's clock runs on while it is idle. */
	int64_t unsampled = tap == watch->host_tap ? tap->missed : totals.cpu_time - tap->sampled;
	if (!tap->workload.service[0] || (unsampled == tap->unsampled_reported && lost == tap->lost_reported))
		return;
	struct fs_profile *profile = NULL;
	if (fs_log_failure(FS_LOG_WARNING, "sample_failed",
			   fs_sampling_profile(watch, &tap->workload, &profile)))
		return;
	profile->message->unsampled_ns += unsampled - tap->unsampled_reported;
	profile->message->lost += lost - tap->lost_reported;
	tap->unsampled_reported = unsampled;
	tap->lost_reported = lost;
}

void fs_taps_set_period(struct fs_watch *watch, int64_t period)
{
	FS_MAP_EACH(struct tap *, entry, &watch->taps_by_event) {
		struct tap *tap = *entry;
		if (tap->stream == SAMPLES && tap->period != period &&
		    fs_tap_set_period(&tap->events, period))
			tap->period = period;
		tap->round_left = 0;
	}
}

/* One of each round stays. Always the same one could keep step with threads that take turns. */
bool fs_taps_thins_out(const struct fs_watch *watch, struct tap *tap)
{
	if (tap->period >= watch->period)
		return false;
	if (!tap->round_left) {
		tap->round_left = (unsigned)(watch->period / tap->period);
		fs_random_bytes(&tap->pick, sizeof tap->pick);
		tap->pick %= tap->round_left;
	}
	return --tap->round_left != tap->pick;
}

/*
 * A thread that starts while we attach may both inherit an event and get one of its own, and a process may
 * move into a sampled cgroup. For each thread and CPU only the newest event counts: it is the one that is
 * sure to last.
 */
bool fs_taps_is_first_hand(struct fs_watch *watch, const struct fs_record *record, enum stream stream,
			   size_t ring)
{
	uint32_t key[3] = { (uint32_t)record->tid, stream, (uint32_t)ring };
	if (record->kind == FS_RECORD_THREAD_EXIT) {
		for (key[1] = SAMPLES; key[1] < STREAM_COUNT; key[1]++)
			for (key[2] = 0; key[2] < watch->rings[key[1]].all.count; key[2]++)
				fs_map_forget(&watch->newest_events, key, sizeof key);
		return true;
	}
	if (fs_map_count(&watch->newest_events) > NEWEST_EVENTS_MAX)
		fs_map_fini(&watch->newest_events);
	uint64_t *newest = fs_map_put(&watch->newest_events, key, sizeof key, sizeof *newest, NULL);
	if (!newest || *newest == record->event)
		return true;
	if (*newest > record->event && fs_map_get(&watch->taps_by_event, newest, sizeof *newest))
		return false;
	*newest = record->event;
	return true;
}
