#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"
#include "proto/message.h"

FS_COUNTER(samples_taken, "fleetstack_agent_samples_total", "Samples that were counted into profiles.");

struct fs_error *fs_sampling_profile(struct fs_watch *watch, const struct fs_workload *workload,
				     struct fs_profile **ret)
{
	FS_TRY(fs_profiles_get(&watch->profiles, &workload->hash, ret));
	Fs__Profile *message = (*ret)->message;
	if (message->workload)
		return NULL;
	message->period_ns = (uint64_t)watch->period;
	message->sampler = watch->poller.is_on ? "ptrace" : "perf";
	Fs__Workload *encoded = NULL;
	FS_TRY(fs_workload_encode(&watch->profiles.arena, &watch->settings->naming, workload, &encoded));
	message->workload = encoded;
	return NULL;
}

void fs_sampling_submit(struct fs_watch *watch)
{
	Fs__Batch batch = FS__BATCH__INIT;
	fs_log_failure(FS_LOG_WARNING, "memory_lost",
		       fs_footprints_export(&watch->footprints, fs_clock_boot(), watch->is_closing,
					    &watch->settings->naming, &watch->profiles.arena, &batch));
	if (fs_log_failure(FS_LOG_ERROR, "profile_lost",
			   fs_profiles_export(&watch->profiles, &batch)
				   ?: fs_throws_export(&watch->throws, &batch)))
		fs_uplink_count_dropped(
			watch->uplink, &(struct fs_tally){ .batches = 1, .samples = watch->samples_pending });
	else
		fs_uplink_submit(watch->uplink, &batch);
	fs_profiles_restart(&watch->profiles);
	fs_throws_fini(&watch->throws);
	fs_count(&samples_taken, watch->samples_pending);
	watch->samples_pending = 0;
}

static struct fs_error *on_sample(struct fs_watch *watch, struct tap *tap, struct process *process,
				  const struct fs_record *record)
{
	/* Mappings read later may be another program's. Left out, the sample shows as unsampled time. */
	if (record->time < process->known_since || !record->sample.has_registers) {
		tap->missed += watch->period;
		return NULL;
	}
	if (tap->events.needs_pieces && !record->sample.has_pieces) {
		fs_windows_note_miss(process, record);
		tap->lost++;
		return NULL;
	}
	struct fs_error *error = fs_sampling_count(watch, process, record, 1);
	if (!error && !fs_hash_equal(&tap->workload.hash, &process->workload.hash))
		tap->workload = process->workload;
	tap->sampled += error ? 0 : watch->period;
	tap->lost += error != NULL;
	return error;
}

static struct fs_error *on_fork(struct fs_watch *watch, struct tap *tap, const struct process *parent,
				const struct fs_record *record)
{
	struct process *child = fs_process_get(watch, record->child);
	if (child && child->known_since > record->time)
		return NULL; /* we had found it already */
	FS_TRY(fs_process_add(watch, record->child, parent->reasons, record->time, &child));
	fs_taps_assign(watch, &child->tap, tap);
	child->parent = parent->pid;
	child->followed = parent->followed;
	child->refused = parent->refused;
	child->undumpable = parent->undumpable;
	child->dies_by_exit = parent->dies_by_exit;
	fs_exceptions_inherit(watch, child, parent, record->time);
	child->placement = parent->placement;
	child->lacks_variables = parent->lacks_variables;
	child->workload = parent->workload;
	child->window.misses = parent->window.misses;
	child->stale = parent->stale || record->time < parent->known_since;
	if (record->time < parent->traced_by)
		fs_crashes_follow(watch, child, false);
	if (child->stale)
		return NULL;
	FS_TRY(fs_target_copy(&child->target, &parent->target));
	return parent->plan_key ? fs_process_refresh(watch, child) : NULL;
}

static void on_exec(struct fs_watch *watch, struct process *process, int64_t time)
{
	fs_footprints_note_exec(&watch->footprints, process->pid, time);
	fs_exceptions_disarm(watch, process);
	fs_stack_areas_fini(&process->stack_areas);
	fs_windows_drop(watch, process);
	process->ran_uncounted = process->is_new = true;
	process->undumpable = process->dies_by_exit = false;
	fs_process_forget_runtimes(process);
	fs_target_fini(&process->target);
	fs_process_read_placement(process);
	process->stale = false;
	process->events_ended = 0;
	process->exec_phase = EXEC_MAPPING;
}

static struct fs_error *on_mapping(struct fs_watch *watch, struct process *process,
				   const struct fs_record *record)
{
	if (process->exec_phase == EXEC_MAPPING &&
	    fs_equal(record->mapping.path, "[vdso]")) /* the kernel maps it last */
		process->exec_phase = EXEC_FINISHING;
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s", record->mapping.path);
	fs_proc_trim_deleted(path);
	struct fs_proc_mapping mapping = record->mapping;
	mapping.path = path;
	struct fs_file_source source = {
		.fd = -1, .root = -1, .pid = process->ended ? 0 : record->tid, .relative = process->parent
	};
	watch->has_unarmed = process->ran_uncounted = true;
	/* The kernel maps the program before its interpreter. */
	return fs_target_map(&process->target, watch->modules, &mapping, &source, mapping.inode != 0);
}

/* Any of the lost records may have told of a mapping, an exec or a child. */
static void on_ring_full(struct fs_watch *watch)
{
	watch->needs_thorough_survey = true;
	watch->thread_names.doubted = fs_clock_boot();
	FS_MAP_EACH(struct process, process, &watch->processes)
		process->stale = true;
}

/* It moved into a selected cgroup, the record of its birth was lost, or its parent is the kernel. */
static struct fs_error *adopt(struct fs_watch *watch, struct tap *tap, const struct fs_record *record,
			      struct process **ret)
{
	struct fs_proc_stat stat;
	if (!tap->reasons || record->pid <= 0 || record->kind == FS_RECORD_THREAD_EXIT ||
	    (record->kind == FS_RECORD_SAMPLE && !record->sample.has_registers))
		return NULL;
	if (!fs_failed(fs_proc_stat(record->pid, &stat)) && !fs_selection_admits(record->pid, &stat))
		return NULL;
	FS_TRY(fs_process_add(watch, record->pid, tap->reasons, record->time, ret));
	fs_taps_assign(watch, &(*ret)->tap, tap);
	(*ret)->stale = true;
	fs_crashes_follow(watch, *ret, false);
	return NULL;
}

static struct fs_error *apply(struct fs_watch *watch, struct tap *tap, const struct fs_record *record)
{
	struct process *process = fs_process_get(watch, record->pid);
	if (tap->stream != SAMPLES)
		return record->kind == FS_RECORD_SAMPLE ? fs_exceptions_count(watch, tap, process, record)
							: NULL;
	if (!process)
		FS_TRY(adopt(watch, tap, record, &process));
	if (!process) {
		tap->sampled += record->kind == FS_RECORD_SAMPLE ? watch->period : 0; /* not ours to miss */
		return NULL;
	}
	if (record->kind == FS_RECORD_FORK)
		return on_fork(watch, tap, process, record);
	if (record->kind == FS_RECORD_SAMPLE) {
		if (process->stale && fs_failed(fs_process_load(watch, process)))
			process->known_since = FS_NEVER;
		return on_sample(watch, tap, process, record);
	}
	if (record->kind == FS_RECORD_EXEC && process->known_since == FS_NEVER)
		process->known_since = 0;
	if (record->time < process->known_since)
		return NULL;
	if (record->kind == FS_RECORD_EXEC)
		on_exec(watch, process, record->time);
	else if (record->kind == FS_RECORD_THREAD_EXIT && record->tid == record->pid)
		process->events_ended = record->time;
	return record->kind == FS_RECORD_MAPPING && !process->stale ? on_mapping(watch, process, record)
								    : NULL;
}

static void on_record(void *context, const struct fs_record *record, size_t stream, size_t ring)
{
	struct fs_watch *watch = context;
	if (record->kind == FS_RECORD_RING_FULL) {
		if (stream == SAMPLES)
			on_ring_full(watch);
		return;
	}
	fs_thread_names_note(&watch->thread_names, record);
	if (record->kind == FS_RECORD_THREAD_START || record->kind == FS_RECORD_RENAME)
		return;
	struct tap **entry = fs_map_get(&watch->taps_by_event, &record->event, sizeof record->event);
	if (!entry ||
	    (record->kind == FS_RECORD_SAMPLE && stream == SAMPLES && fs_taps_thins_out(watch, *entry)))
		return;
	/* Handling the record may remove the last process that refers to the tap. */
	struct tap *tap = NULL;
	fs_taps_assign(watch, &tap, *entry);
	if (record->kind == FS_RECORD_LOST)
		tap->lost += tap->events.counts_lost ? 0 : record->lost;
	else if (fs_taps_is_first_hand(watch, record, stream, ring))
		fs_log_failure(FS_LOG_WARNING, "sample_failed", apply(watch, tap, record));
	else if (record->kind == FS_RECORD_SAMPLE)
		tap->sampled += watch->period;
	fs_taps_assign(watch, &tap, NULL);
}

void fs_sampling_drain(struct fs_watch *watch)
{
	size_t streams = fs_exceptions_wants_examples(watch) ? STREAM_COUNT : THROW_STACKS;
	watch->drained = fs_rings_drain(watch->rings, streams, on_record, watch);
}

void fs_sampling_flush(struct fs_watch *watch)
{
	FS_MAP_EACH(struct process, process, &watch->processes) {
		fs_process_name_tap(watch, process);
		fs_polling_account(watch, process);
	}
	/* A tap's events were registered together, so they follow one another. */
	const struct tap *last = NULL;
	FS_MAP_EACH(struct tap *, entry, &watch->taps_by_event) {
		if (*entry != last)
			fs_taps_account(watch, *entry);
		last = *entry;
	}
	fs_exceptions_account(watch);
	fs_sampling_submit(watch);
}

void fs_sampling_set_period(struct fs_watch *watch, int64_t period)
{
	fs_sampling_drain(watch);
	fs_taps_set_period(watch, period);
	/* The few samples that came in between weigh wrongly, and a tap's unsampled time makes up for that.
	 */
	fs_sampling_flush(watch);
	watch->period = period;
}

struct fs_error *fs_sampling_add_last_minute(struct fs_watch *watch, const struct fs_listed_death *death)
{
	fs_sampling_drain(watch);
	Fs__LastMinute *minute;
	FS_NEED(FS_MESSAGE_NEW(&watch->profiles.arena, minute, last_minute));
	minute->death_id = death->id;
	FS_TRY(fs_recent_summarise(&watch->recent, (pid_t)death->pid, death->time - death->uptime,
				   death->time, &watch->profiles.arena, minute));
	if (!minute->n_counts)
		return NULL;
	FS_NEED(fs_array_push(&watch->profiles.last_minutes, minute));
	watch->next_flush = FS_MIN(watch->next_flush, watch->drained);
	return NULL;
}
