#include "aggregator/sharing/journal.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "aggregator/store/peers.h"
#include "common/base/file.h"
#include "common/base/log.h"

/* DAYS DAY marks that there are entries LINES DAY/TIME-ORIGIN-NUMBER, so that nothing need list them all. */
#define DAYS "audit/days/"
#define LINES "audit/lines/"
#define DAY "%06" PRId64
#define RETRY FS_SECOND

enum {
	WAITING_MAX = 100000
};

struct line {
	STAILQ_ENTRY(line) next;
	int64_t time;
	uint64_t number;
	char text[];
};

struct fs_journal {
	struct fs_store *store;
	atomic_uint_fast64_t count;
	pthread_t thread;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	STAILQ_HEAD(, line) lines;
	size_t waiting;
	bool closing;
};

struct fs_error *fs_journal_put(struct fs_store *store, int64_t time, const char *origin, uint64_t number,
				const char *line)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *day = fs_arena_printf(&arena, DAYS DAY, time / FS_DAY);
	const char *name = fs_arena_printf(&arena, LINES DAY "/%019" PRId64 "-%s-%010" PRIu64, time / FS_DAY,
					   time, origin, number);
	FS_NEED(day && name);
	const struct fs_peer_ops *peers = store->ops->peers;
	struct fs_error *error =
		peers->share(store, day, fs_bytes("", 0), FS_SHARE_ONCE)
			?: peers->share(store, name, fs_bytes(line, strlen(line)), FS_SHARE_LASTING);
	return error ? fs_error_wrap(error, "write the audit log") : NULL;
}

static struct fs_error *put(struct fs_journal *journal, int64_t time, uint64_t number, const char *text)
{
	struct fs_store *store = journal->store;
	return fs_journal_put(store, time, store->ops->peers->own_name(store), number, text);
}

struct fs_error *fs_journal_write(struct fs_journal *journal, const char *line)
{
	return put(journal, fs_clock_wall(), ++journal->count, line);
}

struct fs_error *fs_journal_note(struct fs_journal *journal, const char *text, bool at_once)
{
	FS_AUTO(free) struct line *line = malloc(sizeof *line + strlen(text) + 1);
	FS_NEED(line);
	*line = (struct line){ .time = fs_clock_wall(), .number = ++journal->count };
	memcpy(line->text, text, strlen(text) + 1);
	if (at_once && !fs_failed(put(journal, line->time, line->number, text)))
		return NULL;
	FS_LOCK(&journal->mutex);
	if (journal->waiting >= WAITING_MAX)
		return fs_error_new(FS_LIMIT,
				    "%d lines of the audit log wait for the store; more are only in our file",
				    WAITING_MAX);
	struct line *kept = fs_take(line);
	STAILQ_INSERT_TAIL(&journal->lines, kept, next);
	journal->waiting++;
	pthread_cond_signal(&journal->changed);
	return NULL;
}

static void drop_first(struct fs_journal *journal)
{
	struct line *line = STAILQ_FIRST(&journal->lines);
	STAILQ_REMOVE_HEAD(&journal->lines, next);
	journal->waiting--;
	free(line);
}

static void *write_behind(void *context)
{
	struct fs_journal *journal = context;
	FS_LOCK(&journal->mutex);
	for (;;) {
		const struct line *line = STAILQ_FIRST(&journal->lines);
		if (!line && journal->closing)
			return NULL;
		if (!line) {
			pthread_cond_wait(&journal->changed, &journal->mutex);
			continue;
		}
		pthread_mutex_unlock(&journal->mutex);
		bool failed = fs_log_failure(FS_LOG_WARNING, "audit_delayed",
					     put(journal, line->time, line->number, line->text));
		pthread_mutex_lock(&journal->mutex);
		if (!failed)
			drop_first(journal);
		else if (journal->closing)
			return NULL;
		else
			fs_wait_until(&journal->changed, &journal->mutex, fs_clock_boot() + RETRY);
	}
}

struct fs_error *fs_journal_open(struct fs_store *store, struct fs_journal **ret)
{
	*ret = NULL;
	if (!store->ops->peers)
		return NULL;
	FS_AUTO(free) struct fs_journal *journal = malloc(sizeof *journal);
	FS_NEED(journal);
	*journal = (struct fs_journal){ store, .mutex = PTHREAD_MUTEX_INITIALIZER,
					.changed = PTHREAD_COND_INITIALIZER };
	STAILQ_INIT(&journal->lines);
	int result = pthread_create(&journal->thread, NULL, write_behind, journal);
	if (result)
		return fs_error_os(result, "start the thread of the audit log");
	*ret = fs_take(journal);
	return NULL;
}

void fs_journal_close(struct fs_journal *journal)
{
	if (!journal)
		return;
	pthread_mutex_lock(&journal->mutex);
	journal->closing = true;
	pthread_cond_signal(&journal->changed);
	pthread_mutex_unlock(&journal->mutex);
	pthread_join(journal->thread, NULL);
	if (journal->waiting)
		fs_log(FS_LOG_ERROR, "audit_failed", "the last %zu lines are only in this aggregator's file",
		       journal->waiting);
	while (journal->waiting)
		drop_first(journal);
	free(journal);
}

/* NULL when memory runs out. */
static const char *lines_of(struct fs_arena *arena, const struct fs_shared_entry *day)
{
	return fs_arena_printf(arena, LINES "%s/", day->name + strlen(DAYS));
}

struct fs_error *fs_journal_print(struct fs_store *store)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries days = { 0 };
	FS_TRY(store->ops->peers->list_shared(store, DAYS, false, &arena, &days));
	FS_ARRAY_EACH(day, &days) {
		FS_AUTO(arena) struct fs_arena scratch = { 0 };
		FS_AUTO(array) fs_shared_entries lines = { 0 };
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		const char *prefix = lines_of(&scratch, day);
		FS_NEED(prefix);
		FS_TRY(store->ops->peers->list_shared(store, prefix, true, &scratch, &lines));
		FS_ARRAY_EACH(line, &lines)
			fs_buffer_printf(&text, "%.*s\n", (int)line->data.len, (const char *)line->data.data);
		FS_TRY(fs_buffer_check(&text) ?: fs_write_output(text.data, text.size));
	}
	return NULL;
}

struct fs_error *fs_journal_expire(struct fs_store *store, int64_t horizon)
{
	const struct fs_peer_ops *peers = store->ops->peers;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(array) fs_shared_entries days = { 0 };
	const char *first_kept = fs_arena_printf(&arena, DAYS DAY, FS_MAX(horizon, 0) / FS_DAY);
	FS_NEED(first_kept);
	FS_TRY(peers->list_shared(store, DAYS, false, &arena, &days));
	FS_ARRAY_EACH(day, &days) {
		const char *prefix = lines_of(&arena, day);
		FS_NEED(prefix);
		if (strcmp(day->name, first_kept) < 0)
			FS_TRY(peers->unshare(store, prefix) ?: peers->unshare(store, day->name));
	}
	return NULL;
}
