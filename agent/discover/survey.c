#include "agent/discover/survey.h"

enum {
	YOUNG_ROUNDS = 10,
	OLD_INTERVAL = 10
};

struct sighting {
	uint64_t first, last; /* rounds */
	bool is_dismissed;
};

struct fs_error *fs_survey_next(struct fs_survey *survey, bool thorough, fs_pids *out)
{
	FS_TRY(fs_proc_list(0, out));
	uint64_t round = ++survey->round;
	size_t due = 0;
	FS_ARRAY_EACH(pid, out) {
		struct sighting *sighting =
			fs_map_put(&survey->sightings, pid, sizeof *pid, sizeof *sighting, NULL);
		FS_NEED(sighting);
		*sighting = (struct sighting){ sighting->first ?: round, round, sighting->is_dismissed };
		if (thorough || round - sighting->first < YOUNG_ROUNDS ||
		    (!sighting->is_dismissed && (round + (uint64_t)*pid) % OLD_INTERVAL == 0))
			out->items[due++] = *pid;
	}
	out->count = due;
	FS_MAP_EACH(struct sighting, sighting, &survey->sightings)
		if (sighting->last != round)
			fs_map_remove(&survey->sightings, sighting);
	return NULL;
}

void fs_survey_dismiss(struct fs_survey *survey, pid_t pid)
{
	struct sighting *sighting = fs_map_get(&survey->sightings, &pid, sizeof pid);
	/* On older kernels a program that the kernel starts begins as one of its threads. */
	if (sighting && sighting->last - sighting->first >= YOUNG_ROUNDS)
		sighting->is_dismissed = true;
}

void fs_survey_fini(struct fs_survey *survey)
{
	fs_map_fini(&survey->sightings);
}
