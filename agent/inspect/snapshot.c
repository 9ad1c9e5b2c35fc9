#include "agent/inspect/snapshot.h"

#include <elf.h>

#include "agent/inspect/sleeper.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define STACK_MAX (512 * FS_MIB)

enum {
	READING_TRIES = 4,
	TAKING_TRIES = 10,
};

/* What the last snapshots found of one thread. */
struct history {
	uint64_t number; /* of the last snapshot that saw it */
	size_t index;	 /* in that */
	bool rests;	 /* it was not running then, and was read */
	struct fs_live_thread live;
	char name[FS_COMM_MAX];
	struct fs_region stack; /* read in its sleep, until a stop gives a better one */
	struct fs_recollections past;
};

struct taking {
	struct fs_snapshot *snapshot;
	struct fs_subject *subject;
	struct fs_sleep_reader reader;
	bool in_namespace;
	fs_pids tids, to_stop;
	fs_visits visits;
};

static void fs_cleanup_taking(struct taking *taking)
{
	fs_array_fini(&taking->tids);
	fs_array_fini(&taking->to_stop);
	fs_array_fini(&taking->visits);
}

const char *fs_thread_state_name(enum fs_thread_state state)
{
	static const char *const names[] = { "running", "sleeping", "uninterruptible", "stopped" };
	return names[state];
}

static struct fs_error *load_mappings(struct fs_snapshot *snapshot, pid_t reader, struct fs_modules *modules)
{
	struct fs_remains *remains = &snapshot->remains;
	fs_proc_executable(reader, remains->process.executable, sizeof remains->process.executable);
	FS_TRY(fs_proc_read(reader, "maps", &remains->maps_text));
	uint64_t key = 0;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)remains->maps_text.data; fs_proc_next_mapping(&rest, &mapping);) {
		FS_NEED(fs_array_push(&remains->mappings, mapping));
		key = fs_target_mix(key, &mapping);
	}
	if (!key)
		return fs_error_new(FS_GONE, "thread %d has ended", reader);
	if (key == snapshot->code_key)
		return NULL;
	snapshot->code_key = 0;
	if (fs_live_space_is_gone(&snapshot->live)) {
		fs_runtimes_fini(&remains->runtimes);
		fs_live_space_close(&snapshot->live);
	}
	fs_target_fini(&remains->target);
	struct fs_file_source source = { .fd = -1, .root = -1, .pid = reader };
	FS_ARRAY_EACH(code, &remains->mappings)
		if (code->executable)
			FS_TRY(fs_target_map(&remains->target, modules, code, &source,
					     fs_equal(code->path, remains->process.executable)));
	fs_live_space_open(&snapshot->live, remains->process.pid);
	FS_TRY(fs_runtimes_update(&remains->runtimes, fs_runtime_table, &remains->target,
				  &snapshot->live.space));
	snapshot->code_key = key;
	return NULL;
}

static enum fs_thread_state state_of(const struct fs_proc_stat *stat)
{
	if (stat->running)
		return FS_THREAD_RUNNING;
	return stat->uninterruptible ? FS_THREAD_UNINTERRUPTIBLE
	       : stat->stopped	     ? FS_THREAD_STOPPED
				     : FS_THREAD_SLEEPING;
}

/* False if it is exiting. */
static bool describe(const struct taking *taking, struct history *history, struct fs_capture_thread *thread)
{
	struct fs_live_thread *live = &history->live;
	struct fs_proc_stat stat;
	int proc = taking->subject->proc;
	if (!fs_probe_stat(proc, thread->tid, &stat) || stat.exiting)
		return false;
	stat.running |= stat.stopped && taking->snapshot->is_paused; /* until its registers tell */
	if (stat.started != live->started || !live->inner_tid)
		live->inner_tid = taking->in_namespace ? fs_probe_inner_tid(proc, thread->tid) : thread->tid;
	*live = (struct fs_live_thread){ thread->tid,	  live->inner_tid,
					 state_of(&stat), { .number = -1 },
					 live->clock,	  stat.started,
					 stat.user_time,  .kernel_time = stat.kernel_time };
	memcpy(history->name, stat.name, sizeof stat.name);
	return true;
}

static bool needs_stop(const struct fs_snapshot *snapshot, const struct fs_live_thread *live,
		       const struct fs_sleeper *sleeper)
{
	if (live->state == FS_THREAD_UNINTERRUPTIBLE ||
	    (sleeper->reading == FS_SLEEP_WHOLE && !snapshot->all_registers))
		return false;
	return !snapshot->repeated || sleeper->reading == FS_SLEEP_BROKEN ||
	       !fs_system_call_may_return_short(&sleeper->call, snapshot->is_32_bit);
}

static const char *read_kernel_stack(const struct taking *taking, pid_t tid)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	snprintf(path, sizeof path, "task/%d/stack", tid);
	return fs_failed(fs_file_read(taking->subject->proc, path, 64 * FS_KIB, &text))
		       ? NULL
		       : fs_arena_strdup(&taking->snapshot->copies, fs_buffer_text(&text));
}

enum finding {
	SEEN,
	STARTING,
	EXITING
};

static struct fs_error *keep_chain(struct fs_snapshot *snapshot, pid_t tid, struct fs_taken_chain chain)
{
	if (!snapshot->remains.runtimes.planner)
		return NULL;
	struct fs_taken_chain *kept =
		fs_map_put(&snapshot->remains.chains, &tid, sizeof tid, sizeof chain, NULL);
	FS_NEED(kept);
	*kept = chain;
	return NULL;
}

static struct fs_error *read_thread(struct taking *taking, struct history *history,
				    struct fs_capture_thread *thread, enum finding *ret)
{
	struct fs_snapshot *snapshot = taking->snapshot;
	struct fs_live_thread *live = &history->live;
	struct fs_sleeper sleeper = { .reading = FS_SLEEP_BROKEN };
	*ret = SEEN;
	for (int tries = 0; tries < READING_TRIES && sleeper.reading == FS_SLEEP_BROKEN; tries++) {
		struct fs_thread_clock before = live->clock;
		bool lives = fs_probe_clock(taking->subject->proc, thread->tid, &live->clock);
		if (lives && history->rests && before.turns == live->clock.turns &&
		    before.cpu == live->clock.cpu) {
			live->unchanged = true;
			live->pause = 0;
			return NULL;
		}
		history->rests = false;
		lives = lives && describe(taking, history, thread);
		if (!lives || !live->clock.turns) {
			*ret = lives ? STARTING : EXITING;
			return NULL;
		}
		if (live->state == FS_THREAD_RUNNING ||
		    (live->state == FS_THREAD_UNINTERRUPTIBLE && snapshot->repeated))
			break;
		/* First, as the sleeper's reading ends by checking that the thread has not run. */
		live->kernel_stack = snapshot->with_kernel ? read_kernel_stack(taking, thread->tid) : NULL;
		FS_TRY(fs_sleeper_read(&taking->reader, &live->clock, &history->past, thread, &sleeper));
	}
	if (sleeper.reading != FS_SLEEP_BROKEN) {
		live->call = sleeper.call;
		history->stack = sleeper.stack;
		history->rests = snapshot->repeated;
		FS_TRY(keep_chain(snapshot, thread->tid, sleeper.chain));
	} else {
		live->kernel_stack = NULL;
	}
	FS_NEED(!needs_stop(snapshot, live, &sleeper) || fs_array_push(&taking->to_stop, thread->tid));
	return NULL;
}

static struct fs_error *add_thread(struct taking *taking, pid_t tid)
{
	struct fs_snapshot *snapshot = taking->snapshot;
	struct history *history = fs_map_put(&snapshot->histories, &tid, sizeof tid, sizeof *history, NULL);
	FS_NEED(history);
	if (history->number == snapshot->number)
		return NULL; /* a changing directory may list it twice */
	history->number = snapshot->number;
	history->stack = (struct fs_region){ 0 };
	history->index = SIZE_MAX;
	struct fs_capture_thread thread = { .tid = tid };
	enum finding finding;
	FS_TRY(read_thread(taking, history, &thread, &finding));
	snapshot->starting += finding == STARTING;
	/* A first thread that has exited stays listed for as long as the process lives. */
	snapshot->exiting += finding == EXITING && tid != taking->subject->pid;
	if (finding != SEEN)
		return NULL;
	memcpy(thread.name, history->name, sizeof thread.name);
	history->index = snapshot->remains.threads.count;
	FS_NEED(fs_array_push(&snapshot->remains.threads, thread));
	return NULL;
}

static struct fs_error *take_copy(struct taking *taking, struct history *history,
				  const struct fs_visited *visited)
{
	struct fs_snapshot *snapshot = taking->snapshot;
	struct fs_live_thread *live = &history->live;
	struct fs_capture_thread *thread = &snapshot->remains.threads.items[history->index];
	thread->has_registers = true;
	thread->never_stopped = false;
	thread->registers = visited->record.registers;
	history->stack = (struct fs_region){ 0 };
	history->rests = false;
	for (size_t i = 0; i < FS_STACK_SPANS; i++)
		FS_NEED(!visited->memory[i].size ||
			fs_array_push(&snapshot->remains.memory, visited->memory[i]));
	FS_TRY(keep_chain(snapshot, thread->tid,
			  (struct fs_taken_chain){ visited->chain, visited->record.chain_words }));

	/* It may have fallen asleep or woken since its state was read. */
	struct fs_system_call call = fs_system_call_interrupted(&thread->registers);
	if (call.number >= 0 && live->state == FS_THREAD_RUNNING)
		live->state = FS_THREAD_SLEEPING;
	struct fs_system_call before = live->call;
	/* A call that the stop made return short is still the one that it waited in. */
	bool same_call = before.number >= 0 && fs_system_call_is_in(&thread->registers, &before);
	live->call = same_call ? before : call;
	live->kernel_stack = same_call || live->state == FS_THREAD_STOPPED ? live->kernel_stack : NULL;
	if (live->call.number < 0 && before.number >= 0 && live->state == FS_THREAD_SLEEPING)
		live->state = FS_THREAD_RUNNING;
	live->pause = FS_MAX(visited->record.pause, 1);
	snapshot->pause = FS_MAX(snapshot->pause, live->pause);
	if (live->state == FS_THREAD_RUNNING || before.number < 0) /* the stop has made it exact */
		fs_probe_clock(taking->subject->proc, thread->tid, &live->clock);
	if (!snapshot->repeated || live->state == FS_THREAD_RUNNING)
		return NULL;
	return fs_sleeper_remember(&taking->reader, thread, &visited->memory[!visited->memory[0].size],
				   &history->past);
}

static struct fs_error *take_visit(struct taking *taking, const struct fs_visited *visited)
{
	struct fs_snapshot *snapshot = taking->snapshot;
	const struct fs_visit_record *record = &visited->record;
	struct history *history = fs_map_get(&snapshot->histories, &record->tid, sizeof record->tid);
	if (!history || history->number != snapshot->number || history->index == SIZE_MAX)
		return NULL;
	if (record->outcome == FS_VISIT_COPIED)
		return take_copy(taking, history, visited);
	if (record->outcome == FS_VISIT_UNINTERRUPTIBLE)
		history->live.state = FS_THREAD_UNINTERRUPTIBLE;
	history->rests = false;
	if (record->outcome == FS_VISIT_GONE) {
		history->index = SIZE_MAX;
		snapshot->exiting++;
	}
	return NULL;
}

static struct fs_error *stop_threads(struct taking *taking)
{
	for (size_t done = 0; done < taking->to_stop.count; done += FS_VISITS_MAX) {
		struct fs_service_request request = {
			.verb = FS_SERVICE_VISIT,
			.visit = { .stack_max = taking->reader.stack_max,
				   .whole = true,
				   .count = (uint32_t)FS_MIN(taking->to_stop.count - done, FS_VISITS_MAX) },
		};
		if (taking->snapshot->remains.runtimes.planner)
			request.visit.plan = taking->snapshot->remains.runtimes.plan;
		memcpy(request.visit.tids, taking->to_stop.items + done, request.visit.count * sizeof(pid_t));
		struct fs_service_answer answer;
		FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
		FS_TRY(fs_subject_ask(taking->subject, &request, &answer, &files));
		FS_TRY(fs_visits_read(files.count ? files.fds[0] : -1, &taking->snapshot->copies,
				      &taking->visits));
	}
	FS_ARRAY_EACH(visited, &taking->visits)
		FS_TRY(take_visit(taking, visited));
	return NULL;
}

/* Drops the threads that went while they were read, and forgets those that have gone. */
static struct fs_error *settle_threads(struct fs_snapshot *snapshot)
{
	struct fs_remains *remains = &snapshot->remains;
	FS_ARRAY_EACH(thread, &remains->threads) {
		const struct history *history =
			fs_map_get(&snapshot->histories, &thread->tid, sizeof thread->tid);
		if (history->index == SIZE_MAX)
			continue;
		remains->threads.items[snapshot->threads.count] = *thread;
		FS_NEED(fs_array_push(&snapshot->threads, history->live));
		FS_NEED(!history->stack.size || fs_array_push(&remains->memory, history->stack));
	}
	remains->threads.count = snapshot->threads.count;
	FS_MAP_EACH(struct history, history, &snapshot->histories)
		if (history->number != snapshot->number)
			fs_map_remove(&snapshot->histories, history);
	return NULL;
}

/*
 * A copy may run on into another thread's stack, which it shows at the wrong moment. Each begins at its own
 * thread's frames, so where two overlap, the one that begins later is right.
 */
static struct fs_error *settle_memory(struct fs_remains *remains)
{
	FS_AUTO(array) FS_ARRAY(struct fs_region) copies = { 0 };
	FS_AUTO(array) FS_ARRAY(struct fs_region) open = { 0 };
	fs_array_sort(&remains->memory, fs_compare_leading_u64);
	FS_ARRAY_EACH(region, &remains->memory)
		FS_NEED(fs_array_push(&copies, *region));
	FS_NEED(fs_array_push(&copies, (struct fs_region){ .address = UINT64_MAX }));
	remains->memory.count = 0;
	uint64_t at = 0;
	FS_ARRAY_EACH(next, &copies) {
		while (open.count && at < next->address) {
			const struct fs_region *top = &open.items[open.count - 1];
			uint64_t end = FS_MIN(top->address + top->size, next->address);
			FS_NEED(end <= at ||
				fs_array_push(
					&remains->memory,
					(struct fs_region){ at, top->data + (at - top->address), end - at }));
			open.count -= end < next->address;
			at = FS_MAX(at, end);
		}
		at = next->address;
		FS_NEED(fs_array_push(&open, *next));
	}
	return NULL;
}

static struct fs_error *count_newcomers(struct taking *taking)
{
	FS_TRY(fs_proc_list(taking->subject->pid, &taking->tids));
	FS_ARRAY_EACH(tid, &taking->tids)
		taking->snapshot->starting += !fs_map_get(&taking->snapshot->histories, tid, sizeof *tid);
	return NULL;
}

static void empty(struct fs_snapshot *snapshot)
{
	struct fs_remains *remains = &snapshot->remains;
	remains->threads.count = remains->mappings.count = remains->memory.count = snapshot->threads.count =
		0;
	snapshot->starting = snapshot->exiting = 0;
	snapshot->pause = 0;
	fs_map_fini(&remains->chains);
	fs_arena_fini(&snapshot->copies);
	if (snapshot->has_memory)
		close(snapshot->memory);
	snapshot->has_memory = false;
}

static struct fs_error *take(struct fs_snapshot *snapshot, struct fs_subject *subject, pid_t reader,
			     struct fs_modules *modules)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int thread = open(fs_proc_path(path, reader, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	fs_probe_auxiliary(thread, AT_NULL, &snapshot->is_32_bit);
	FS_TRY(load_mappings(snapshot, reader, modules));
	/* Late in an exec the program is mapped, and the vector is not yet filled. */
	const struct fs_module *program = snapshot->remains.target.executable;
	if (program && program->elf)
		snapshot->is_32_bit = !program->elf->is_64_bit;
	FS_AUTO(taking)
	struct taking taking = {
		.snapshot = snapshot,
		.subject = subject,
		.reader = { &snapshot->remains, subject->proc, snapshot->memory, snapshot->is_32_bit,
			    snapshot->stack_max ?: STACK_MAX, &snapshot->copies, &snapshot->walk },
		.in_namespace = fs_probe_inner_tid(subject->proc, subject->pid) != subject->pid,
	};
	FS_TRY(fs_proc_list(subject->pid, &taking.tids));
	FS_ARRAY_EACH(tid, &taking.tids)
		FS_TRY(add_thread(&taking, *tid));
	FS_TRY(stop_threads(&taking));
	FS_TRY(settle_threads(snapshot));
	FS_TRY(count_newcomers(&taking));
	if (!snapshot->threads.count || !fs_probe_memory_is_live(snapshot->memory))
		return fs_error_new(FS_GONE, "process %d changes too fast to be read", subject->pid);
	return settle_memory(&snapshot->remains);
}

struct fs_error *fs_snapshot_take(struct fs_snapshot *snapshot, struct fs_subject *subject,
				  struct fs_modules *modules)
{
	snapshot->remains.process.pid = subject->pid;
	snapshot->remains.process.started = subject->started;
	for (int tries = 1;; tries++) {
		pid_t reader = 0;
		empty(snapshot);
		FS_TRY(fs_subject_open_memory(subject, &snapshot->memory, &reader));
		snapshot->has_memory = true;
		snapshot->number++;
		snapshot->remains.process.died = fs_clock_boot();
		FS_AUTO(error) struct fs_error *error = take(snapshot, subject, reader, modules);
		if (!error)
			return NULL;
		/* After an exec, or with the tracer or a thread gone, what was read cannot be trusted. */
		fs_map_fini(&snapshot->histories);
		snapshot->code_key = 0;
		bool passing = error->code == FS_GONE || error->code == FS_UNAVAILABLE ||
			       !fs_probe_memory_is_live(snapshot->memory);
		if (!passing || tries == TAKING_TRIES)
			return fs_take(error);
		fs_packet_await(subject->pidfd, fs_clock_boot() + tries * FS_MILLISECOND);
	}
}

struct fs_error *fs_snapshot_load(struct fs_snapshot *snapshot, const struct fs_subject *subject,
				  struct fs_modules *modules)
{
	empty(snapshot);
	snapshot->remains.process.pid = subject->pid;
	return load_mappings(snapshot, fs_proc_live_thread(subject->pid), modules);
}

void fs_snapshot_fini(struct fs_snapshot *snapshot)
{
	empty(snapshot);
	fs_remains_close(&snapshot->remains);
	fs_live_space_close(&snapshot->live);
	fs_array_fini(&snapshot->threads);
	fs_map_fini(&snapshot->histories);
	fs_walk_fini(&snapshot->walk);
	snapshot->code_key = 0;
}

static bool read_any(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_snapshot *snapshot = context;
	struct fs_memory copies = fs_remains_memory(&snapshot->remains);
	return fs_memory_read(&copies, address, out, size) ||
	       (snapshot->has_memory && fs_read_at(snapshot->memory, out, size, address));
}

struct fs_memory fs_snapshot_memory(const struct fs_snapshot *snapshot)
{
	return (struct fs_memory){ .read = read_any, .context = snapshot };
}

struct fs_error *fs_snapshot_identify(const struct fs_snapshot *snapshot, struct fs_arena *arena,
				      Fs__ProcessIdentity **ret)
{
	const struct fs_capture_process *process = &snapshot->remains.process;
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, process_identity) &&
		((*ret)->program = fs_text_clean(arena, fs_path_name(process->executable), FS_MODULE_MAX)));
	(*ret)->pid = (uint32_t)process->pid;
	(*ret)->is_32_bit = snapshot->is_32_bit;
	return NULL;
}
