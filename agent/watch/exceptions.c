/*
 * Each throw hits two breakpoints, which only take samples. One copies little of the stack, so that every
 * throw can be counted at its site. The other copies as much as a profile's sample, into small rings that are
 * read seldom: once those are full the kernel copies nothing, which bounds what whole stacks cost the
 * process.
 */
#include <sys/uio.h>

#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/stacks.h"

#define COUNTING_RING (4 * FS_MIB)
/* Enough to get past the library's helper that formats a message and throws. */
#define COUNTING_STACK 1280
#define EXAMPLE_RING (256 * FS_KIB)
#define EXAMPLE_INTERVAL (100 * FS_MILLISECOND)

enum {
	COUNTING_DEPTH = 12,
	TYPES_MAX = 1024, /* of one process */
	TYPE_NAME_MAX = 1000,
};

struct fs_error *fs_exceptions_entry(struct fs_watch *watch, const struct fs_workload *workload,
				     struct fs_workload_throws **ret)
{
	FS_TRY(fs_throws_get(&watch->throws, &workload->hash, ret));
	Fs__Throws *message = (*ret)->message;
	return message->workload ? NULL
				 : fs_workload_encode(&watch->throws.arena, &watch->settings->naming,
						      workload, &message->workload);
}

static void forget_types(struct process *process)
{
	FS_MAP_EACH(char *, name, &process->thrown_types)
		free(*name);
	fs_map_fini(&process->thrown_types);
}

void fs_exceptions_disarm(struct fs_watch *watch, struct process *process)
{
	fs_taps_assign(watch, &process->throw_counter, NULL);
	fs_taps_assign(watch, &process->throw_sampler, NULL);
	fs_listening_drop(watch, process);
	forget_types(process);
	process->throw_ops = NULL;
	process->throws_refused = process->throws_elsewhere = false;
}

void fs_exceptions_inherit(struct fs_watch *watch, struct process *child, const struct process *parent,
			   int64_t born)
{
	child->ran_uncounted = true;
	child->is_new = false;
	watch->has_unarmed = true;
	if (!parent->throw_counter || born < parent->armed)
		return;
	fs_taps_assign(watch, &child->throw_counter, parent->throw_counter);
	fs_taps_assign(watch, &child->throw_sampler, parent->throw_sampler);
	child->throw_ops = parent->throw_ops;
}

/* Only once there is a program that throws, as they are large. */
static struct fs_error *open_rings(struct fs_watch *watch)
{
	struct fs_rings *counting = &watch->rings[THROW_COUNTS], *examples = &watch->rings[THROW_STACKS];
	if (!examples->all.count)
		FS_TRY(fs_rings_open(examples, EXAMPLE_RING, fs_windows_fixed(watch->settings),
				     CLOCK_MONOTONIC));
	if (counting->all.count)
		return NULL;
	FS_TRY(fs_rings_open(counting, COUNTING_RING, COUNTING_STACK, CLOCK_MONOTONIC));
	FS_ARRAY_EACH(ring, &counting->all)
		FS_TRY(fs_watch_wake_on(watch, ring->fd, WAKE_RING));
	return NULL;
}

static struct fs_error *set_breakpoints(struct fs_watch *watch, struct process *process, uint64_t address)
{
	if (!fs_process_is_alive(process))
		return fs_error_new(FS_GONE, "process %d has ended", process->pid);
	FS_TRY(open_rings(watch));
	struct fs_tap_target target = { FS_TAP_BREAKPOINT, process->pid, .address = address };
	FS_TRY(fs_taps_open(watch, THROW_COUNTS, &target, &process->throw_counter));
	process->throw_counter->workload = process->workload;
	/* A thread has four breakpoints. Without this one the stacks are only shorter. */
	fs_error_free(fs_taps_open(watch, THROW_STACKS, &target, &process->throw_sampler));
	process->armed = fs_clock_boot();
	return NULL;
}

static void count_late(struct fs_watch *watch, const struct process *process)
{
	struct fs_workload_throws *entry = NULL;
	if (!fs_log_failure(FS_LOG_WARNING, "exceptions_failed",
			    fs_exceptions_entry(watch, &process->workload, &entry)))
		entry->message->late_processes++;
}

static struct fs_error *arm(struct fs_watch *watch, struct process *process)
{
	struct fs_throw_hook hook = { 0 };
	FS_TRY(fs_process_refresh(watch, process));
	FS_TRY(fs_listening_consider(watch, process));
	if (!watch->settings->exceptions)
		return NULL;
	const struct fs_throw_ops *ops =
		fs_runtimes_find_throw_hook(&process->runtimes, &process->target, &hook);
	process->throws_elsewhere = hook.has_others;
	if (!ops || hook.is_variable || process->throw_ops)
		return NULL;
	process->throw_ops = ops;
	FS_AUTO(error) struct fs_error *error = set_breakpoints(watch, process, hook.address);
	process->throws_refused = error && error->code != FS_GONE;
	if (process->throws_refused)
		fs_status_note(watch->throws_problem, "exceptions_failed", fs_take(error));
	else if (error || process->ran_uncounted)
		count_late(watch, process);
	return NULL;
}

void fs_exceptions_account(struct fs_watch *watch)
{
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (process->throws_refused || process->throws_elsewhere)
			count_late(watch, process);
}

void fs_exceptions_arm(struct fs_watch *watch)
{
	if (!watch->settings->listens || !watch->has_unarmed)
		return;
	watch->has_unarmed = false;
	FS_MAP_EACH(struct process, process, &watch->processes) {
		if (watch->settings->exceptions && process->stale && !process->ended &&
		    fs_failed(fs_process_load(watch, process)))
			process->known_since = FS_NEVER;
		if (process->hook_generation == process->target.generation + 1)
			continue;
		process->hook_generation = process->target.generation + 1;
		fs_log_failure(FS_LOG_WARNING, "exceptions_failed", arm(watch, process));
	}
}

bool fs_exceptions_wants_examples(struct fs_watch *watch)
{
	int64_t now = fs_clock_boot();
	bool wants = now >= watch->next_examples || watch->ended_count;
	watch->next_examples = wants ? now + EXAMPLE_INTERVAL : watch->next_examples;
	return wants;
}

static bool read_live(const void *context, uint64_t address, void *out, size_t size)
{
	const struct process *process = context;
	struct iovec local = { out, size }, remote = { (void *)address, size };
	return process_vm_readv(fs_proc_live_thread(process->pid), &local, 1, &remote, 1, 0) ==
		       (ssize_t)size &&
	       fs_process_is_alive(process);
}

/* Lends the name; "" if it cannot be known. */
static struct fs_error *name_type(struct process *process, uint64_t type, const char **ret)
{
	if (fs_map_count(&process->thrown_types) > TYPES_MAX)
		forget_types(process);
	char **name = fs_map_put(&process->thrown_types, &type, sizeof type, sizeof *name, NULL);
	FS_NEED(name);
	if (!*name) {
		FS_AUTO(buffer) struct fs_buffer raw = { 0 };
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		process->throw_ops->name_type(
			fs_runtimes_throw_state(&process->runtimes, process->throw_ops), &process->target,
			&(struct fs_memory){ .read = read_live, .context = process }, type, &raw);
		const char *clean = fs_text_clean(&arena, fs_buffer_text(&raw), TYPE_NAME_MAX);
		FS_NEED(clean && !raw.failed && (*name = strdup(clean)));
	}
	*ret = *name;
	return NULL;
}

struct fs_error *fs_exceptions_count(struct fs_watch *watch, struct tap *tap, struct process *process,
				     const struct fs_record *record)
{
	bool counts = tap->stream == THROW_COUNTS;
	const char *type = "";
	struct fs_throwing throwing = { &record->sample.registers,
					&(struct fs_memory){ .stack = record->sample.stack }, 0 };
	if (process && process->throw_ops && record->sample.has_registers &&
	    record->time >= process->known_since)
		FS_TRY(name_type(
			process,
			process->throw_ops->thrown_type(
				fs_runtimes_throw_state(&process->runtimes, process->throw_ops), &throwing),
			&type));
	if (!*type) {
		tap->lost += counts;
		return NULL;
	}
	struct fs_stack stack;
	struct fs_workload_throws *entry = NULL;
	FS_TRY(fs_sampling_walk(watch, process, record, counts ? COUNTING_DEPTH : FS_STACK_FRAMES_MAX));
	/* The hook is the same in every stack. */
	if (watch->walk.steps.count > 1)
		memmove(watch->walk.steps.items, watch->walk.steps.items + 1,
			--watch->walk.steps.count * sizeof *watch->walk.steps.items);
	FS_TRY(fs_walk_fold(&watch->walk, false, &stack));
	FS_TRY(fs_exceptions_entry(watch, &process->workload, &entry));
	return fs_throws_add(&watch->throws, entry, watch->settings->redactor, type, "", &stack, counts);
}
