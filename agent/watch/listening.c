/* Exceptions that a runtime tells of itself: which processes are listened to, and where their throws go. */
#include <elf.h>
#include <poll.h>

#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* A process can write to its own counter, and the aggregator refuses a batch with an absurd number. */
#define UNCOUNTED_MAX (UINT64_C(1) << 36)

/*
 * The last throws arrive as a process exits, and are named by the last list of its mappings. A short program
 * runs new code to its end, so at first that list is kept fresher.
 */
#define YOUTH (3 * FS_SECOND)
#define TENDING_INTERVAL (20 * FS_MILLISECOND)

enum {
	TEXT_MAX = 1000,
	/* Past so many stacks in a batch only the frames round a site are kept, and so its callers merge. */
	WHOLE_STACKS_MAX = 256,
	SITE_DEPTH = 12,
};

static struct fs_error *find_site(struct fs_watch *watch, struct process *process, uint64_t address,
				  const struct fs_site **ret)
{
	FS_TRY(fs_process_refresh(watch, process));
	*ret = fs_runtimes_name_code(&process->runtimes, address, watch->listened);
	return *ret ? NULL
		    : fs_site_get(fs_target_find(&process->target, address - 1), address - 1,
				  watch->walk.number, ret);
}

static const char *name_function(void *watch, void *process, uint64_t return_address)
{
	const struct fs_site *site = NULL;
	return fs_failed(find_site(watch, process, return_address, &site)) ? "" : site->frame->function;
}

static bool count_throws(void *watch, void *context, uint32_t *ret)
{
	struct process *process = context;
	return !process->ended && !fs_failed(fs_process_refresh(watch, process)) &&
	       fs_runtimes_count_throws(&process->runtimes, ret);
}

static void on_gap(void *watch, void *context, uint64_t count, bool maybe_more)
{
	struct process *process = context;
	struct fs_workload_throws *entry = NULL;
	if (fs_log_failure(FS_LOG_WARNING, "exceptions_failed",
			   fs_exceptions_entry(watch, &process->workload, &entry)))
		return;
	entry->message->uncounted = FS_MIN(entry->message->uncounted + count, UNCOUNTED_MAX);
	entry->message->late_processes += maybe_more;
}

/* Without those frames the throw would be blamed on a caller. */
static bool has_lost_its_site(const struct process *process, const struct fs_walk *walk)
{
	for (size_t i = 0; i < FS_MIN(walk->steps.count, SITE_DEPTH); i++) {
		const struct fs_frame *frame = walk->steps.items[i].site->frame;
		if (!fs_frame_is_named(frame) || *frame->function == '[')
			return process->ended || fs_live_space_is_stale(&process->live);
	}
	return false;
}

static struct fs_error *add_throws(struct fs_watch *watch, struct process *process,
				   const struct fs_heard *heard)
{
	struct fs_walk *walk = &watch->walk;
	size_t depth =
		watch->throws.counted < WHOLE_STACKS_MAX ? heard->depth : FS_MIN(heard->depth, SITE_DEPTH);
	walk->steps.count = 0;
	walk->end = depth < heard->depth ? FS_END_DEPTH : heard->end;
	for (size_t i = 0; i < depth; i++) {
		struct fs_step step = { .address = heard->addresses[i] };
		FS_TRY(find_site(watch, process, step.address, &step.site));
		FS_NEED(fs_array_push(&walk->steps, step));
	}
	if (has_lost_its_site(process, walk)) {
		on_gap(watch, process, heard->count, false);
		return NULL;
	}
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Exception exception = FS__EXCEPTION__INIT;
	struct fs_stack stack;
	struct fs_workload_throws *entry = NULL;
	FS_NEED((exception.type = fs_text_clean(&arena, heard->type, TEXT_MAX)) &&
		(exception.message = fs_text_clean(&arena, heard->message, TEXT_MAX)));
	FS_TRY(fs_walk_fold(walk, false, &stack));
	FS_TRY(fs_exceptions_entry(watch, &process->workload, &entry));
	return fs_throws_add(&watch->throws, entry, watch->settings->redactor, exception.type,
			     exception.message, &stack, heard->count);
}

static void on_throws(void *watch, void *process, const struct fs_heard *heard)
{
	if (fs_log_failure(FS_LOG_WARNING, "exceptions_failed", add_throws(watch, process, heard)))
		on_gap(watch, process, heard->count, false);
}

static void on_problem(void *watch FS_UNUSED, void *context, const char *text)
{
	struct process *process = context;
	free(process->listening_problem);
	process->listening_problem = *text ? strdup(text) : NULL;
	if (*text)
		fs_log(FS_LOG_WARNING, "exceptions_unheard",
		       "the exceptions of process %d (%s) have no type or stack: %s", process->pid,
		       process->workload.service, text);
}

static void on_end(void *watch FS_UNUSED, void *context)
{
	struct process *process = context;
	process->subscription = NULL;
}

static struct fs_error *get_listener(struct fs_watch *watch, const struct fs_listener_ops *ops,
				     struct fs_listener **ret)
{
	FS_ARRAY_EACH(known, &watch->listeners) {
		*ret = known->listener;
		if (known->ops == ops)
			return NULL;
	}
	FS_NEED(fs_array_reserve(&watch->listeners, watch->listeners.count + 1));
	FS_TRY(ops->open(ret));
	watch->listeners.items[watch->listeners.count++] = (struct listener){ ops, *ret };
	return fs_watch_wake_on(watch, ops->fd(*ret), WAKE_LISTENER);
}

/* As in a crash report. */
static bool may_show_messages(pid_t pid)
{
	FS_AUTO(buffer) struct fs_buffer auxv = { 0 };
	return !fs_failed(fs_proc_read(fs_proc_live_thread(pid), "auxv", &auxv)) && auxv.size &&
	       !fs_proc_auxv_entry(&auxv, AT_SECURE);
}

void fs_listening_drop(struct fs_watch *watch, struct process *process)
{
	if (process->subscription) {
		process->listener_ops->reassign(fs_take(process->subscription), NULL);
		on_gap(watch, process, 0, true);
	}
	free(fs_take(process->listening_problem));
	process->listener_ops = NULL;
}

struct fs_error *fs_listening_consider(struct fs_watch *watch, struct process *process)
{
	const struct fs_listener_ops *ops = fs_runtimes_find_listener(&process->runtimes);
	if (process->listener_ops && ops != process->listener_ops && process->target.executable)
		fs_listening_drop(watch, process); /* the ptrace sampler sees no exec */
	if (!ops || process->listener_ops)
		return NULL;
	struct fs_proc_stat stat;
	if (!fs_process_is_alive(process) || fs_failed(fs_proc_stat(process->pid, &stat))) {
		process->listener_ops = ops;
		if (process->is_new)
			on_gap(watch, process, 0, true);
		return NULL;
	}
	/* A runtime has threads of its own. This is a fork, or one that is starting and has more to map. */
	if (stat.threads == 1)
		return NULL;
	struct fs_listener *listener = NULL;
	struct fs_listened listened = { process->pid, process->started, process->is_new,
					may_show_messages(process->pid) };
	FS_TRY(get_listener(watch, ops, &listener));
	FS_TRY(ops->subscribe(listener, &listened, process, &process->subscription));
	process->listener_ops = ops;
	process->young_until = watch->young_until = fs_clock_boot() + YOUTH;
	return NULL;
}

static int64_t tend_the_young(struct fs_watch *watch, int64_t now)
{
	if (now >= watch->young_until)
		return FS_NEVER;
	if (now < watch->next_tending)
		return watch->next_tending;
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (now < process->young_until && !process->ended)
			fs_live_space_tend(&process->live);
	return watch->next_tending = now + TENDING_INTERVAL;
}

/* Tells whether any has yet to end. */
static bool finish(struct fs_watch *watch, bool all)
{
	bool any = false;
	if (!all && !watch->ended_count)
		return false;
	FS_MAP_EACH(struct process, process, &watch->processes) {
		if (process->subscription && (all || process->ended)) {
			process->listener_ops->finish(process->subscription);
			any = true;
		}
	}
	return any;
}

int64_t fs_listening_turn(struct fs_watch *watch)
{
	struct fs_listener_hooks hooks = { name_function, count_throws, on_throws, on_gap,
					   on_problem,	  on_end,	watch };
	watch->listened = fs_clock_boot();
	int64_t next = tend_the_young(watch, watch->listened);
	FS_ARRAY_EACH(entry, &watch->listeners) {
		finish(watch, false);
		int64_t due = entry->ops->turn(entry->listener, &hooks);
		next = FS_MIN(next, due);
	}
	return next;
}

void fs_listening_finish(struct fs_watch *watch, bool all, int64_t deadline)
{
	struct pollfd waits[FS_RUNTIMES_MAX];
	for (size_t i = 0; i < watch->listeners.count; i++) {
		const struct listener *entry = &watch->listeners.items[i];
		waits[i] = (struct pollfd){ .fd = entry->ops->fd(entry->listener), .events = POLLIN };
	}
	for (int64_t next = 0; finish(watch, all) && fs_clock_boot() < deadline;
	     next = fs_listening_turn(watch)) {
		poll(waits, watch->listeners.count, fs_poll_timeout(FS_MIN(next, deadline)));
		fs_sampling_drain(watch); /* for the mappings of the last throws */
	}
	FS_MAP_EACH(struct process, process, &watch->processes)
		if (process->subscription && (all || process->ended))
			fs_listening_drop(watch, process);
}

void fs_listening_take_over(struct fs_watch *watch, struct fs_watch *old)
{
	watch->listeners = old->listeners;
	memset(&old->listeners, 0, sizeof old->listeners);
	FS_ARRAY_EACH(entry, &watch->listeners)
		fs_log_failure(FS_LOG_WARNING, "exceptions_failed",
			       fs_watch_wake_on(watch, entry->ops->fd(entry->listener), WAKE_LISTENER));
	FS_MAP_EACH(struct process, before, &old->processes) {
		struct process *kept = fs_process_get(watch, before->pid);
		if (!before->subscription || !kept || kept->started != before->started)
			continue;
		kept->listener_ops = before->listener_ops;
		kept->subscription = fs_take(before->subscription);
		kept->listening_problem = fs_take(before->listening_problem);
		kept->listener_ops->reassign(kept->subscription, kept);
	}
}

void fs_listening_stop(struct fs_watch *watch)
{
	FS_ARRAY_EACH(entry, &watch->listeners)
		entry->ops->close(entry->listener);
	fs_array_fini(&watch->listeners);
}
