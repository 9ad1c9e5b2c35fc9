/*
 * Fills a store through its interface, with generated times, and maintains it as an aggregator would.
 *
 * store-filler RECORDING                                             describes the recording
 * store-filler RECORDING DATA-DIR profiles FIRST STRIDE HOSTS FROM TO STEP
 * store-filler RECORDING DATA-DIR deaths FIRST STRIDE HOSTS FROM TO STEP
 *
 * Hosts FIRST, FIRST + STRIDE, ... each deliver a batch every STEP seconds, between two times in seconds
 * since the epoch.
 */
#include <inttypes.h>
#include <math.h>

#include "aggregator/ingest/delivery.h"
#include "aggregator/store/store.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "tests/bench/load/load.h"

enum {
	BUGS = 40,	     /* of each service */
	DEATHS_AT_ONCE = 20, /* as a storm's report has them */
};

/* Nothing here need survive a power cut, and a million commits would wait an hour for the disk. */
int fsync(int fd FS_UNUSED)
{
	return 0;
}

int fdatasync(int fildes FS_UNUSED)
{
	return 0;
}

struct filler {
	struct fs_load *load;
	struct fs_store *store;
	bool dies;
	uint32_t first, stride, hosts;
	int64_t from, to, step;
	uint64_t samples, deaths;
};

static struct fs_error *put(struct filler *filler, struct fs_load_batch *batch, bool with_status,
			    struct fs_arena *arena, struct fs_receipt *receipt)
{
	static const struct fs_alerting nobody;
	static const struct fs_skip_rules rules;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	struct fs_delivery delivery;
	request.batch = &batch->message;
	request.status = with_status ? &batch->status : NULL;
	FS_TRY(fs_delivery_prepare(arena, &rules, &(struct fs_namer){ 0 }, &request, batch->message.sealed,
				   batch->message.sealed->wall_ns, &delivery));
	delivery.alerting = &nobody;
	FS_TRY(filler->store->ops->put(filler->store, &delivery, receipt));
	bool *wanted;
	FS_NEED(FS_ARENA_NEW(arena, wanted, batch->message.n_stacks));
	FS_ARRAY_EACH(hash, &receipt->missing)
		wanted[(const struct fs_delivered_stack *)*hash - delivery.stacks] = true;
	return receipt->missing.count ? fs_load_define(filler->load, batch, wanted, false, arena) : NULL;
}

/* The batch's one stack becomes that of a storm. A few bugs cause most deaths, each on any host of its
 * service. */
static struct fs_error *make_deaths(struct filler *filler, struct fs_load_batch *made, struct fs_arena *arena)
{
	Fs__Batch *batch = &made->message;
	Fs__Crash *crash;
	Fs__Thread *thread;
	Fs__Frame *frame;
	FS_NEED(FS_MESSAGE_NEW(arena, crash, crash) && FS_MESSAGE_NEW(arena, thread, thread) &&
		FS_MESSAGE_NEW(arena, thread->stack, stack) && FS_MESSAGE_NEW(arena, frame, frame) &&
		FS_ARENA_NEW(arena, thread->stack->frames, 1) && FS_ARENA_NEW(arena, thread->places, 1) &&
		FS_MESSAGE_NEW(arena, thread->places[0], place) && FS_ARENA_NEW(arena, crash->threads, 1) &&
		FS_ARENA_NEW(arena, crash->frames, 1) && FS_ARENA_NEW(arena, batch->crashes, 1) &&
		FS_ARENA_NEW(arena, crash->more_deaths, DEATHS_AT_ONCE));
	crash->workload = batch->profiles[0]->workload;
	crash->program = frame->module = crash->workload->service;
	frame->runtime = "native";
	FS_NEED(frame->function = fs_arena_printf(arena, "%s_bug_%d", crash->program,
						  (int)exp(drand48() * log(BUGS + 1))));
	crash->kind = "segfault";
	crash->signal = "SIGSEGV";
	crash->boot_ns = batch->sealed->boot_ns;
	crash->abridged = thread->crashed = true;
	crash->frames[0] = frame;
	crash->threads[0] = thread;
	batch->crashes[0] = crash;
	crash->n_frames = crash->n_threads = thread->n_places = thread->stack->n_frames = batch->n_crashes =
		1;
	crash->death_id = ++filler->deaths;
	while (crash->n_more_deaths < DEATHS_AT_ONCE - 1) {
		Fs__Death *death;
		FS_NEED(FS_MESSAGE_NEW(arena, death, death));
		crash->more_deaths[crash->n_more_deaths++] = death;
		death->id = ++filler->deaths;
		death->boot_ns = crash->boot_ns - (int64_t)(drand48() * (double)filler->step);
	}
	batch->n_profiles = batch->n_footprints = 0;
	return NULL;
}

static struct fs_error *deliver(struct filler *filler, uint32_t host, int64_t time)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(receipt) struct fs_receipt first = { 0 };
	FS_AUTO(receipt) struct fs_receipt second = { 0 };
	Fs__Clocks sealed = FS__CLOCKS__INIT;
	struct fs_load_batch batch;
	sealed.wall_ns = sealed.boot_ns = time;
	sealed.boot_id = "generated";
	FS_TRY(fs_load_make(filler->load, host, (uint64_t)(time / filler->step),
			    filler->dies ? 0 : filler->step, &sealed, &arena, &batch));
	if (filler->dies)
		FS_TRY(make_deaths(filler, &batch, &arena));
	else
		filler->samples += (uint64_t)(filler->step * FS_LOAD_SAMPLES / FS_LOAD_FLUSH);
	/* Only a host's last status is kept. */
	bool is_last = time + filler->step >= filler->to;
	FS_TRY(put(filler, &batch, is_last, &arena, &first));
	return first.missing.count ? put(filler, &batch, is_last, &arena, &second) : NULL;
}

static struct fs_error *maintain(struct fs_store *store, int64_t now)
{
	for (bool more = true; more;)
		FS_TRY(store->ops->maintain(store, now, &more));
	return NULL;
}

static struct fs_error *fill(struct filler *filler)
{
	for (int64_t start = filler->from; start < filler->to; start += filler->step) {
		for (uint32_t i = 0; i < filler->hosts; i++)
			FS_TRY(deliver(filler, filler->first + i * filler->stride,
				       start + filler->step / filler->hosts * i));
		FS_TRY(maintain(filler->store, start + filler->step));
	}
	FS_TRY(maintain(filler->store, filler->to + FS_MINUTE)); /* when the last roll-ups are due */
	printf("{\"samples\": %" PRIu64 ", \"deaths\": %" PRIu64 "}\n", filler->samples, filler->deaths);
	return NULL;
}

static struct fs_error *run(int argc, char **argv)
{
	FS_AUTO(load) struct fs_load *load = NULL;
	FS_AUTO(store) struct fs_store *store = NULL;
	FS_AUTO(buffer) struct fs_buffer table = { 0 };
	int64_t numbers[6] = { 0 };
	bool valid = argc == 2 || argc == 4 + FS_COUNT(numbers);
	for (int i = 4; valid && i < argc; i++)
		valid = (numbers[i - 4] = strtoll(argv[i], NULL, 10)) >= (i > 4);
	if (!valid)
		return fs_error_new(
			FS_USAGE,
			"give RECORDING [DATA-DIR profiles|deaths FIRST STRIDE HOSTS FROM TO STEP]");
	FS_TRY(fs_load_open(argv[1], &load));
	if (argc == 2) {
		fs_load_describe(load, &table);
		fputs(fs_buffer_text(&table), stdout);
		return NULL;
	}
	FS_TRY(fs_store_table[0]->open(&(struct fs_store_settings){ .data_dir = argv[2] }, &store));
	return fill(&(struct filler){ load, store, fs_equal(argv[3], "deaths"), (uint32_t)numbers[0],
				      (uint32_t)numbers[1], (uint32_t)numbers[2], numbers[3] * FS_SECOND,
				      numbers[4] * FS_SECOND, numbers[5] * FS_SECOND, 0, 0 });
}

int main(int argc, char **argv)
{
	return fs_exit_status("store-filler", run(argc, argv));
}
