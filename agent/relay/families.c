#include "agent/relay/internal.h"
#include "common/base/procfs.h"

/* Two catches that have one process report each of its events within this long of each other. */
#define ECHO_TIME (10 * FS_SECOND)

struct reporter {
	uint32_t subject; /* its PID */
	int64_t last_hit;
};

static struct subject *find_guardian(const struct job *job, const struct subject *subject)
{
	struct fs_proc_stat own, parents;
	if (fs_failed(fs_proc_stat((pid_t)subject->process->pid, &own)) ||
	    fs_failed(fs_proc_stat(own.parent, &parents)))
		return NULL;
	struct subject_key key = { own.parent, parents.started };
	struct subject *parent = fs_map_get(&job->subjects, &key, sizeof key);
	struct subject *guardian = parent && parent->guardian ? parent->guardian : parent;
	/* A start time is rounded down. In doubt the process gets a catch of its own. */
	return guardian && guardian->inspector && guardian->armed && own.started > guardian->armed ? guardian
												   : NULL;
}

struct fs_error *fs_families_adopt(struct job *job, struct subject *subject)
{
	subject->guardian = find_guardian(job, subject);
	if (!subject->guardian)
		return NULL;
	subject->begun = true;
	Fs__Progress armed = FS__PROGRESS__INIT;
	Fs__InspectEvent event = FS__INSPECT_EVENT__INIT;
	Fs__RelayEvent wrapper = FS__RELAY_EVENT__INIT;
	event.progress = &armed;
	wrapper.event = &event;
	wrapper.process = subject->process;
	FS_NEED(job->pids.count == FS_JOB_PIDS_MAX || fs_array_push(&job->pids, subject->process->pid));
	return fs_outbox_add(job, &wrapper);
}

void fs_families_orphan(struct job *job, const struct subject *guardian)
{
	FS_MAP_EACH(struct subject, subject, &job->subjects) {
		if (subject->guardian == guardian) {
			subject->guardian = NULL;
			subject->begun = false;
		}
	}
}

bool fs_families_is_echo(struct job *job, const struct subject *subject, const Fs__Hit *hit)
{
	struct reporter *reporter =
		fs_map_put(&job->reporters, &hit->crash->pid, sizeof hit->crash->pid, sizeof *reporter, NULL);
	if (!reporter)
		return false;
	if (reporter->subject && reporter->subject != subject->process->pid &&
	    hit->time_ns < reporter->last_hit + ECHO_TIME)
		return true;
	*reporter = (struct reporter){ subject->process->pid, hit->time_ns };
	return false;
}
