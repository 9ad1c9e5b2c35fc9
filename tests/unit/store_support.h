/* A store, and batches made up as agents make them. */
#pragma once

#include "agent/uplink/profiles.h"
#include "aggregator/ingest/delivery.h"
#include "aggregator/ingest/throws.h"
#include "aggregator/store/store.h"
#include "tests/unit/databases.h"

#define EPOCH (20000 * FS_DAY)
#define PERIOD (10 * FS_MILLISECOND)

static const struct fs_store_ops *ops;
static struct fs_store *store;
static struct fs_alerting alerting;
static struct fs_skip_rules skip_rules;

static inline void use_defaults(void)
{
	static const struct fs_route routes[] = { { .channel = "first" }, { .channel = "second" } };
	struct fs_alert_rules rules = { .spike_count = 20,
					.spike_factor = 5,
					.spike_window = 10 * FS_MINUTE,
					.stack_percent = 80,
					.cool_down = 6 * FS_HOUR,
					.burst = 5,
					.digest_delay = FS_MINUTE };
	alerting = (struct fs_alerting){ routes, FS_COUNT(routes), rules };
	skip_rules = (struct fs_skip_rules){ 0 };
}

static inline void reopen(void)
{
	fs_store_close(fs_take(store));
	struct fs_store_settings settings = store_settings();
	assert_ok(ops->open(&settings, &store));
}

static inline Fs__Workload *make_workload(void)
{
	Fs__Workload *workload;
	require(FS_MESSAGE_NEW(&arena, workload, workload));
	workload->service = "shop";
	return workload;
}

/* `count` samples of one stack. The host's name is also its run. */
static inline Fs__Batch *make_batch(const char *host, uint64_t sequence, const char *frames, unsigned count)
{
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	struct fs_profile *profile = NULL;
	struct fs_stack stack = make_stack(frames);
	assert_ok(fs_profiles_get(&profiles, &(struct fs_hash){ 0 }, &profile));
	require(profile);
	profile->message->workload = make_workload();
	profile->message->period_ns = PERIOD;
	profile->message->lost = 1;
	while (count--)
		assert_ok(fs_profiles_add(&profiles, profile, "", &stack, 1));
	Fs__Batch built = FS__BATCH__INIT, *batch = NULL;
	assert_ok(fs_profiles_export(&profiles, &built));
	assert_ok(fs_message_dup(&arena, &built.base, &batch));
	require(batch && FS_MESSAGE_NEW(&arena, batch->host, host) &&
		FS_MESSAGE_NEW(&arena, batch->sealed, clocks));
	batch->host->name = host;
	batch->run = fs_bytes(fs_arena_printf(&arena, "%16s", host), 16);
	batch->sequence = sequence;
	return batch;
}

static inline Fs__Batch *make_crash(const char *host, uint64_t sequence, const char *frames)
{
	Fs__Batch *batch = make_batch(host, sequence, frames, 1);
	Fs__Crash *crash;
	Fs__Thread *thread;
	require(FS_MESSAGE_NEW(&arena, crash, crash) && FS_MESSAGE_NEW(&arena, thread, thread) &&
		FS_ARENA_NEW(&arena, crash->threads, 1) && FS_ARENA_NEW(&arena, batch->crashes, 1));
	thread->crashed = true;
	thread->stack = batch->stacks[0]->definition;
	require(FS_ARENA_NEW(&arena, thread->places, thread->stack->n_frames));
	for (; thread->n_places < thread->stack->n_frames; thread->n_places++)
		require(FS_MESSAGE_NEW(&arena, thread->places[thread->n_places], place));
	crash->kind = "segfault";
	crash->workload = batch->profiles[0]->workload;
	crash->frames = batch->frames;
	crash->n_frames = batch->n_frames;
	crash->threads[0] = thread;
	batch->crashes[0] = crash;
	crash->n_threads = batch->n_crashes = 1;
	return batch;
}

static struct fs_room_limits room_limits = { .thread_names = 256 };

static inline struct fs_error *prepare(Fs__Batch *batch, int64_t time, struct fs_delivery *ret)
{
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	request.batch = batch;
	return fs_delivery_prepare(&arena, &skip_rules, &(struct fs_namer){ 0 }, &request, batch->sealed,
				   time, ret);
}

/* Tells what came of it: the type of its first alert, if it raised any. */
static inline const char *deliver(struct fs_delivery *delivery)
{
	FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
	delivery->alerting = &alerting;
	delivery->limits = room_limits;
	if (alerting.rules.new_exceptions)
		assert_ok(fs_throws_identify(&arena, &skip_rules, &(struct fs_namer){ 0 }, delivery));
	assert_ok(ops->put(store, delivery, &receipt));
	if (receipt.news.count)
		return receipt.news.items[0].type;
	return receipt.duplicate ? "duplicate" : receipt.missing.count ? "missing" : "stored";
}

static inline const char *put(Fs__Batch *batch, int64_t time)
{
	struct fs_delivery delivery;
	assert_ok(prepare(batch, time, &delivery));
	return deliver(&delivery);
}

/* A pass of retention, if one is due, when the wall clock reads `wall` and `boot` has really passed. */
static inline struct fs_expiry expire_at(const struct fs_retention *retention, int64_t wall, int64_t boot)
{
	Fs__Clocks now = FS__CLOCKS__INIT;
	now.wall_ns = wall;
	now.boot_ns = boot;
	now.boot_id = "one";
	struct fs_expiry expiry = { .more = true }, stuck = { 0 };
	while (expiry.more) {
		assert_ok(ops->expire(store, retention, &now, &expiry));
		stuck = expiry.is_stuck ? expiry : stuck;
	}
	return stuck.is_stuck ? stuck : expiry;
}

static inline struct fs_expiry expire(const struct fs_retention *retention, int64_t now)
{
	return expire_at(retention, now, now);
}

static inline struct fs_filter between(int64_t since, int64_t until)
{
	static const Fs__Filter everything = FS__FILTER__INIT;
	return (struct fs_filter){ &everything, since, until, EPOCH, 0 };
}

static inline uint64_t samples_in(int64_t since, int64_t until, struct fs_thinning *ret)
{
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	struct fs_filter filter = between(since, until);
	assert_ok(ops->merge_profiles(store, &filter, &arena, &profile));
	uint64_t samples = 0;
	FS_ARRAY_EACH(stack, &profile.stacks)
		samples += stack->samples;
	*ret = profile.thinning;
	return samples;
}

/* One death of "shop" on the host "a", as a batch of its own. */
static inline Fs__Batch *make_death(const char *frames, const char *release)
{
	static uint64_t sequence;
	Fs__Batch *batch = make_crash("a", ++sequence, frames);
	batch->crashes[0]->workload->release = release;
	return batch;
}

/* On a cluster it has no sample, which would cost more than the death. */
static inline const char *die(const char *frames, const char *release, int64_t time)
{
	Fs__Batch *batch = make_death(frames, release);
	batch->n_profiles = SIZED(1, 0);
	return put(batch, time);
}

/* Makes the crash a storm's, with `count` more deaths whose IDs follow its own unless that is 0. */
static inline Fs__Batch *abridge(Fs__Batch *batch, uint64_t id, size_t count)
{
	Fs__Crash *crash = batch->crashes[0];
	crash->abridged = true;
	crash->death_id = id;
	require(FS_ARENA_NEW(&arena, crash->more_deaths, count));
	for (size_t i = 0; i < count; i++) {
		require(FS_MESSAGE_NEW(&arena, crash->more_deaths[i], death));
		crash->more_deaths[i]->id = id ? id + 1 + i : 0;
	}
	crash->n_more_deaths = count;
	return batch;
}

/* A profile whose one stack had that many of 1,000 bytes in use. */
static inline Fs__Batch *make_deep(const char *frames, const char *release, uint64_t used)
{
	Fs__Batch *batch = make_death(frames, release);
	Fs__Profile *profile = batch->profiles[0];
	require(FS_ARENA_NEW(&arena, profile->deepest, 1) &&
		FS_MESSAGE_NEW(&arena, profile->deepest[0], stack_use));
	profile->n_deepest = 1;
	profile->deepest[0]->used_bytes = used;
	profile->deepest[0]->size_bytes = 1000;
	batch->n_crashes = 0;
	return batch;
}

/* `sites` entries, of which the Nth has N times `count` throws of a type of its own. */
static inline Fs__Batch *make_throws(const char *host, const char *frames, size_t sites, uint64_t count)
{
	Fs__Batch *batch = make_death(frames, "1");
	Fs__Throws *throws;
	require(FS_MESSAGE_NEW(&arena, throws, throws) && FS_ARENA_NEW(&arena, batch->throws, 1) &&
		FS_ARENA_NEW(&arena, throws->thrown, sites));
	for (size_t i = 0; i < sites; i++) {
		Fs__Thrown *thrown;
		require(FS_MESSAGE_NEW(&arena, thrown, thrown) &&
			FS_MESSAGE_NEW(&arena, thrown->exception, exception));
		thrown->exception->type = fs_arena_printf(&arena, "Error%zu", i);
		thrown->exception->message = count ? "no stock" : "";
		thrown->stack = batch->stacks[0]->definition;
		thrown->count = (i + 1) * count;
		throws->thrown[throws->n_thrown++] = thrown;
	}
	throws->workload = batch->profiles[0]->workload;
	throws->frames = batch->frames;
	throws->n_frames = batch->n_frames;
	batch->host->name = host;
	batch->throws[batch->n_throws++] = throws;
	batch->n_crashes = batch->n_profiles = 0;
	return batch;
}

/* NULL if no signature has that title. */
static inline const Fs__Signature *find(const char *title, int64_t now)
{
	FS_AUTO(array) fs_signatures found = { 0 };
	struct fs_filter all = fs_filter_everything(now, 0);
	assert_ok(ops->list_signatures(store, &all, "", &arena, &found));
	FS_ARRAY_EACH(signature, &found)
		if (fs_equal((*signature)->title, title))
			return *signature;
	return NULL;
}

static inline const Fs__Signature *need(const char *title, int64_t now)
{
	const Fs__Signature *signature = find(title, now);
	require(signature);
	return signature;
}

/* Returns how many incidents it closes. */
static inline size_t act(const char *title, const char *action, int64_t now, int64_t until)
{
	Fs__Event event = FS__EVENT__INIT;
	size_t closed = 0;
	event.action = action;
	event.time_ns = now;
	event.until_ns = until;
	assert_ok(ops->change_signature(store, need(title, now)->id, &event, &closed));
	return closed;
}

/* Delivers the channel's next alert; NULL if none is due. */
static inline const Fs__Alert *take_alert(const char *channel, int64_t now)
{
	struct fs_pending_alert pending = { 0 };
	int64_t due = 0;
	assert_ok(ops->next_alert(store, channel, now, &arena, &pending, &due));
	if (due <= now)
		assert_ok(ops->record_attempt(store, pending.id,
					      &(struct fs_alert_attempt){ FS_ALERT_DELIVERED, now, "", 0 }));
	return pending.alert;
}

static inline size_t take_all(const char *channel, int64_t now)
{
	size_t count = 0;
	while (take_alert(channel, now))
		count++;
	return count;
}

/* With databases, only the contract and the cluster's own tests run. $FLEETSTACK_CASES may narrow that. */
__attribute__((constructor)) static void choose_cases(void)
{
	if (databases_file())
		cmocka_set_test_filter(getenv("FLEETSTACK_CASES") ?: "every_*");
}

/* Runs `name` with the default settings on each store of the table that is shared, or on each that is not. */
#define CONTRACT(name)                                                                                       \
	TEST(every_store_##name)                                                                             \
	{                                                                                                    \
		for (size_t i = 0; (ops = fs_store_table[i]); i++) {                                         \
			if (!ops->peers != !databases_file())                                                \
				continue;                                                                    \
			use_defaults();                                                                      \
			reopen();                                                                            \
			name();                                                                              \
			fs_store_close(fs_take(store));                                                      \
		}                                                                                            \
	}
