#include "aggregator/ingest/delivery.h"

#include "aggregator/signature/crash.h"
#include "proto/clocks.h"
#include "proto/labels.h"
#include "proto/stacks.h"

/* Far above real use, and far enough below 64 bits for sums. */
#define COUNT_MAX (UINT64_C(1) << 40)
#define CPU_TIME_MAX (365 * FS_DAY)

enum {
	RUN_SIZE = 16
};

static struct fs_error *malformed(const char *what)
{
	return fs_error_new(FS_MALFORMED, "%s", what);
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
	return NULL;
}

static struct fs_error *check_batch(const Fs__Batch *batch)
{
	FS_TRY(fs_host_validate(batch->host));
	if (batch->run.len != RUN_SIZE || !batch->sequence || batch->sequence >= INT64_MAX ||
	    !fs_clocks_are_valid(batch->sealed))
		return malformed("a batch needs a run of 16 bytes, a sequence number from 1, and its clocks");
	const Fs__Dropped *dropped = batch->dropped;
	if (dropped && (dropped->batches | dropped->samples | dropped->crashes) >= COUNT_MAX)
		return malformed("a batch's count of losses is out of range");
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(check_profile(batch->profiles[i], batch->n_stacks));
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

static struct fs_error *prepare_crash(struct fs_arena *arena, const Fs__Crash *crash,
				      const struct fs_delivery *delivery, struct fs_delivered_crash *ret)
{
	struct fs_fingerprint fingerprint;
	FS_TRY(fs_crash_fingerprint(arena, NULL, crash, &fingerprint));
	int64_t before_sealing = FS_MAX(delivery->batch->sealed->boot_ns - crash->boot_ns, 0);
	*ret = (struct fs_delivered_crash){ crash, FS_MAX(delivery->time - before_sealing, 1),
					    fingerprint.hash, FS_RULES_VERSION, fingerprint.title };
	return NULL;
}

struct fs_error *fs_delivery_prepare(struct fs_arena *arena, const Fs__PushRequest *request,
				     const Fs__Clocks *sender, int64_t now, struct fs_delivery *ret)
{
	const Fs__Batch *batch = request->batch;
	*ret = (struct fs_delivery){
		.now = now, .clock_skew = sender->wall_ns - now, .status = request->status, .batch = batch
	};
	if (request->status)
		FS_TRY(fs_host_validate(request->status->host));
	if (!batch)
		return NULL;
	FS_TRY(check_batch(batch));
	int64_t time = fs_clocks_translate(batch->sealed, sender, now);
	ret->time = FS_MAX(time, 1); /* 0 stands for "never" */
	FS_NEED(FS_ARENA_NEW(arena, ret->stacks, batch->n_stacks) &&
		FS_ARENA_NEW(arena, ret->crashes, batch->n_crashes));
	FS_TRY(prepare_stacks(arena, batch, ret->stacks));
	for (size_t i = 0; i < batch->n_crashes; i++)
		FS_TRY(prepare_crash(arena, batch->crashes[i], ret, &ret->crashes[i]));
	return NULL;
}
