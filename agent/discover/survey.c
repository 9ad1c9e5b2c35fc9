#include "agent/discover/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum {
	YOUNG_ROUNDS = 10,
	OLD_INTERVAL = 10,
	PROBES_MAX = 256,
};

struct sighting {
	pid_t pid;
	uint64_t first, last; /* rounds */
	bool is_dismissed;
};

/* 0 if the kernel does not tell. */
static pid_t read_last_pid(void)
{
	char text[16] = "";
	FS_AUTO(fd) int fd = open("/proc/sys/kernel/ns_last_pid", O_RDONLY | O_CLOEXEC);
	return fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
}

static struct fs_error *sight(struct fs_survey *survey, pid_t pid, bool is_new)
{
	struct sighting *sighting = fs_map_put(&survey->sightings, &pid, sizeof pid, sizeof *sighting, NULL);
	FS_NEED(sighting);
	if (is_new || !sighting->first)
		*sighting = (struct sighting){ pid, .first = survey->round };
	sighting->last = survey->round;
	return NULL;
}

static struct fs_error *list_all(struct fs_survey *survey, pid_t last, fs_pids *scratch)
{
	pid_t before = survey->last_pids[0];
	FS_TRY(fs_proc_list(0, scratch));
	FS_ARRAY_EACH(pid, scratch)
		FS_TRY(sight(survey, *pid, before && *pid > before && *pid <= last));
	FS_MAP_EACH(struct sighting, sighting, &survey->sightings)
		if (sighting->last != survey->round)
			fs_map_remove(&survey->sightings, sighting);
	return NULL;
}

/*
 * PIDs are given out in order, and listing /proc is dear. Each is tried twice, as a process has its PID a
 * moment before it can be found. No signal is sent: the call only tells a process from a thread, or from
 * nothing.
 */
static struct fs_error *find_newcomers(struct fs_survey *survey, pid_t last)
{
	for (pid_t pid = survey->last_pids[1] + 1; pid <= last; pid++)
		if (tgkill(pid, pid, 0) == 0 || errno != ESRCH)
			FS_TRY(sight(survey, pid, pid > survey->last_pids[0]));
	return NULL;
}

static bool is_due(const struct sighting *sighting, uint64_t round)
{
	return round - sighting->first < YOUNG_ROUNDS ||
	       (!sighting->is_dismissed && (round + (uint64_t)sighting->pid) % OLD_INTERVAL == 0);
}

struct fs_error *fs_survey_next(struct fs_survey *survey, bool thorough, fs_pids *out)
{
	pid_t last = read_last_pid(), *before = survey->last_pids;
	bool are_few =
		before[1] && before[1] <= before[0] && before[0] <= last && last - before[1] <= PROBES_MAX;
	bool lists = ++survey->round % OLD_INTERVAL == 0 || thorough || !are_few;
	FS_TRY(lists ? list_all(survey, last, out) : find_newcomers(survey, last));
	before[1] = before[0];
	before[0] = last;
	out->count = 0;
	FS_MAP_EACH(const struct sighting, sighting, &survey->sightings)
		FS_NEED(!(thorough || is_due(sighting, survey->round)) || fs_array_push(out, sighting->pid));
	return NULL;
}

void fs_survey_dismiss(struct fs_survey *survey, pid_t pid)
{
	struct sighting *sighting = fs_map_get(&survey->sightings, &pid, sizeof pid);
	/* On older kernels a program that the kernel starts begins as one of its threads. */
	if (sighting && survey->round - sighting->first >= YOUNG_ROUNDS)
		sighting->is_dismissed = true;
}

void fs_survey_fini(struct fs_survey *survey)
{
	fs_map_fini(&survey->sightings);
}
