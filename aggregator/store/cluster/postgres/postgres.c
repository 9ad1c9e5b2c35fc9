#include "aggregator/store/cluster/postgres/postgres.h"

#include <stdatomic.h>

#include "common/base/hash.h"

/* More of these than PostgreSQL has cores would only wait there, each with a process of its own. */
enum {
	DELIVERIES_MAX = 8,
	GLANCES_MAX = 4,
	IDLE_MAX = 16,
};

struct fs_postgres {
	struct fs_postgres_settings settings;
	atomic_bool is_outdated;
	pthread_mutex_t mutex;
	struct fs_pg *idle[IDLE_MAX];
	size_t idle_count;
	struct turnstile {
		unsigned left;
		pthread_cond_t freed;
	} deliveries, glances;
};

struct fs_error *fs_postgres_open(const struct fs_postgres_settings *settings, struct fs_postgres **ret)
{
	FS_TRY(fs_pg_check_settings(settings));
	FS_AUTO(postgres) struct fs_postgres *postgres = malloc(sizeof *postgres);
	FS_NEED(postgres);
	*postgres = (struct fs_postgres){ .settings = *settings,
					  .mutex = PTHREAD_MUTEX_INITIALIZER,
					  .deliveries = { DELIVERIES_MAX, PTHREAD_COND_INITIALIZER },
					  .glances = { GLANCES_MAX, PTHREAD_COND_INITIALIZER } };
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	FS_TRY(fs_pg_connect(settings, &pg));
	FS_TRY(fs_postgres_migrate(pg));
	fs_postgres_give_back(postgres, fs_take(pg));
	*ret = fs_take(postgres);
	return NULL;
}

void fs_postgres_close(struct fs_postgres *postgres)
{
	while (postgres && postgres->idle_count)
		fs_pg_close(postgres->idle[--postgres->idle_count]);
	free(postgres);
}

static struct fs_pg *take_idle(struct fs_postgres *postgres)
{
	FS_LOCK(&postgres->mutex);
	return postgres->idle_count ? postgres->idle[--postgres->idle_count] : NULL;
}

struct fs_error *fs_postgres_take(struct fs_postgres *postgres, struct fs_pg **ret)
{
	while ((*ret = take_idle(postgres)) && !fs_pg_is_sound(*ret))
		fs_pg_close(*ret);
	return *ret ? NULL : fs_pg_connect(&postgres->settings, ret);
}

void fs_postgres_give_back(struct fs_postgres *postgres, struct fs_pg *pg)
{
	FS_AUTO(pg) struct fs_pg *spare = pg;
	pg->db.deadline = 0;
	pg->patience = FS_PG_PATIENCE;
	pg->excludes = false;
	FS_LOCK(&postgres->mutex);
	if (!pg->is_broken && PQtransactionStatus(pg->db.handle) == PQTRANS_IDLE &&
	    postgres->idle_count < IDLE_MAX)
		postgres->idle[postgres->idle_count++] = fs_take(spare);
}

struct fs_error *fs_postgres_check_version(struct fs_postgres *postgres, struct fs_db *db)
{
	struct fs_error *error = fs_postgres_read_version(db, &(int64_t){ 0 });
	if (error && error->code != FS_UNSUPPORTED)
		return error;
	postgres->is_outdated = error;
	if (error)
		error->code = FS_UNAVAILABLE;
	return error;
}

/* NULL where the aggregator's threads are few enough. */
static struct turnstile *turnstile_of(struct fs_postgres *postgres, enum fs_transaction kind)
{
	return kind == FS_WRITE_DELIVERY ? &postgres->deliveries
	       : kind == FS_GLANCE	 ? &postgres->glances
					 : NULL;
}

static struct fs_error *enter(struct fs_postgres *postgres, struct turnstile *turnstile)
{
	if (!turnstile)
		return NULL;
	int64_t deadline = fs_clock_boot() + FS_PG_PATIENCE;
	FS_LOCK(&postgres->mutex);
	while (!turnstile->left)
		if (!fs_wait_until(&turnstile->freed, &postgres->mutex, deadline) && !turnstile->left)
			return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "PostgreSQL does not keep up"),
					       "check its load, and what holds locks there");
	turnstile->left--;
	return NULL;
}

static void leave(struct fs_postgres *postgres, struct turnstile *turnstile)
{
	if (!turnstile)
		return;
	FS_LOCK(&postgres->mutex);
	turnstile->left++;
	pthread_cond_signal(&turnstile->freed);
}

/* An aggregator that stalls in a write would keep all others waiting, so the server ends it. */
#define BEGIN_WRITING "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '15s'; "

static struct fs_error *start(struct fs_pg *pg, enum fs_transaction kind, int64_t deadline)
{
	int space = pg->lock_space;
	pg->db.deadline = deadline;
	pg->excludes = kind == FS_WRITE_COMMON || kind == FS_WRITE_ALL;
	switch (kind) {
	case FS_READ:
		return fs_pg_script(
			pg,
			"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = %d",
			deadline ? FS_MAX(fs_poll_timeout(deadline), 1) : 0);
	case FS_WRITE_DELIVERY:
		return fs_pg_script(pg, BEGIN_WRITING "SELECT pg_advisory_xact_lock_shared(%d, %d)", space,
				    FS_PG_LOCK_WRITING);
	case FS_WRITE_COMMON:
		return fs_pg_script(
			pg,
			BEGIN_WRITING
			"SELECT pg_advisory_xact_lock_shared(%d, %d); SELECT pg_advisory_xact_lock(%d, %d)",
			space, FS_PG_LOCK_WRITING, space, FS_PG_LOCK_COMMON);
	case FS_WRITE_ALL:
		return fs_pg_script(pg, BEGIN_WRITING "SELECT pg_advisory_xact_lock(%d, %d)", space,
				    FS_PG_LOCK_WRITING);
	default:
		return NULL;
	}
}

struct fs_error *fs_postgres_begin(struct fs_postgres *postgres, enum fs_transaction kind, int64_t deadline,
				   struct fs_db **ret)
{
	struct fs_pg *pg = NULL;
	FS_TRY(enter(postgres, turnstile_of(postgres, kind)));
	struct fs_error *error = fs_postgres_take(postgres, &pg);
	if (error) {
		leave(postgres, turnstile_of(postgres, kind));
		return error;
	}
	*ret = &pg->db;
	FS_TRY(postgres->is_outdated ? fs_postgres_check_version(postgres, *ret) : NULL);
	return start(pg, kind, deadline);
}

/* PostgreSQL would answer the COMMIT of a failed transaction with a rollback, and no error. */
static struct fs_error *commit(struct fs_pg *pg)
{
	return PQtransactionStatus(pg->db.handle) == PQTRANS_INTRANS
		       ? fs_pg_script(pg, "COMMIT")
		       : fs_error_new(FS_UNAVAILABLE, "PostgreSQL has ended the transaction");
}

struct fs_error *fs_postgres_end(struct fs_postgres *postgres, enum fs_transaction kind, struct fs_db *db,
				 struct fs_error *error)
{
	struct fs_pg *pg = (struct fs_pg *)db;
	db->deadline = 0;
	if (kind != FS_GLANCE && !error)
		error = commit(pg);
	else if (kind != FS_GLANCE && !pg->is_broken)
		fs_error_free(fs_pg_script(pg, "ROLLBACK"));
	fs_postgres_give_back(postgres, pg);
	leave(postgres, turnstile_of(postgres, kind));
	return error;
}

/* Two with one key only wait for each other. */
static int key_of(const void *data, size_t size)
{
	struct fs_hash hash = fs_hash_bytes(data, size);
	return (int)(fs_hash_short(&hash) % (INT32_MAX - FS_PG_LOCK_SCHEMA)) + 1;
}

/* Their keys are negative. The run's comes first, and then those of the names in ascending order. */
struct fs_error *fs_postgres_lock_host(struct fs_db *db, const struct fs_delivery *delivery)
{
	const Fs__Batch *batch = delivery->batch;
	const char *one = (batch ? batch->host : delivery->status->host)->name;
	const char *other = delivery->status ? delivery->status->host->name : one;
	int first = -key_of(one, strlen(one)), second = -key_of(other, strlen(other));
	return fs_db_run(
		db,
		"SELECT count(pg_advisory_xact_lock(?1::int4, key::int4)) FROM unnest(ARRAY[?2, ?3, ?4]) AS "
		"key",
		FS_VALUES(FS_INT(((struct fs_pg *)db)->lock_space),
			  FS_INT(batch ? -key_of(batch->run.data, batch->run.len) : FS_MIN(first, second)),
			  FS_INT(FS_MIN(first, second)), FS_INT(FS_MAX(first, second))));
}

struct fs_error *fs_postgres_lock(struct fs_postgres *postgres, const char *name, bool is_exclusive,
				  struct fs_pg **ret)
{
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	FS_TRY(fs_postgres_take(postgres, &pg));
	struct fs_error *error =
		fs_pg_script(pg, "SELECT pg_advisory_lock%s(%d, %d)", is_exclusive ? "" : "_shared",
			     pg->lock_space, FS_PG_LOCK_SCHEMA + key_of(name, strlen(name)));
	if (error)
		return fs_error_wrap(error, "wait for the lock '%s'", name);
	*ret = fs_take(pg);
	return NULL;
}

void fs_postgres_unlock(struct fs_postgres *postgres, struct fs_pg *holder)
{
	if (!holder)
		return;
	holder->is_broken |= fs_failed(fs_pg_script(holder, "SELECT pg_advisory_unlock_all()"));
	fs_postgres_give_back(postgres, holder);
}
