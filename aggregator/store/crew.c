#include "aggregator/store/crew.h"

#include <sys/resource.h>

#include "common/base/meter.h"

struct slot {
	bool is_made;
	struct fs_error *error;
	struct fs_meter before, after; /* of a helper */
};

struct run {
	const struct fs_crew *crew;
	size_t slot_count;
	pid_t caller;

	pthread_mutex_t mutex; /* guards all below, but for a slot that is being made or used */
	pthread_cond_t made, freed;
	size_t begun, used;
	bool has_failed, has_ended;
	struct fs_meter allowance;
	struct slot slots[FS_CREW_SLOTS];
};

struct helper {
	struct run *run;
	size_t maker;
	pthread_t thread;
};

static bool can_begin(const struct run *run)
{
	return !run->has_failed && run->begun < FS_MIN(run->crew->piece_count, run->used + run->slot_count);
}

/* Lets go of the mutex meanwhile. */
static void make_next(struct run *run, size_t maker)
{
	size_t piece = run->begun++, at = piece % run->slot_count;
	struct slot *slot = &run->slots[at];
	*slot = (struct slot){ .before = run->allowance, .after = run->allowance };
	pthread_mutex_unlock(&run->mutex);
	if (maker) {
		setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, (id_t)run->caller));
		fs_meter_run(&slot->after);
	}
	slot->error = run->crew->make(run->crew->context, maker, piece, at);
	if (maker)
		fs_meter_run(NULL);
	pthread_mutex_lock(&run->mutex);
	slot->is_made = true;
	run->has_failed |= !!slot->error;
	pthread_cond_signal(&run->made);
}

static void *help(void *context)
{
	const struct helper *helper = context;
	struct run *run = helper->run;
	FS_LOCK(&run->mutex);
	while (!run->has_ended) {
		if (can_begin(run))
			make_next(run, helper->maker);
		else
			pthread_cond_wait(&run->freed, &run->mutex);
	}
	return NULL;
}

/* Likewise. */
static struct fs_error *use_next(struct run *run)
{
	size_t at = run->used % run->slot_count;
	struct slot *slot = &run->slots[at];
	pthread_mutex_unlock(&run->mutex);
	fs_meter_absorb(&slot->before, &slot->after);
	struct fs_error *error = fs_take(slot->error) ?: run->crew->use(run->crew->context, run->used, at);
	pthread_mutex_lock(&run->mutex);
	slot->is_made = false;
	run->used++;
	run->allowance = fs_meter_share();
	pthread_cond_signal(&run->freed);
	return error;
}

static struct fs_error *lead(struct run *run)
{
	FS_LOCK(&run->mutex);
	struct fs_error *error = NULL;
	while (!error && run->used < run->crew->piece_count) {
		if (run->slots[run->used % run->slot_count].is_made)
			error = use_next(run);
		else if (can_begin(run))
			make_next(run, 0);
		else
			pthread_cond_wait(&run->made, &run->mutex);
	}
	run->has_ended = true;
	pthread_cond_broadcast(&run->freed);
	return error;
}

struct fs_error *fs_crew_run(const struct fs_crew *crew)
{
	struct run run = { .crew = crew,
			   .slot_count = crew->maker_count > 1 ? 2 * crew->maker_count : 1,
			   .caller = gettid(),
			   .mutex = PTHREAD_MUTEX_INITIALIZER,
			   .made = PTHREAD_COND_INITIALIZER,
			   .freed = PTHREAD_COND_INITIALIZER,
			   .allowance = fs_meter_share() };
	struct helper helpers[FS_CREW_MAKERS_MAX];
	size_t count = 1;
	for (; count < crew->maker_count; count++) {
		helpers[count] = (struct helper){ .run = &run, .maker = count };
		if (pthread_create(&helpers[count].thread, NULL, help, &helpers[count]) != 0)
			break;
	}
	struct fs_error *error = lead(&run);
	while (--count)
		pthread_join(helpers[count].thread, NULL);
	for (size_t i = 0; i < run.slot_count; i++)
		fs_error_free(run.slots[i].error);
	return error;
}
