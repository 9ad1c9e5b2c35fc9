#include "aggregator/ingest/delivery.h"

#include "aggregator/ingest/crashes.h"
#include "aggregator/ingest/footprints.h"
#include "aggregator/ingest/sizes.h"
#include "aggregator/ingest/throws.h"
#include "proto/clocks.h"
#include "proto/labels.h"
#include "proto/stacks.h"

/* Far above real use, and far enough below 64 bits for sums. */
#define COUNT_MAX (UINT64_C(1) << 40)
#define CPU_TIME_MAX (365 * FS_DAY)
#define STACK_SIZE_MAX (UINT64_C(1) << 57)

enum {
	RUN_SIZE = 16,
	DEEPEST_MAX = 256,
	CAPTURES_MAX = 4096,
	UNSEEN_MAX = 64,
};

static struct fs_error *malformed(const char *what)
{
	return fs_error_new(FS_MALFORMED, "%s", what);
}

static struct fs_error *check_deepest(const Fs__Profile *profile)
{
	if (profile->n_deepest > DEEPEST_MAX)
		return malformed("a profile has too many deepest stacks");
	for (size_t i = 0; i < profile->n_deepest; i++) {
		const Fs__StackUse *use = profile->deepest[i];
		bool counted = false;
		for (size_t j = 0; j < profile->n_stacks && !counted; j++)
			counted = profile->stacks[j] == use->stack;
		if (!counted || !use->size_bytes || use->size_bytes > STACK_SIZE_MAX ||
		    use->used_bytes > use->size_bytes)
			return malformed(
				"a deepest stack is not in its profile, or its size is out of range");
	}
	return NULL;
}

static struct fs_error *check_threads(const Fs__Profile *profile)
{
	bool valid = profile->n_thread_names <= FS_PROFILE_THREADS_MAX &&
		     (!profile->n_threads || profile->n_threads == profile->n_stacks);
	for (size_t i = 0; valid && i < profile->n_thread_names; i++)
		valid = strlen(profile->thread_names[i]) <= FS_NAME_MAX;
	for (size_t i = 0; valid && i < profile->n_threads; i++)
		valid = profile->threads[i] < profile->n_thread_names;
	return valid ? NULL : malformed("a profile's threads are out of range");
}

static struct fs_error *check_status(const Fs__AgentStatus *status)
{
	bool valid = status->n_captures <= CAPTURES_MAX;
	for (size_t i = 0; valid && i < status->n_captures; i++) {
		const Fs__ServiceCapture *capture = status->captures[i];
		valid = strlen(capture->service) <= FS_NAME_MAX && strlen(capture->method) <= FS_NAME_MAX &&
			capture->n_unseen <= UNSEEN_MAX;
	}
	return valid ? fs_host_validate(status->host)
		     : malformed("an agent's list of capture methods is out of range");
}

static struct fs_error *check_profile(const Fs__Profile *profile, size_t stack_count)
{
	FS_TRY(fs_workload_validate(profile->workload));
	if (!profile->period_ns || profile->period_ns > FS_HOUR || profile->lost > COUNT_MAX ||
	    profile->unsampled_ns > CPU_TIME_MAX || profile->unsampled_ns < -CPU_TIME_MAX ||
	    strlen(profile->sampler) > FS_NAME_MAX)
		return malformed("a profile's period, sampler, lost or unsampled time is out of range");
	if (profile->n_counts != profile->n_stacks)
		return malformed("a profile needs one count for each stack");
	size_t at = 0;
	for (size_t i = 0; i < profile->n_stacks; i++) {
		if (profile->stacks[i] >= stack_count || !profile->counts[i] ||
		    profile->counts[i] > FS_MIN(CPU_TIME_MAX / profile->period_ns, COUNT_MAX))
			return malformed("a profile's stack or count is out of range");
		if (at == profile->n_repeats || profile->repeats[at] >= profile->n_repeats - at)
			return malformed("a profile needs repeat counts for each stack");
		at += 1 + profile->repeats[at];
	}
	return check_threads(profile) ?: check_deepest(profile);
}

static struct fs_error *check_last_minute(const Fs__LastMinute *minute)
{
	bool valid = minute->death_id && minute->span_ns >= 0 && minute->span_ns <= FS_MINUTE &&
		     minute->stacks.len == minute->n_counts * sizeof(struct fs_hash);
	return valid ? NULL : malformed("a last minute needs its death, its span, and a hash for each count");
}

static struct fs_error *check_batch(const Fs__Batch *batch)
{
	FS_TRY(fs_host_validate(batch->host));
	FS_TRY(fs_sizes_check_batch(batch));
	if (batch->run.len != RUN_SIZE || !batch->sequence || batch->sequence >= INT64_MAX ||
	    !fs_clocks_are_valid(batch->sealed))
		return malformed("a batch needs a run of 16 bytes, a sequence number from 1, and its clocks");
	const Fs__Dropped *dropped = batch->dropped;
	if (dropped && (dropped->batches | dropped->samples | dropped->crashes) >= COUNT_MAX)
		return malformed("a batch's count of losses is out of range");
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(check_profile(batch->profiles[i], batch->n_stacks));
	for (size_t i = 0; i < batch->n_last_minutes; i++)
		FS_TRY(check_last_minute(batch->last_minutes[i]));
	return NULL;
}

/* The hash of a definition is computed here, so that no sender can file one stack under another's. */
static struct fs_error *prepare_stacks(struct fs_arena *arena, const Fs__Batch *batch,
				       struct fs_delivered_stack *stacks)
{
	struct fs_frame *frames = NULL;
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_TRY(fs_frames_decode(arena, batch->frames, batch->n_frames, &frames));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		const Fs__StackEntry *entry = batch->stacks[i];
		if (!entry->definition && entry->hash.len == sizeof stacks[i].hash) {
			memcpy(&stacks[i].hash, entry->hash.data, entry->hash.len);
			continue;
		}
		struct fs_stack *definition;
		FS_NEED(FS_ARENA_NEW(arena, definition, 1));
		FS_TRY(fs_stack_decode(arena, entry->definition, frames, batch->n_frames, definition));
		if (!definition->frame_count)
			return malformed("a sampled stack has no frames");
		for (size_t j = 0; j < definition->fold_count; j++)
			definition->folds[j].repeat = 0;
		FS_TRY(fs_stack_hash(definition, &scratch, &stacks[i].hash));
		stacks[i].definition = definition;
	}
	return NULL;
}

struct fs_error *fs_delivery_prepare(struct fs_arena *arena, const struct fs_skip_rules *rules,
				     struct fs_namer *namer, const Fs__PushRequest *request,
				     const Fs__Clocks *sender, int64_t now, struct fs_delivery *ret)
{
	const Fs__Batch *batch = request->batch;
	*ret = (struct fs_delivery){
		.now = now, .clock_skew = sender->wall_ns - now, .status = request->status, .batch = batch
	};
	if (request->status)
		FS_TRY(check_status(request->status) ?: fs_sizes_cut_status(arena, ret));
	if (!batch)
		return NULL;
	FS_TRY(check_batch(batch));
	int64_t time = fs_clocks_translate(batch->sealed, sender, now);
	ret->time = FS_MAX(time, 1); /* 0 stands for "never" */
	FS_NEED(FS_ARENA_NEW(arena, ret->stacks, batch->n_stacks) &&
		FS_ARENA_NEW(arena, ret->crashes, batch->n_crashes));
	FS_TRY(prepare_stacks(arena, batch, ret->stacks));
	for (size_t i = 0; i < batch->n_crashes; i++)
		FS_TRY(fs_crash_prepare(arena, rules, namer, batch->crashes[i], ret, &ret->crashes[i]));
	FS_TRY(fs_footprints_prepare(arena, ret));
	return fs_throws_prepare(arena, batch, &ret->throws, &ret->throws_cut);
}
