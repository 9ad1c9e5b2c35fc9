/* Profiles with exact figures. */
#pragma once

#include "cli/commands/invocation.h"
#include "proto/stacks.h"
#include "tests/unit/query_support.h"

/* One batch, which stands for 10 s. */
struct load {
	const char *host, *service, *release;
	int64_t time;
	uint64_t period;
	const char *build; /* of the code without a name */
};

static inline Fs__Batch *make_load(struct load load, const char *frames, uint64_t count)
{
	static uint64_t sequence;
	Fs__Batch *batch = make_batch(load.host ?: "a", ++sequence, frames, 1);
	Fs__Profile *profile = batch->profiles[0];
	profile->workload->service = load.service ?: "shop";
	profile->workload->release = load.release ?: "";
	profile->period_ns = load.period ?: PERIOD;
	profile->counts[0] = count;
	profile->lost = 0;
	for (size_t i = 0; load.build && i < batch->n_frames; i++)
		if (!*batch->frames[i]->function)
			batch->frames[i]->build_id = fs_bytes(load.build, strlen(load.build));
	return batch;
}

static inline void burn(struct load load, const char *frames, uint64_t count)
{
	if (count)
		put(make_load(load, frames, count), load.time ?: NOW - FS_SECOND);
}

static inline Fs__Filter *last_hour(void)
{
	Fs__Filter *filter;
	require(FS_MESSAGE_NEW(&arena, filter, filter));
	filter->span_ns = FS_HOUR;
	return filter;
}

static inline struct fs_error *refusal(struct fs_error *(*method)(struct fs_rpc_context *, const void *,
								  void *),
				       const void *request, const ProtobufCMessageDescriptor *type)
{
	struct fs_queries queries = { .store = store, .rules = &skip_rules };
	struct fs_rpc_context context = { .state = &queries, .arena = &arena, .received = NOW };
	return method(&context, request, fs_message_new(&arena, type));
}

#define assert_near(value, wanted) assert_float_equal(value, wanted, 1e-3)
