#include "tests/bench/load/load.h"

#include <glob.h>
#include <inttypes.h>

#include "proto/curve.h"
#include "tests/bench/load/service.h"

enum {
	SERVICES_MAX = 16,
	DEEPEST_MAX = 8,
	REMEMBERED = 1 << 16, /* hashes of the tail, for each service */
	FLUSHES_PER_FOOTPRINT = 6,
};

struct remembered {
	uint64_t rank;
	struct fs_hash hash;
};

struct fs_load {
	struct fs_arena arena;
	struct fs_buffer scratch;
	struct fs_load_service services[SERVICES_MAX];
	struct remembered *remembered[SERVICES_MAX];
	size_t count;
};

struct fs_error *fs_load_open(const char *dir, struct fs_load **ret)
{
	FS_AUTO(load) struct fs_load *load = calloc(1, sizeof *load);
	__attribute__((cleanup(globfree))) glob_t folders = { 0 };
	FS_NEED(load);
	const char *pattern = fs_arena_printf(&load->arena, "%s/*", dir);
	FS_NEED(pattern && glob(pattern, 0, NULL, &folders) != GLOB_NOSPACE);
	if (!folders.gl_pathc || folders.gl_pathc > SERVICES_MAX)
		return fs_error_remedy(fs_error_new(FS_GONE, "%s is no recording", dir),
				       "run tests/bench/load/record.py");
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		load->count++;
		FS_TRY(fs_load_service_read(folders.gl_pathv[i], &load->arena, &load->services[i]));
		FS_NEED(FS_ARENA_NEW(&load->arena, load->remembered[i], REMEMBERED));
	}
	*ret = fs_take(load);
	return NULL;
}

void fs_load_close(struct fs_load *load)
{
	if (!load)
		return;
	for (size_t i = 0; i < load->count; i++)
		fs_load_service_fini(&load->services[i]);
	fs_buffer_fini(&load->scratch);
	fs_arena_fini(&load->arena);
	free(load);
}

size_t fs_load_service_count(const struct fs_load *load)
{
	return load->count;
}

void fs_load_describe(const struct fs_load *load, struct fs_buffer *out)
{
	fs_buffer_puts(out, "| Recorded: distinct; seen once; exponent | Samples | Mean depth | Stacks | "
			    "Paths | Frames |\n"
			    "|---|---|---|---|---|---|\n");
	for (const struct fs_load_service *service = load->services; service < load->services + load->count;
	     service++) {
		const struct fs_load_tail *tails[] = { &service->stack_tail, &service->path_tail,
						       &service->frame_tail };
		uint64_t frames = 0;
		FS_ARRAY_EACH(stack, &service->stacks)
			frames += stack->samples * stack->stack.frame_count;
		fs_buffer_printf(out, "| %s | %zu | %.0f |", service->workload->service,
				 service->samples.count, (double)frames / (double)service->samples.count);
		for (size_t i = 0; i < FS_COUNT(tails); i++)
			fs_buffer_printf(out, " %" PRIu64 "; %" PRIu64 "; %.2f |", tails[i]->distinct,
					 tails[i]->once, tails[i]->exponent);
		fs_buffer_puts(out, "\n");
	}
}

static struct fs_error *hash_of(struct fs_load *load, size_t number, uint64_t rank, struct fs_arena *arena,
				struct fs_hash *ret)
{
	const struct fs_load_service *service = &load->services[number];
	struct remembered *slot = &load->remembered[number][rank % REMEMBERED];
	if (rank >= service->stacks.count && slot->rank != rank) {
		struct fs_stack stack;
		FS_TRY(fs_load_build(service, rank, arena, &stack));
		FS_TRY(fs_stack_hash(&stack, &load->scratch, &slot->hash));
		slot->rank = rank;
	}
	*ret = rank < service->stacks.count ? service->stacks.items[rank].hash : slot->hash;
	return NULL;
}

/* An open table from keys to their numbers, from 1, in order of appearance. */
struct numbering {
	struct slot {
		uint64_t key;
		uint32_t number;
	} * slots;
	size_t mask, count;
};

static uint32_t number_of(struct numbering *numbering, uint64_t key, bool *ret_added)
{
	size_t at = fs_load_mix(key) & numbering->mask;
	while (numbering->slots[at].number && numbering->slots[at].key != key)
		at = (at + 1) & numbering->mask;
	*ret_added = !numbering->slots[at].number;
	if (*ret_added)
		numbering->slots[at] = (struct slot){ key, (uint32_t)++numbering->count };
	return numbering->slots[at].number - 1;
}

struct drawing {
	const struct fs_load_service *service;
	uint64_t seed;
	struct numbering stacks, rows;
	Fs__Profile *profile;
	uint64_t *ranks;
};

static void add_samples(struct drawing *drawing, uint64_t rank, uint32_t thread, uint64_t count)
{
	Fs__Profile *profile = drawing->profile;
	bool added = false;
	uint32_t row = number_of(&drawing->rows, rank * FS_PROFILE_THREADS_MAX + thread, &added);
	profile->counts[row] += count;
	if (!added)
		return;
	profile->threads[row] = thread;
	profile->stacks[row] = number_of(&drawing->stacks, rank, &added);
	drawing->ranks[profile->stacks[row]] = rank;
}

static void replay(struct drawing *drawing, size_t position, uint64_t times)
{
	const struct fs_load_service *service = drawing->service;
	struct fs_load_sample sample = service->samples.items[position];
	if (service->stacks.items[sample.stack].samples > 1) {
		add_samples(drawing, sample.stack, sample.thread, times);
		return;
	}
	while (times--) {
		uint64_t rank = fs_load_tail_draw(service, fs_load_mix(drawing->seed++));
		add_samples(drawing, rank, fs_load_base(service, rank)->thread, 1);
	}
}

/* A long interval takes the whole recording as often as that fits, and only the rest at random. */
static struct fs_error *draw_samples(const struct fs_load_service *service, uint64_t seed, size_t samples,
				     struct fs_arena *arena, Fs__Profile *profile, struct fs_load_batch *out)
{
	size_t recorded = service->samples.count, rounds = samples / recorded, rest = samples % recorded;
	size_t most = rest + (rounds ? recorded + rounds * service->rare.count : 0), mask = 1;
	while (mask < most + most / 4)
		mask = 2 * mask + 1;
	struct drawing drawing = { service, seed, { .mask = mask }, { .mask = mask }, profile, NULL };
	FS_NEED(FS_ARENA_NEW(arena, drawing.stacks.slots, mask + 1) &&
		FS_ARENA_NEW(arena, drawing.rows.slots, mask + 1) &&
		FS_ARENA_NEW(arena, drawing.ranks, most) && FS_ARENA_NEW(arena, profile->stacks, most) &&
		FS_ARENA_NEW(arena, profile->counts, most) && FS_ARENA_NEW(arena, profile->threads, most));
	for (size_t i = 0; rounds && i < recorded; i++)
		replay(&drawing, i, rounds);
	while (rest--)
		replay(&drawing, (fs_load_mix(drawing.seed++) >> 32) * recorded >> 32, 1);
	profile->n_stacks = profile->n_counts = profile->n_threads = drawing.rows.count;
	out->message.n_stacks = drawing.stacks.count;
	out->ranks = drawing.ranks;
	return NULL;
}

static struct fs_error *add_repeats(const struct fs_load_service *service, const uint64_t *ranks,
				    struct fs_arena *arena, Fs__Profile *profile)
{
	size_t count = profile->n_stacks;
	for (size_t i = 0; i < profile->n_stacks; i++)
		count += fs_load_base(service, ranks[profile->stacks[i]])->stack.fold_count;
	FS_NEED(FS_ARENA_NEW(arena, profile->repeats, count));
	for (size_t i = 0; i < profile->n_stacks; i++) {
		const struct fs_stack *stack = &fs_load_base(service, ranks[profile->stacks[i]])->stack;
		profile->repeats[profile->n_repeats++] = stack->fold_count;
		for (size_t fold = 0; fold < stack->fold_count; fold++)
			profile->repeats[profile->n_repeats++] = stack->folds[fold].repeat;
	}
	return NULL;
}

static struct fs_error *add_deepest(const struct fs_load_service *service, const struct fs_load_batch *batch,
				    struct fs_arena *arena, Fs__Profile *profile)
{
	Fs__StackUse *ranked;
	FS_NEED(FS_ARENA_NEW(arena, ranked, DEEPEST_MAX + 1) &&
		FS_ARENA_NEW(arena, profile->deepest, DEEPEST_MAX));
	for (uint32_t i = 0; i < batch->message.n_stacks; i++) {
		const struct fs_load_stack *base = fs_load_base(service, batch->ranks[i]);
		size_t at = profile->n_deepest;
		for (; at && (double)base->used * (double)ranked[at - 1].size_bytes >
				     (double)ranked[at - 1].used_bytes * (double)base->size;
		     at--)
			ranked[at] = ranked[at - 1];
		ranked[at] = (Fs__StackUse){ PROTOBUF_C_MESSAGE_INIT(&fs__stack_use__descriptor), i,
					     base->used, base->size };
		profile->n_deepest += base->size && profile->n_deepest < DEEPEST_MAX;
	}
	for (size_t i = 0; i < profile->n_deepest; i++)
		profile->deepest[i] = &ranked[i];
	return NULL;
}

/* One process, which keeps the size that was recorded. */
static struct fs_error *add_footprint(const struct fs_load_service *service, struct fs_arena *arena,
				      Fs__Batch *batch)
{
	Fs__Footprint *footprint = fs_arena_copy(arena, service->footprint, sizeof *footprint);
	FS_NEED(footprint && FS_ARENA_NEW(arena, batch->footprints, 1));
	int64_t size = (int64_t)fs_parts_size(footprint->parts);
	struct fs_point point = { batch->sealed->boot_ns, size, size };
	footprint->started_ns = footprint->began_ns = 0;
	footprint->end = FS__FOOTPRINT__END__NOT_SEEN;
	footprint->renewal_ns = (FLUSHES_PER_FOOTPRINT + 1) * FS_LOAD_FLUSH;
	batch->footprints[batch->n_footprints++] = footprint;
	return fs_curve_encode(arena, &(fs_curve){ &point, 1, 1 }, &footprint->curve);
}

static struct fs_error *identify(const struct fs_load_service *service, struct fs_arena *arena,
				 struct fs_load_batch *out)
{
	Fs__Host *host;
	uint64_t run[2] = { fs_load_mix(out->host), out->host };
	FS_NEED(FS_MESSAGE_NEW(arena, host, host) &&
		(host->name = fs_arena_printf(arena, "host-%05u", out->host)) &&
		(host->machine_id = fs_arena_printf(arena, "%016" PRIx64 "%016" PRIx64, run[0], run[1])) &&
		(out->message.run.data = fs_arena_copy(arena, run, sizeof run)));
	out->message.run.len = sizeof run;
	out->message.host = out->status.host = host;
	Fs__AgentStatus *status = &out->status;
	status->instance = host->machine_id;
	status->version = FS_VERSION;
	status->flush_ms = FS_LOAD_FLUSH / FS_MILLISECOND;
	status->hz = FS_LOAD_HZ;
	status->processes = status->n_services = 1;
	status->services = &service->workload->service;
	status->sampler = "perf";
	status->crash_capture = "trace";
	status->standing = true;
	return NULL;
}

struct fs_error *fs_load_make(struct fs_load *load, uint32_t host, uint64_t sequence, int64_t interval,
			      Fs__Clocks *sealed, struct fs_arena *arena, struct fs_load_batch *ret)
{
	struct fs_load_service *service = &load->services[host % load->count];
	*ret = (struct fs_load_batch){ FS__BATCH__INIT, FS__AGENT_STATUS__INIT, .host = host };
	Fs__Batch *batch = &ret->message;
	Fs__Profile *profile;
	batch->sequence = sequence;
	batch->sealed = sealed;
	FS_TRY(identify(service, arena, ret));
	FS_NEED(FS_MESSAGE_NEW(arena, profile, profile) && FS_ARENA_NEW(arena, batch->profiles, 1));
	batch->profiles[batch->n_profiles++] = profile;
	profile->workload = service->workload;
	profile->period_ns = FS_SECOND / FS_LOAD_HZ;
	profile->sampler = "perf";
	profile->thread_names = service->threads;
	profile->n_thread_names = service->thread_count;
	FS_TRY(draw_samples(service, fs_load_mix(fs_load_mix(host) + sequence),
			    (size_t)(interval * FS_LOAD_SAMPLES / FS_LOAD_FLUSH), arena, profile, ret));
	FS_TRY(add_repeats(service, ret->ranks, arena, profile) ?: add_deepest(service, ret, arena, profile));

	Fs__StackEntry *entries;
	FS_NEED(FS_ARENA_NEW(arena, batch->stacks, batch->n_stacks) &&
		FS_ARENA_NEW(arena, entries, batch->n_stacks) &&
		FS_ARENA_NEW(arena, ret->hashes, batch->n_stacks));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		FS_TRY(hash_of(load, host % load->count, ret->ranks[i], arena, &ret->hashes[i]));
		entries[i] = (Fs__StackEntry)FS__STACK_ENTRY__INIT;
		entries[i].hash = fs_bytes(&ret->hashes[i], sizeof *ret->hashes);
		batch->stacks[i] = &entries[i];
	}
	return service->footprint && (sequence + host) % FLUSHES_PER_FOOTPRINT == 0
		       ? add_footprint(service, arena, batch)
		       : NULL;
}

struct fs_error *fs_load_define(struct fs_load *load, struct fs_load_batch *batch, const bool *wanted,
				bool keeps_hashes, struct fs_arena *arena)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = arena };
	for (size_t i = 0; i < batch->message.n_stacks; i++) {
		Fs__StackEntry *entry = batch->message.stacks[i];
		struct fs_stack stack;
		entry->hash = fs_bytes(&batch->hashes[i], sizeof *batch->hashes);
		entry->definition = NULL;
		if (wanted && !wanted[i])
			continue;
		FS_TRY(fs_load_build(&load->services[batch->host % load->count], batch->ranks[i], arena,
				     &stack));
		FS_TRY(fs_stack_encode(&table, &stack, &entry->definition));
		for (size_t fold = 0; fold < stack.fold_count; fold++)
			entry->definition->folds[fold]->repeat = 0;
		entry->hash.len = keeps_hashes ? entry->hash.len : 0;
	}
	return fs_frame_table_export(&table, &batch->message.frames, &batch->message.n_frames);
}
