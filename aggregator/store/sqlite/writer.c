#include "aggregator/store/sqlite/writer.h"

#include "common/base/text.h"

enum {
	GROUP_MAX = 32 /* half of the threads that ingest, so that the others decode while the disk syncs */
};

/* On the stack of the thread that waits for it. */
struct fs_waiting_put {
	const struct fs_delivery *delivery;
	struct fs_receipt *receipt;
	struct fs_error *error;
	STAILQ_ENTRY(fs_waiting_put) next;
	pthread_cond_t changed;
	bool leads, is_done;
};

struct fs_error *fs_writer_open(struct fs_writer *writer, const char *path)
{
	pthread_mutex_init(&writer->mutex, NULL);
	pthread_mutex_init(&writer->line_mutex, NULL);
	STAILQ_INIT(&writer->line);
	/* Its statistics put one lock round every allocation. Only the first opening can change this. */
	sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
	FS_TRY(fs_db_open(path, &writer->db));
	FS_TRY(fs_sqlite_migrate(writer->db));
	fs_checkpoints_start(&writer->checkpoints, writer->db);
	return NULL;
}

void fs_writer_close(struct fs_writer *writer)
{
	fs_checkpoints_stop(&writer->checkpoints);
	fs_db_close(writer->db);
}

/* True if the caller is to write the line; false once another has written its delivery. */
static bool await_turn(struct fs_writer *writer, struct fs_waiting_put *put)
{
	FS_LOCK(&writer->line_mutex);
	STAILQ_INSERT_TAIL(&writer->line, put, next);
	put->leads = !writer->has_leader;
	writer->has_leader = true;
	while (!put->leads && !put->is_done)
		pthread_cond_wait(&put->changed, &writer->line_mutex);
	return put->leads;
}

static struct fs_waiting_put *take_next(struct fs_writer *writer, struct fs_waiting_puts *group)
{
	FS_LOCK(&writer->line_mutex);
	struct fs_waiting_put *put = STAILQ_FIRST(&writer->line);
	if (put) {
		STAILQ_REMOVE_HEAD(&writer->line, next);
		STAILQ_INSERT_TAIL(group, put, next);
	}
	return put;
}

/* The first always joins the group. */
static struct fs_error *write_together(struct fs_writer *writer, struct fs_waiting_puts *group)
{
	struct fs_waiting_put *put = take_next(writer, group);
	struct fs_error *error = fs_db_begin(writer->db, "BEGIN IMMEDIATE");
	for (unsigned count = 1; !error && put; count++) {
		error = fs_sqlite_put(writer->db, put->delivery, put->receipt);
		put = error || count == GROUP_MAX ? NULL : take_next(writer, group);
	}
	return fs_db_finish(writer->db, error);
}

/* Savepoints would spare this, but copy each page that each delivery changes. */
static void write_apart(struct fs_db *db, struct fs_waiting_puts *group)
{
	for (struct fs_waiting_put *put = STAILQ_FIRST(group); put; put = STAILQ_NEXT(put, next)) {
		fs_receipt_fini(put->receipt);
		*put->receipt = (struct fs_receipt){ 0 };
		put->error = fs_db_finish(db, fs_db_begin(db, "BEGIN IMMEDIATE")
						      ?: fs_sqlite_put(db, put->delivery, put->receipt));
	}
}

static void write_line(struct fs_writer *writer, struct fs_waiting_puts *group)
{
	FS_LOCK(&writer->mutex);
	FS_AUTO(error) struct fs_error *error = write_together(writer, group);
	if (!STAILQ_NEXT(STAILQ_FIRST(group), next))
		STAILQ_FIRST(group)->error = fs_take(error);
	else if (error)
		write_apart(writer->db, group);
}

static void hand_over(struct fs_writer *writer, struct fs_waiting_puts *group)
{
	FS_LOCK(&writer->line_mutex);
	struct fs_waiting_put *leader = STAILQ_FIRST(&writer->line);
	writer->has_leader = leader;
	if (leader) {
		leader->leads = true;
		pthread_cond_signal(&leader->changed);
	}
	for (struct fs_waiting_put *put = STAILQ_FIRST(group); put; put = STAILQ_NEXT(put, next)) {
		put->is_done = true;
		pthread_cond_signal(&put->changed);
	}
}

struct fs_error *fs_writer_put(struct fs_writer *writer, const struct fs_delivery *delivery,
			       struct fs_receipt *receipt)
{
	struct fs_waiting_put put = { delivery, receipt, .changed = PTHREAD_COND_INITIALIZER };
	if (await_turn(writer, &put)) {
		struct fs_waiting_puts group = STAILQ_HEAD_INITIALIZER(group);
		write_line(writer, &group);
		hand_over(writer, &group);
	}
	return put.error;
}

size_t fs_writer_count_waiting(struct fs_writer *writer)
{
	FS_LOCK(&writer->line_mutex);
	size_t count = 0;
	for (const struct fs_waiting_put *put = STAILQ_FIRST(&writer->line); put;
	     put = STAILQ_NEXT(put, next))
		count++;
	return count;
}

static void on_change(void *context, int operation, const char *database FS_UNUSED, const char *table,
		      sqlite3_int64 row FS_UNUSED)
{
	struct fs_writer *writer = context;
	if (operation == SQLITE_DELETE && (fs_equal(table, "stacks") || fs_equal(table, "frames")))
		fs_db_forget_ids(writer->db);
}

void fs_writer_watch(struct fs_writer *writer, struct fs_db *other)
{
	sqlite3_update_hook(other->handle, on_change, writer);
	fs_checkpoints_watch(&writer->checkpoints, other);
}
