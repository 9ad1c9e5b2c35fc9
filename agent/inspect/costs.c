#include "agent/inspect/costs.h"

#include "common/base/text.h"

/* What a sleeping thread spends on being stopped by us, at the most. */
#define OWN_STOP_CPU FS_MILLISECOND
/* With the other two bounds, the report fits a message. */
#define NAME_BYTES_MAX (16 * FS_MIB)

enum {
	OWN_STOP_TURNS = 3,
	PAUSES_MAX = 1 << 20,
	FRAMES_HELD_MAX = 2 << 20,
	THREADS_MAX = 50000,
};

struct stack {
	struct fs_folded_outline outline;
	int64_t cpu;
	uint32_t snapshots, threads, ran; /* the last counts the threads that were seen running in it */
};

enum mode {
	IN_OWN_CODE,
	IN_CALL,
	MODE_COUNT
};

/* Of one thread, in one stack and mode. */
struct account {
	int64_t cpu;
	uint32_t bursts; /* how often it ran here, and did not at the snapshot before or after */
};

struct thread {
	pid_t pid;
	char name[FS_COMM_MAX];
	struct fs_live_thread first, last;
	struct fs_outline common;
	uint32_t snapshots, ran;
	int64_t cpu, unseen_cpu;
	uint32_t bursts;	    /* of all its sightings */
	struct sighting *sighting;  /* in the last snapshot; NULL if that has no stack of it */
	enum mode mode;		    /* likewise */
	int64_t placed[MODE_COUNT]; /* the sum of its accounts; set by the export */
};

/* One thread in one stack. */
struct sighting {
	struct thread *thread;
	struct stack *stack;
	struct account accounts[MODE_COUNT];
};

static struct fs_error *find_stack(struct fs_costs *costs, struct stack **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_folded_outline folded;
	bool added = false;
	FS_TRY(fs_outline_fold(&costs->outliner, &costs->outline, &arena, &folded));
	FS_NEED(*ret = fs_map_put(&costs->stacks, &folded.key, sizeof folded.key, sizeof **ret, &added));
	if (!added) {
		fs_outline_merge(&(*ret)->outline, &folded);
		return NULL;
	}
	struct fs_arena *lasting = &costs->outliner.arena;
	FS_NEED((folded.frames =
			 fs_arena_copy(lasting, folded.frames, folded.frame_count * sizeof(void *))) &&
		(folded.folds =
			 fs_arena_copy(lasting, folded.folds, folded.fold_count * sizeof *folded.folds)));
	(*ret)->outline = folded;
	costs->frames_held += folded.frame_count;
	return NULL;
}

static struct fs_error *see(struct fs_costs *costs, struct fs_snapshot *snapshot, size_t index,
			    struct thread *thread)
{
	const struct fs_capture_thread *captured = &snapshot->remains.threads.items[index];
	const struct fs_live_thread *live = &snapshot->threads.items[index];
	if (live->unchanged)
		return NULL;
	thread->sighting = NULL;
	if (!captured->has_registers || live->state == FS_THREAD_UNINTERRUPTIBLE) {
		*(live->state == FS_THREAD_UNINTERRUPTIBLE ? &costs->uninterruptible : &costs->late) += 1;
		return NULL;
	}
	struct sighting key = { .thread = thread };
	bool added = false;
	FS_TRY(fs_outline_take(&costs->outliner, &snapshot->remains, captured, live->kernel_stack,
			       &costs->outline));
	costs->in_kernel += live->kernel_stack != NULL;
	FS_TRY(fs_outline_intersect(&thread->common, &costs->outline, !thread->snapshots));
	FS_TRY(find_stack(costs, &key.stack));
	FS_NEED(thread->sighting = fs_map_put(&costs->sightings, &key, offsetof(struct sighting, accounts),
					      sizeof key, &added));
	if (added) {
		*thread->sighting = key;
		key.stack->threads++;
	}
	thread->mode = fs_system_call_is_in_any(&captured->registers) ? IN_CALL : IN_OWN_CODE;
	costs->frames_held += thread->snapshots ? 0 : key.stack->outline.frame_count;
	costs->spared += captured->never_stopped && costs->outline.end == FS_END_CORRUPT &&
			 fs_system_call_may_return_short(&live->call, snapshot->is_32_bit);
	return NULL;
}

static int64_t cpu_between(const struct fs_live_thread *before, const struct fs_live_thread *now)
{
	int64_t cpu = now->clock.cpu - before->clock.cpu;
	bool is_ours = before->pause && before->state != FS_THREAD_RUNNING &&
		       now->state != FS_THREAD_RUNNING &&
		       now->clock.turns - before->clock.turns <= OWN_STOP_TURNS && cpu < OWN_STOP_CPU;
	return is_ours ? 0 : FS_MAX(cpu, 0);
}

/* NULL unless the thread was running when it was last seen. */
static struct account *open_account(const struct thread *thread, const struct fs_live_thread *live)
{
	return live->state == FS_THREAD_RUNNING && thread->sighting
		       ? &thread->sighting->accounts[thread->mode]
		       : NULL;
}

static void charge(struct thread *thread, struct account *before, struct account *now, int64_t cpu)
{
	thread->cpu += cpu;
	if (before && now) {
		before->cpu += cpu / 2;
		now->cpu += cpu - cpu / 2;
	} else if (before || now) {
		(before ?: now)->cpu += cpu;
		(before ?: now)->bursts++;
		thread->bursts++;
	} else {
		thread->unseen_cpu += cpu;
	}
}

static struct fs_error *add_thread(struct fs_costs *costs, struct fs_snapshot *snapshot, size_t index,
				   bool is_first)
{
	const struct fs_live_thread *live = &snapshot->threads.items[index];
	const int64_t key[] = { snapshot->remains.process.pid, live->tid, live->started };
	bool added = false;
	struct thread *thread = fs_map_put(&costs->threads, key, sizeof key, sizeof *thread, &added);
	FS_NEED(thread);
	if (added && is_first)
		thread->first = thread->last = *live;
	thread->pid = snapshot->remains.process.pid;
	memcpy(thread->name, snapshot->remains.threads.items[index].name, sizeof thread->name);

	struct account *before = open_account(thread, &thread->last);
	FS_TRY(see(costs, snapshot, index, thread));
	struct account *now = open_account(thread, live);
	int64_t cpu = is_first ? 0 : cpu_between(&thread->last, live);
	if (!is_first)
		charge(thread, before, now, cpu);
	costs->cpu += cpu;
	thread->last = *live;
	if (thread->sighting) {
		thread->snapshots++;
		thread->ran += now != NULL;
		thread->sighting->stack->snapshots++;
		thread->sighting->stack->ran += now != NULL;
	}
	FS_NEED(!live->pause || costs->pauses.count == PAUSES_MAX ||
		fs_array_push(&costs->pauses, (uint64_t)live->pause));
	return NULL;
}

struct fs_error *fs_costs_add(struct fs_costs *costs, struct fs_snapshot *snapshot, bool is_first)
{
	for (size_t i = 0; i < snapshot->threads.count; i++)
		FS_TRY(add_thread(costs, snapshot, i, is_first));
	costs->snapshots++;
	costs->starting += snapshot->starting;
	costs->exiting += snapshot->exiting;
	costs->is_full = costs->frames_held > FRAMES_HELD_MAX ||
			 fs_map_count(&costs->threads) > THREADS_MAX ||
			 costs->outliner.arena.used > NAME_BYTES_MAX + costs->frames_held * sizeof(void *);
	return NULL;
}

/* The kernel tells the two apart only at its ticks. With none in the run, the thread's past is the best
 * guide. */
static int64_t kernel_part(const struct thread *thread)
{
	int64_t user = FS_MAX(thread->last.user_time - thread->first.user_time, 0);
	int64_t kernel = FS_MAX(thread->last.kernel_time - thread->first.kernel_time, 0);
	if (!user && !kernel) {
		user = thread->last.user_time;
		kernel = thread->last.kernel_time;
	}
	return kernel ? (int64_t)((double)thread->cpu * ((double)kernel / (double)(user + kernel))) : 0;
}

/* The bursts that snapshots met are a fair sample of those that they missed. */
static void share_unseen_time(struct fs_costs *costs)
{
	FS_MAP_EACH(struct sighting, sighting, &costs->sightings) {
		struct thread *thread = sighting->thread;
		for (size_t mode = 0; mode < MODE_COUNT; mode++) {
			struct account *account = &sighting->accounts[mode];
			if (account->bursts)
				account->cpu += thread->unseen_cpu / thread->bursts * account->bursts;
			thread->placed[mode] += account->cpu;
		}
	}
	FS_MAP_EACH(const struct thread, thread, &costs->threads)
		costs->shared_cpu += thread->bursts ? thread->unseen_cpu : 0;
}

/*
 * A thread that has been woken and queues for a CPU looks as if it ran in the call that it slept in. But
 * calls cannot have cost more than its time in the kernel.
 */
static int64_t excess_in_calls(const struct thread *thread)
{
	return FS_MAX(thread->placed[IN_CALL] - kernel_part(thread), 0);
}

static int64_t share_of_excess(const struct sighting *sighting, enum mode mode)
{
	int64_t part = sighting->accounts[mode].cpu, whole = sighting->thread->placed[mode];
	int64_t excess = excess_in_calls(sighting->thread);
	return excess == whole ? part : part ? (int64_t)((double)excess * ((double)part / (double)whole)) : 0;
}

/* The time that no stack of the thread's gets. */
static int64_t unplaced(const struct thread *thread)
{
	return (thread->bursts ? 0 : thread->unseen_cpu) +
	       (thread->placed[IN_OWN_CODE] ? 0 : excess_in_calls(thread));
}

static void settle_accounts(struct fs_costs *costs)
{
	FS_MAP_EACH(const struct sighting, sighting, &costs->sightings)
		sighting->stack->cpu += sighting->accounts[IN_OWN_CODE].cpu +
					share_of_excess(sighting, IN_OWN_CODE) +
					sighting->accounts[IN_CALL].cpu - share_of_excess(sighting, IN_CALL);
	FS_MAP_EACH(const struct thread, thread, &costs->threads)
		costs->unseen_cpu += unplaced(thread);
}

static struct fs_error *add_unseen_stack(struct fs_costs *costs)
{
	static struct fs_frame frame = {
		.function = FS_UNSEEN_FUNCTION, .module = "", .runtime = FS_RUNTIME_NATIVE, .file = ""
	};
	static const struct fs_outline_frame only = { &frame, &only }, *frames[] = { &only };
	struct stack *stack = fs_map_put(&costs->stacks, "", 1, sizeof *stack, NULL);
	FS_NEED(stack);
	*stack =
		(struct stack){ .outline = { .frames = frames, .frame_count = 1 }, .cpu = costs->unseen_cpu };
	FS_MAP_EACH(const struct thread, thread, &costs->threads)
		stack->threads += unplaced(thread) > 0;
	return fs_frame_seal(&frame);
}

static int compare_stacks(const void *a, const void *b)
{
	const struct stack *x = *(const struct stack *const *)a, *y = *(const struct stack *const *)b;
	return FS_COMPARE(y->cpu, x->cpu) ?: FS_COMPARE(y->ran, x->ran) ?: FS_COMPARE(y->snapshots, x->snapshots);
}

static int compare_threads(const void *a, const void *b)
{
	const struct thread *x = *(const struct thread *const *)a, *y = *(const struct thread *const *)b;
	return FS_COMPARE(y->cpu, x->cpu) ?: FS_COMPARE(y->ran, x->ran) ?: FS_COMPARE(x->last.tid, y->last.tid);
}

static struct fs_error *export_stacks(struct fs_costs *costs, struct fs_frame_table *table,
				      Fs__SampleReport *report)
{
	FS_AUTO(array) FS_ARRAY(const struct stack *) stacks = { 0 };
	FS_MAP_EACH(const struct stack, stack, &costs->stacks)
		FS_NEED(fs_array_push(&stacks, stack));
	fs_array_sort(&stacks, compare_stacks);
	FS_NEED(FS_ARENA_NEW(table->arena, report->stacks, stacks.count));
	FS_ARRAY_EACH(stack, &stacks) {
		Fs__CostlyStack *message;
		FS_NEED(FS_MESSAGE_NEW(table->arena, message, costly_stack));
		FS_TRY(fs_outline_encode(table, &(*stack)->outline, &message->stack));
		message->cpu_ns = (*stack)->cpu;
		message->snapshots = (*stack)->snapshots;
		message->threads = (*stack)->threads;
		report->stacks[report->n_stacks++] = message;
	}
	return NULL;
}

static struct fs_error *export_threads(struct fs_costs *costs, struct fs_frame_table *table,
				       Fs__SampleReport *report)
{
	FS_AUTO(array) FS_ARRAY(const struct thread *) threads = { 0 };
	FS_MAP_EACH(const struct thread, thread, &costs->threads)
		FS_NEED(fs_array_push(&threads, thread));
	fs_array_sort(&threads, compare_threads);
	FS_NEED(FS_ARENA_NEW(table->arena, report->threads, threads.count));
	FS_ARRAY_EACH(entry, &threads) {
		const struct thread *thread = *entry;
		Fs__SampledThread *message;
		struct fs_folded_outline common;
		FS_NEED(FS_MESSAGE_NEW(table->arena, message, sampled_thread) &&
			(message->name = fs_text_clean(table->arena, thread->name, FS_MODULE_MAX)));
		FS_TRY(fs_outline_fold(&costs->outliner, &thread->common, table->arena, &common));
		FS_TRY(fs_outline_encode(table, &common, &message->common));
		message->pid = (uint32_t)thread->pid;
		message->tid = (uint32_t)thread->last.tid;
		message->inner_tid =
			thread->last.inner_tid == thread->last.tid ? 0 : (uint32_t)thread->last.inner_tid;
		message->kernel_ns = kernel_part(thread);
		message->user_ns = thread->cpu - message->kernel_ns;
		message->snapshots = thread->snapshots;
		report->threads[report->n_threads++] = message;
	}
	return NULL;
}

struct fs_error *fs_costs_export(struct fs_costs *costs, struct fs_arena *arena, Fs__SampleReport *report)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = arena };
	share_unseen_time(costs);
	settle_accounts(costs);
	if (costs->unseen_cpu)
		FS_TRY(add_unseen_stack(costs));
	FS_TRY(export_stacks(costs, &table, report));
	FS_TRY(export_threads(costs, &table, report));
	report->snapshots = costs->snapshots;
	report->skipped_starting = costs->starting;
	report->skipped_exiting = costs->exiting;
	report->skipped_uninterruptible = costs->uninterruptible;
	fs_array_sort(&costs->pauses, fs_compare_leading_u64);
	if (costs->pauses.count) {
		report->median_pause_ns = (int64_t)costs->pauses.items[costs->pauses.count / 2];
		report->longest_pause_ns = (int64_t)costs->pauses.items[costs->pauses.count - 1];
	}
	return fs_frame_table_export(&table, &report->frames, &report->n_frames);
}

void fs_costs_fini(struct fs_costs *costs)
{
	FS_MAP_EACH(struct thread, thread, &costs->threads)
		fs_outline_fini(&thread->common);
	fs_map_fini(&costs->threads);
	fs_map_fini(&costs->stacks);
	fs_map_fini(&costs->sightings);
	fs_array_fini(&costs->pauses);
	fs_outline_fini(&costs->outline);
	fs_outliner_fini(&costs->outliner);
}
