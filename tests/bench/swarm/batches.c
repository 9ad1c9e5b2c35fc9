#include "agent/uplink/profiles.h"
#include "tests/bench/load/load.h"
#include "tests/bench/swarm/swarm.h"

enum {
	STACKS_IN_A_BATCH = 10,
	FUNCTIONS = 100,
	BATCHES_FOR_A_CRASH = 10,
	BUGS = 4,
	/* The agents stand for ones that have run for long, and remember having sent so many of the commonest
	 * stacks. */
	REMEMBERED_RANKS = 1 << 14,
};

static struct fs_load *load;
static struct fs_hash_index stored;

struct fs_error *open_recording(const char *dir)
{
	return fs_load_open(dir, &load);
}

struct fs_error *name_host(unsigned number, struct fs_arena *arena, Fs__Host *ret)
{
	*ret = (Fs__Host)FS__HOST__INIT;
	FS_NEED((ret->name = fs_arena_printf(arena, "host-%05u", number)) &&
		(ret->machine_id = fs_arena_printf(arena, "%032x", number)));
	return NULL;
}

static struct fs_error *replay(unsigned host, uint32_t sequence, Fs__Clocks *clocks, bool defines_all,
			       struct fs_arena *arena, Fs__Batch **ret, Fs__AgentStatus **ret_status)
{
	struct fs_load_batch *made;
	bool *wanted;
	FS_NEED(FS_ARENA_NEW(arena, made, 1));
	FS_TRY(fs_load_make(load, host, sequence, FS_LOAD_FLUSH, clocks, arena, made));
	FS_NEED(FS_ARENA_NEW(arena, wanted, made->message.n_stacks));
	for (size_t i = 0; i < made->message.n_stacks; i++)
		wanted[i] = defines_all || made->ranks[i] >= REMEMBERED_RANKS ||
			    !fs_hash_index_get(&stored, &made->hashes[i]);
	*ret = &made->message;
	*ret_status = &made->status;
	return fs_load_define(load, made, wanted, true, arena);
}

void note_stored(const Fs__Batch *batch)
{
	for (size_t i = 0; load && i < batch->n_stacks; i++)
		if (batch->stacks[i]->definition)
			fs_hash_index_put(&stored, (const struct fs_hash *)batch->stacks[i]->hash.data, 1);
}

static struct fs_error *make_stack(struct fs_arena *arena, unsigned function, struct fs_stack *ret)
{
	const char *names[] = { fs_arena_printf(arena, "handle_%u", function), "serve", "main" };
	*ret = (struct fs_stack){ 0 };
	FS_NEED(names[0] && FS_ARENA_NEW(arena, ret->frames, FS_COUNT(names)));
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		struct fs_frame frame = {
			.function = names[i], .module = "shop", .runtime = "native", .file = ""
		};
		FS_TRY(fs_frame_seal(&frame));
		FS_NEED(ret->frames[ret->frame_count++] = fs_frame_dup(arena, &frame));
	}
	return NULL;
}

/* In the batch's first stack. The death has no ID, so only the batch's identity keeps it from counting twice.
 */
static struct fs_error *make_crash(struct fs_arena *arena, Fs__Batch *batch)
{
	Fs__Crash *crash;
	Fs__Thread *thread;
	FS_NEED(FS_MESSAGE_NEW(arena, crash, crash) && FS_MESSAGE_NEW(arena, thread, thread) &&
		FS_ARENA_NEW(arena, crash->threads, 1) && FS_ARENA_NEW(arena, batch->crashes, 1));
	thread->crashed = true;
	thread->stack = batch->stacks[0]->definition;
	FS_NEED(FS_ARENA_NEW(arena, thread->places, thread->stack->n_frames));
	for (; thread->n_places < thread->stack->n_frames; thread->n_places++)
		FS_NEED(FS_MESSAGE_NEW(arena, thread->places[thread->n_places], place));
	crash->kind = "segfault";
	crash->boot_ns = batch->sealed->boot_ns;
	crash->workload = batch->profiles[0]->workload;
	crash->frames = batch->frames;
	crash->n_frames = batch->n_frames;
	crash->threads[crash->n_threads++] = thread;
	batch->crashes[batch->n_crashes++] = crash;
	return NULL;
}

static struct fs_error *make_up(unsigned host, struct pending pending, Fs__Clocks *clocks,
				struct fs_arena *arena, Fs__Batch **ret)
{
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	struct fs_profile *profile = NULL;
	unsigned turn = host + pending.sequence;
	uint64_t run[2] = { (uint64_t)getpid(), host };
	Fs__Batch batch = FS__BATCH__INIT;
	batch.run = fs_bytes(run, sizeof run);
	batch.sequence = pending.sequence;
	batch.sealed = clocks;
	FS_TRY(fs_profiles_get(&profiles, &(struct fs_hash){ 0 }, &profile));
	FS_NEED(FS_MESSAGE_NEW(&profiles.arena, profile->message->workload, workload));
	profile->message->workload->service = "shop";
	profile->message->period_ns = FS_SECOND / FS_LOAD_HZ;
	unsigned bug = pending.bug ? BUGS + FUNCTIONS + pending.bug : turn / BATCHES_FOR_A_CRASH % BUGS;
	for (unsigned i = 0; i < STACKS_IN_A_BATCH; i++) {
		struct fs_stack stack;
		FS_TRY(make_stack(&profiles.arena, i ? BUGS + (turn + i) % FUNCTIONS : bug, &stack));
		FS_TRY(fs_profiles_add(&profiles, profile, "", &stack, i + 1));
	}
	FS_TRY(fs_profiles_export(&profiles, &batch));
	if (pending.bug || (swarm.crashes && turn % BATCHES_FOR_A_CRASH == 0))
		FS_TRY(make_crash(&profiles.arena, &batch));
	return fs_message_dup(arena, &batch.base, ret);
}

struct fs_error *make_batch(struct agent *agent, struct pending pending, bool defines_all,
			    struct fs_push *push)
{
	Fs__Clocks *clocks;
	Fs__Batch *batch = NULL;
	FS_NEED(FS_MESSAGE_NEW(push->arena, clocks, clocks));
	/* With no boot ID the wall clock dates it, so a backlog may be older than this machine's boot. */
	clocks->wall_ns = fs_clock_wall() - fs_clock_boot() + pending.sealed;
	clocks->boot_ns = pending.sealed + FS_DAY;
	if (load && !pending.bug) {
		FS_TRY(replay(agent->number, pending.sequence, clocks, defines_all, push->arena, &batch,
			      &push->status));
	} else {
		FS_TRY(make_up(agent->number, pending, clocks, push->arena, &batch));
		FS_NEED(FS_MESSAGE_NEW(push->arena, push->status, agent_status));
		push->status->version = FS_VERSION;
	}
	FS_NEED(batch && push->status);
	batch->host = push->status->host = &agent->host;
	push->status->flush_ms = (uint32_t)(swarm.interval / FS_MILLISECOND);
	push->status->allows_inspect = swarm.polls;
	push->status->instance = agent->host.machine_id;
	push->batch = batch;
	/* A real agent has one for each flush. */
	push->status = push->priority == FS__PRIORITY__CURRENT ? push->status : NULL;
	return NULL;
}
