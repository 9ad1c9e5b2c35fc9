/*
 * The ptrace sampler. A sweep looks at each process in turn, and has the tracer copy those threads that are
 * running and have used a period of CPU time since their last sample. The agent never waits for the answer.
 */
#include <errno.h>
#include <sys/socket.h>

#include "agent/capture/probe.h"
#include "agent/trace/access.h"
#include "agent/trace/client.h"
#include "agent/watch/internal.h"
#include "common/base/file.h"
#include "common/base/log.h"

#define TURN_TIME (5 * FS_MILLISECOND)
/* It doubles with each refusal in a row, to over a second. */
#define FIRST_RETRY_INTERVAL (10 * FS_MILLISECOND)
/* For a process that runs and is not sampled: it may have become another program. */
#define MAPPINGS_INTERVAL (250 * FS_MILLISECOND)
/* One stack stands for no more CPU time than this. */
#define WEIGHT_MAX FS_SECOND
/* Sweeps are put off so that the agent spends one part in this many on them, after a burst. */
#define EFFORT_SHARE 20
#define EFFORT_BURST (2 * FS_SECOND)

struct polled_thread {
	int64_t cpu;  /* when it was last looked at */
	int64_t owed; /* that no sample stands for yet */
	uint64_t look;
	int64_t kernel_time; /* when it was last chosen */
	int64_t kernel_owed; /* that no sample in a system call stands for yet */
};

static int64_t own_cpu(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * FS_SECOND + time.tv_nsec;
}

static void disconnect(struct poller *poller)
{
	if (poller->connected)
		close(poller->socket);
	if (poller->asked)
		close(poller->memory);
	poller->connected = false;
	poller->asked = 0;
}

void fs_polling_stop(struct fs_watch *watch)
{
	disconnect(&watch->poller);
	fs_array_fini(&watch->poller.due);
}

static bool connect_tracer(struct fs_watch *watch)
{
	struct poller *poller = &watch->poller;
	if (poller->connected)
		return true;
	fs_crashes_need_tracer(watch);
	if (!watch->tracer.pid || fs_failed(fs_tracer_connect_own(&watch->tracer, &poller->socket)))
		return false;
	poller->connected = true;
	if (fs_failed(fs_watch_wake_on(watch, poller->socket, WAKE_POLLER)))
		disconnect(poller);
	return poller->connected;
}

static struct fs_error *account(struct fs_watch *watch, struct process *process)
{
	struct fs_profile *profile = NULL;
	FS_TRY(fs_process_refresh(watch, process));
	FS_TRY(fs_sampling_profile(watch, &process->workload, &profile));
	profile->message->unsampled_ns += process->polled.unsampled;
	process->polled.unsampled = 0;
	return NULL;
}

void fs_polling_account(struct fs_watch *watch, struct process *process)
{
	if (process->polled.unsampled && process->target.executable)
		fs_log_failure(FS_LOG_WARNING, "sample_failed", account(watch, process));
}

/* No record tells of a mapping or an exec. */
static struct fs_error *update_mappings(struct fs_watch *watch, struct process *process)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	process->polled.mapped = fs_clock_boot();
	FS_TRY(fs_proc_read(fs_proc_live_thread(process->pid), "maps", &text));
	uint64_t key = 0;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)text.data; fs_proc_next_mapping(&rest, &mapping);)
		key = fs_target_mix(key, &mapping);
	if (!key)
		return fs_error_new(FS_GONE, "process %d has ended", process->pid);
	if (key == process->polled.code_key && process->target.executable)
		return NULL;
	process->polled.code_key = key;
	fs_stack_areas_fini(&process->stack_areas);
	return fs_process_load(watch, process);
}

static void refuse(struct fs_watch *watch, struct process *process, struct fs_error *error)
{
	if (error->code == FS_GONE) {
		fs_error_free(error);
		return;
	}
	/* An inspection has a thread for a moment, so a few refusals mean little and must cost little. */
	unsigned doublings = FS_MIN(process->polled.refusals, LASTING_REFUSALS - 1);
	process->polled.not_before = fs_clock_boot() + (FIRST_RETRY_INTERVAL << doublings);
	if (++process->polled.refusals == LASTING_REFUSALS)
		fs_status_note(watch->sampling_problem, "sampling_failed", error);
	else
		fs_error_free(error);
}

/* Then the time that it had used at our first look is not ours to account for. */
static bool is_older_than_sampler(const struct fs_watch *watch, const struct process *process)
{
	return process->started < watch->poller.began;
}

static void owe_kernel_time(struct polled_thread *thread, int64_t total)
{
	/* At first, most of it may be from before the sampler. */
	int64_t used = thread->kernel_time ? total - thread->kernel_time : FS_MIN(total, thread->owed);
	thread->kernel_owed = FS_MIN(thread->kernel_owed + used, WEIGHT_MAX);
	thread->kernel_time = total;
}

static struct fs_error *choose_threads(const struct fs_watch *watch, struct process *process, int proc,
				       struct fs_visit_request *out)
{
	struct polled *polled = &process->polled;
	FS_AUTO(array) fs_pids tids = { 0 };
	FS_TRY(fs_proc_list(process->pid, &tids));
	polled->looks++;
	FS_ARRAY_EACH(tid, &tids) {
		struct fs_thread_clock clock;
		struct fs_proc_stat stat;
		if (!fs_probe_clock(proc, *tid, &clock))
			continue;
		struct polled_thread *thread =
			fs_map_put(&polled->threads, tid, sizeof *tid, sizeof *thread, NULL);
		FS_NEED(thread);
		int64_t used = polled->looks == 1 && is_older_than_sampler(watch, process)
				       ? 0
				       : FS_MAX(clock.cpu - thread->cpu, 0);
		thread->cpu = clock.cpu;
		thread->owed = FS_MIN(thread->owed + used, WEIGHT_MAX);
		thread->look = polled->looks;
		if (!used || thread->owed < watch->period / 2 || out->count == FS_VISITS_MAX ||
		    !fs_probe_stat(proc, *tid, &stat) || !stat.running)
			continue;
		out->tids[out->count++] = *tid;
		owe_kernel_time(thread, stat.kernel_time);
	}
	FS_MAP_EACH(struct polled_thread, thread, &polled->threads)
		if (thread->look != polled->looks)
			fs_map_remove(&polled->threads, thread);
	return NULL;
}

/* Whether it has run since the last look. */
static bool note_cpu(const struct fs_watch *watch, struct process *process)
{
	struct polled *polled = &process->polled;
	int64_t cpu = fs_probe_process_cpu(process->pid);
	if (cpu <= polled->cpu || !fs_process_is_alive(process))
		return false;
	polled->unsampled += polled->cpu || !is_older_than_sampler(watch, process) ? cpu - polled->cpu : 0;
	polled->cpu = cpu;
	return true;
}

static struct fs_error *look_at(struct fs_watch *watch, struct process *process)
{
	struct poller *poller = &watch->poller;
	int64_t now = fs_clock_boot();
	process->polled.has_run |= note_cpu(watch, process);
	if (process->polled.has_run && now - process->polled.mapped >= MAPPINGS_INTERVAL)
		fs_error_free(update_mappings(watch, process));
	if (!process->polled.has_run || now < process->polled.not_before)
		return NULL;
	process->polled.has_run = false;

	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int proc = open(fs_proc_path(path, process->pid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct fs_service_request request = { FS_SERVICE_FORMAT, FS_SERVICE_VISIT, process->pid,
					      .started = process->started };
	request.visit.stack_max = fs_windows_fixed(watch->settings);
	if (process->target.executable && !fs_failed(fs_process_refresh(watch, process)) && process->plan_key)
		request.visit.plan = process->runtimes.plan;
	poller->asked_key = request.visit.plan.head_reads ? process->plan_key : 0;
	FS_TRY(choose_threads(watch, process, proc, &request.visit));
	if (!request.visit.count || !connect_tracer(watch))
		return NULL;
	request.reader = request.visit.tids[0];
	FS_AUTO(fd) int memory = open(fs_proc_path(path, request.reader, "mem"), O_RDONLY | O_CLOEXEC);
	if (memory < 0)
		return errno == ENOENT || errno == ESRCH ? NULL : fs_access_explain(process->pid, errno);
	if (!fs_packet_send(poller->socket, &request, sizeof request, NULL, MSG_DONTWAIT)) {
		disconnect(poller);
		return NULL;
	}
	poller->asked = process->pid;
	poller->asked_started = process->started;
	poller->memory = fs_take_fd(&memory);
	return NULL;
}

static struct fs_error *count(struct fs_watch *watch, struct process *process,
			      const struct fs_visited *visited)
{
	const struct fs_visit_record *copy = &visited->record;
	struct polled_thread *thread = fs_map_get(&process->polled.threads, &copy->tid, sizeof copy->tid);
	/* One that has fallen asleep meanwhile did not spend its time there. */
	if (!thread || copy->outcome != FS_VISIT_COPIED ||
	    fs_system_call_interrupted(&copy->registers).number >= 0)
		return NULL;
	int64_t periods = FS_MAX((thread->owed + watch->period / 2) / watch->period, 1);
	/* Nor did one that has been woken and queues for a CPU: calls get no more than its time in the
	 * kernel. */
	if (fs_system_call_is_in_any(&copy->registers)) {
		periods = FS_MIN(periods, (thread->kernel_owed + watch->period / 2) / watch->period);
		if (periods <= 0)
			return NULL;
		thread->kernel_owed -= periods * watch->period;
	}
	struct fs_record record = {
		.kind = FS_RECORD_SAMPLE, .pid = process->pid, .tid = copy->tid, .time = fs_clock_boot()
	};
	record.sample.has_registers = true;
	record.sample.registers = fs_registers_from_ptrace(&copy->registers);
	record.sample.stack = visited->memory[0];
	record.sample.chain = (struct fs_sampled_chain){ .key = watch->poller.asked_key,
							 .words = visited->chain,
							 .count = copy->chain_words };
	FS_TRY(fs_sampling_count(watch, process, &record, (uint64_t)periods));
	thread->owed -= periods * watch->period;
	process->polled.unsampled -= periods * watch->period;
	return NULL;
}

static struct fs_error *take_answer(struct fs_watch *watch, struct process *process,
				    const struct fs_service_answer *answer,
				    const struct fs_descriptors *files)
{
	if (answer->error || !files->count)
		return fs_tracer_explain(&(struct fs_tracer_message){ .pid = process->pid,
								      .error = answer->error ?: EMFILE,
								      .other_tracer = answer->other_tracer });
	process->polled.refusals = 0;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_visits visits = { 0 };
	FS_TRY(fs_visits_read(files->fds[0], &arena, &visits));
	FS_TRY(update_mappings(watch, process));
	if (!fs_probe_memory_is_live(watch->poller.memory))
		return NULL; /* the mappings may be those of another program */
	FS_ARRAY_EACH(visited, &visits)
		FS_TRY(count(watch, process, visited));
	return NULL;
}

static void receive(struct fs_watch *watch)
{
	struct poller *poller = &watch->poller;
	struct fs_service_answer answer;
	FS_AUTO(descriptors) struct fs_descriptors files = { 0 };
	enum fs_arrival arrival = fs_packet_receive(poller->socket, &answer, sizeof answer, &files, 0);
	if (arrival == FS_PEER_GONE)
		disconnect(poller);
	if (arrival != FS_ARRIVED || !poller->asked)
		return;
	struct process *process = fs_process_get(watch, poller->asked);
	struct fs_error *error = process && process->started == poller->asked_started
					 ? take_answer(watch, process, &answer, &files)
					 : NULL;
	if (error)
		refuse(watch, process, error);
	close(poller->memory);
	poller->asked = 0;
}

static void begin_sweep(struct fs_watch *watch, int64_t now)
{
	struct poller *poller = &watch->poller;
	poller->next_sweep = FS_MAX(poller->next_sweep + watch->period, now + watch->period / 2);
	poller->sweeps++;
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (!fs_array_push(&poller->due, process->pid))
			break;
}

int64_t fs_polling_turn(struct fs_watch *watch)
{
	struct poller *poller = &watch->poller;
	if (!poller->is_on)
		return FS_NEVER;
	int64_t now = fs_clock_boot(), effort = -own_cpu();
	poller->began = poller->began ?: now;
	if (poller->connected)
		receive(watch);
	if (!poller->asked && !poller->due.count && now >= FS_MAX(poller->next_sweep, poller->paid_until))
		begin_sweep(watch, now);
	while (!poller->asked && poller->due.count && fs_clock_boot() - now < TURN_TIME) {
		struct process *process = fs_process_get(watch, poller->due.items[--poller->due.count]);
		struct fs_error *error = process && !process->ended ? look_at(watch, process) : NULL;
		if (error)
			refuse(watch, process, error);
	}
	effort += own_cpu();
	poller->paid_until = FS_MAX(poller->paid_until, now - EFFORT_BURST) + effort * EFFORT_SHARE;
	if (poller->asked)
		return FS_NEVER;
	return poller->due.count ? now : FS_MAX(poller->next_sweep, poller->paid_until);
}

unsigned fs_polling_rate(struct fs_watch *watch)
{
	struct poller *poller = &watch->poller;
	int64_t now = fs_clock_boot(), elapsed = now - poller->counted_since;
	if (elapsed >= FS_SECOND) {
		poller->rate =
			poller->counted_since ? (unsigned)FS_MAX(poller->sweeps * FS_SECOND / elapsed, 1) : 0;
		poller->counted_since = now;
		poller->sweeps = 0;
	}
	return poller->rate ?: (unsigned)watch->settings->hz;
}
