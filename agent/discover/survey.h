/*
 * Which of the host's processes are worth a look now. A young one may be about to exec, so it comes up in
 * every round; an old one in every tenth. Zeroed, a survey is ready for use.
 */
#pragma once

#include "common/base/map.h"
#include "common/base/procfs.h"

struct fs_survey {
	struct fs_map sightings; /* by PID */
	uint64_t round;
	pid_t last_pids[2]; /* the newest that had been given out, one and two rounds ago; 0 if unknown */
};

/* Replaces `out` with the processes that are due, or with all of them if `thorough`. Some may have ended. */
FS_MUST_CHECK struct fs_error *fs_survey_next(struct fs_survey *survey, bool thorough, fs_pids *out);
/* Once it is old, that process is due only in a thorough round. */
void fs_survey_dismiss(struct fs_survey *survey, pid_t pid);
void fs_survey_fini(struct fs_survey *survey);
