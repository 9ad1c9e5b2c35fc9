#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <time.h>

#include "agent/discover/match.h"
#include "agent/relay/internal.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define MEASURING_TIME (200 * FS_MILLISECOND)

int fs_link_fd(const struct fs_link *link)
{
	return link ? link->roster_wanted : -1;
}

void fs_link_turn(struct fs_link *link, fs_list_processes_fn *list, void *context)
{
	eventfd_t count = 0;
	if (!link || eventfd_read(link->roster_wanted, &count) < 0)
		return;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__ProcessList processes = FS__PROCESS_LIST__INIT;
	struct fs_buffer packed = { 0 };
	packed.failed =
		fs_failed(list(context, &arena, &processes) ?: fs_message_pack(&processes.base, &packed));
	FS_LOCK(&link->mutex);
	fs_buffer_fini(&link->roster);
	link->roster = packed;
	link->roster_given += count;
	pthread_cond_broadcast(&link->changed);
}

struct fs_error *fs_roster_fetch(const struct job *job, struct fs_arena *arena, Fs__ProcessList **ret)
{
	struct fs_link *link = job->link;
	FS_LOCK(&link->mutex);
	uint64_t wanted = ++link->roster_asked;
	eventfd_write(link->roster_wanted, 1);
	while (link->roster_given < wanted) {
		if (link->closing || job->directive == ABANDON)
			return fs_error_new(FS_UNAVAILABLE, "the agent is stopping");
		pthread_cond_wait(&link->changed, &link->mutex);
	}
	FS_TRY(fs_buffer_check(&link->roster));
	return fs_message_unpack(arena, &fs__process_list__descriptor, link->roster.data, link->roster.size,
				 ret);
}

static bool read_stat(const Fs__WatchedProcess *process, struct fs_proc_stat *ret)
{
	return !fs_failed(fs_proc_stat((pid_t)process->pid, ret)) && ret->started == process->started_ns &&
	       (!ret->exiting || ret->threads > 1);
}

static bool fits(const Fs__WatchedProcess *process, const Fs__Order *order)
{
	const char *service = process->workload->service;
	if (*order->service)
		return fs_equal(order->service, service) || fnmatch(order->service, service, 0) == 0;
	if (!order->inspect)
		return true;
	const Fs__InspectTarget *target = order->inspect->target;
	if (target->pid)
		return target->pid == process->pid &&
		       (!target->started_ns || target->started_ns == process->started_ns);
	struct fs_proc_stat stat;
	struct fs_strings patterns = { (const char *[]){ target->name, NULL }, 1 };
	return read_stat(process, &stat) && fs_process_matches(&patterns, (pid_t)process->pid, stat.name);
}

void fs_roster_filter(Fs__ProcessList *list, const Fs__Order *order)
{
	size_t kept = 0;
	for (size_t i = 0; i < list->n_processes; i++)
		if (fits(list->processes[i], order))
			list->processes[kept++] = list->processes[i];
	list->n_processes = kept;
}

/* -1 if it has gone. */
static int64_t cpu_time(uint32_t pid)
{
	clockid_t clock;
	struct timespec time;
	if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return -1;
	return time.tv_sec * FS_SECOND + time.tv_nsec;
}

void fs_roster_measure(Fs__ProcessList *list)
{
	int64_t start = fs_clock_boot();
	for (size_t i = 0; i < list->n_processes; i++)
		list->processes[i]->cpu_ns = cpu_time(list->processes[i]->pid);
	if (list->n_processes)
		usleep(MEASURING_TIME / 1000);
	int64_t now = fs_clock_boot();
	size_t kept = 0;
	for (size_t i = 0; i < list->n_processes; i++) {
		Fs__WatchedProcess *process = list->processes[i];
		int64_t before = process->cpu_ns;
		struct fs_proc_stat stat;
		process->cpu_ns = cpu_time(process->pid);
		if (before < 0 || process->cpu_ns < 0 || !read_stat(process, &stat))
			continue;
		process->cpu_percent = 100.0 * (double)(process->cpu_ns - before) / (double)(now - start);
		process->threads = stat.threads;
		process->age_ns = now - process->started_ns;
		list->processes[kept++] = process;
	}
	list->n_processes = kept;
}

struct fs_error *fs_roster_publish(struct job *job, const Fs__ProcessList *list)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	for (size_t i = 0; i < list->n_processes; i++)
		fs_buffer_printf(&text, "%u %" PRId64 "\n", list->processes[i]->pid,
				 list->processes[i]->started_ns);
	FS_TRY(fs_buffer_check(&text));
	if (job->roster < 0)
		return fs_file_in_memory(text.data, text.size, &job->roster);
	/* A reader that meets it half-written misses a process, and looks again. No line can become
	 * another's. */
	if (ftruncate(job->roster, 0) < 0 || lseek(job->roster, 0, SEEK_SET) < 0)
		return fs_error_os(errno, "empty the roster");
	return fs_write_all(job->roster, text.data, text.size);
}
