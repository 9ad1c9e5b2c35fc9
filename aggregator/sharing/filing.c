#include "aggregator/sharing/filing.h"

#include "aggregator/sharing/mirror.h"
#include "aggregator/store/peers.h"
#include "common/base/text.h"

#define LOCK "filing"
/* A lock takes a connection, so threads share one. Later ones take another, or it would never be free. */
#define TURN_OPEN (200 * FS_MILLISECOND)
#define REGROUPING_PATIENCE (10 * FS_MINUTE)

struct fs_filing_turn {
	struct fs_cluster_lock lock;
	int64_t began;
	unsigned holders;
};

struct fs_filing_turns {
	struct fs_store *store;
	struct fs_arena arena;
	const char *rules;	 /* NULL until they are noted */
	pthread_mutex_t opening; /* guards the next two, and is taken before `mutex` */
	int64_t failed;
	char failure[FS_ERROR_TEXT_MAX];
	pthread_mutex_t mutex;
	struct fs_filing_turn *latest; /* NULL if it is over */
};

struct fs_error *fs_filing_turns_open(struct fs_store *store, struct fs_library *library,
				      struct fs_filing_turns **ret)
{
	if (!store->ops->peers)
		return NULL;
	FS_NEED(*ret = library->turns = malloc(sizeof **ret));
	**ret = (struct fs_filing_turns){ store, .opening = PTHREAD_MUTEX_INITIALIZER,
					  .mutex = PTHREAD_MUTEX_INITIALIZER };
	return NULL;
}

void fs_filing_turns_close(struct fs_filing_turns *turns)
{
	if (turns)
		fs_arena_fini(&turns->arena);
	free(turns);
}

struct fs_error *fs_filing_note_rules(struct fs_library *library)
{
	struct fs_filing_turns *turns = library->turns;
	return turns ? turns->store->ops->get_rules(turns->store, &turns->arena, &turns->rules) : NULL;
}

struct fs_error *fs_filing_check_rules(struct fs_library *library)
{
	const struct fs_filing_turns *turns = library->turns;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *stored = "";
	if (!turns || !turns->rules)
		return NULL;
	FS_TRY(turns->store->ops->get_rules(turns->store, &arena, &stored));
	if (fs_equal(stored, turns->rules))
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_UNAVAILABLE,
			     "this aggregator takes no crash, as one that started later groups them by "
			     "other rules"),
		"give all the same version, --skip-function and --skip-module, and restart this one");
}

static bool join_turn(struct fs_filing_turns *turns, struct fs_filing_hold *out)
{
	FS_LOCK(&turns->mutex);
	out->turn =
		turns->latest && fs_clock_boot() < turns->latest->began + TURN_OPEN ? turns->latest : NULL;
	if (out->turn)
		out->turn->holders++;
	return out->turn;
}

static struct fs_error *begin_turn(struct fs_library *library, struct fs_filing_hold *out)
{
	struct fs_filing_turns *turns = library->turns;
	struct fs_store *store = turns->store;
	FS_NEED(out->turn = malloc(sizeof *out->turn));
	*out->turn = (struct fs_filing_turn){ .lock.store = store, .holders = 1 };
	FS_TRY(store->ops->peers->lock(store, LOCK, false, &out->turn->lock.lock));
	FS_TRY(fs_filing_check_rules(library) ?: fs_mirror_catch_up(library->mirror));
	FS_LOCK(&turns->mutex);
	out->turn->began = fs_clock_boot();
	turns->latest = out->turn;
	return NULL;
}

struct fs_error *fs_hold_for_filing(struct fs_library *library, struct fs_filing_hold *out)
{
	struct fs_filing_turns *turns = library->turns;
	pthread_rwlock_rdlock(&library->filing);
	out->library = library;
	if (!turns)
		return NULL;
	int64_t came = fs_clock_boot();
	FS_LOCK(&turns->opening);
	if (join_turn(turns, out))
		return NULL;
	/* Those who have waited for a failure do not each wait for their own. */
	if (turns->failed > came)
		return fs_error_new(FS_UNAVAILABLE, "%s", turns->failure);
	struct fs_error *error = begin_turn(library, out);
	if (!error)
		return NULL;
	turns->failed = fs_clock_boot();
	fs_error_format(error, turns->failure);
	fs_error_free(error);
	return fs_error_new(FS_UNAVAILABLE, "%s", turns->failure);
}

struct fs_error *fs_hold_for_regrouping(struct fs_library *library, const atomic_bool *stopping,
					struct fs_filing_hold *out)
{
	pthread_rwlock_wrlock(&library->filing);
	out->library = library;
	if (!library->turns)
		return NULL;
	return fs_cluster_lock(library->turns->store, LOCK, REGROUPING_PATIENCE, stopping, &out->lock)
		       ?: fs_filing_check_rules(library) ?: fs_mirror_catch_up(library->mirror);
}

static bool leave_turn(struct fs_filing_turns *turns, struct fs_filing_turn *turn)
{
	FS_LOCK(&turns->mutex);
	if (!--turn->holders && turns->latest == turn)
		turns->latest = NULL;
	return !turn->holders;
}

void fs_cleanup_filing_hold(struct fs_filing_hold *hold)
{
	if (!hold->library)
		return;
	if (hold->turn && leave_turn(hold->library->turns, hold->turn)) {
		fs_cleanup_cluster_lock(&hold->turn->lock);
		free(hold->turn);
	}
	fs_cleanup_cluster_lock(&hold->lock);
	pthread_rwlock_unlock(&hold->library->filing);
}
