#include "aggregator/intake/catcher.h"

#include <semaphore.h>

#include "aggregator/sharing/filing.h"
#include "aggregator/sharing/mirror.h"
#include "common/base/health.h"
#include "common/base/log.h"

enum {
	INTERVAL_SECONDS = 2
};

struct fs_catcher {
	struct fs_intake *intake;
	pthread_t thread;
	sem_t stop;
};

static void look(struct fs_intake *intake)
{
	struct fs_library *library = intake->library;
	bool has_staged = false;
	FS_AUTO(error) struct fs_error *error = fs_mirror_has_staged(library->mirror, &has_staged);
	if (error)
		return; /* the store tells of that itself */
	error = fs_filing_check_rules(library) ?: fs_mirror_catch_up(library->mirror);
	fs_health_tell("crashes", error, FS_NEVER);
	if (!error && has_staged)
		error = fs_intake_recover(intake);
	if (!intake->stopping)
		fs_log_failure(FS_LOG_WARNING, "not_in_step", fs_take(error));
}

static void *run(void *context)
{
	struct fs_catcher *catcher = context;
	for (struct timespec until;; look(catcher->intake)) {
		clock_gettime(CLOCK_MONOTONIC, &until);
		until.tv_sec += INTERVAL_SECONDS;
		if (sem_clockwait(&catcher->stop, CLOCK_MONOTONIC, &until) == 0)
			return NULL;
	}
}

struct fs_error *fs_catcher_start(struct fs_intake *intake, struct fs_catcher **ret)
{
	*ret = NULL;
	if (!intake->library->mirror)
		return NULL;
	FS_AUTO(free) struct fs_catcher *catcher = malloc(sizeof *catcher);
	FS_NEED(catcher);
	catcher->intake = intake;
	sem_init(&catcher->stop, 0, 0);
	int result = pthread_create(&catcher->thread, NULL, run, catcher);
	if (result)
		return fs_error_os(result, "start the thread that fetches symbols");
	*ret = fs_take(catcher);
	return NULL;
}

void fs_catcher_stop(struct fs_catcher *catcher)
{
	if (!catcher)
		return;
	catcher->intake->stopping = true;
	sem_post(&catcher->stop);
	pthread_join(catcher->thread, NULL);
	sem_destroy(&catcher->stop);
	free(catcher);
}
