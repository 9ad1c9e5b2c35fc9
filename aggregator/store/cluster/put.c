/*
 * PostgreSQL takes a batch first, and once. The same transaction notes it as unfinished, with all that was
 * decided about its samples and throws. Until ClickHouse has those and the note is gone, every attempt
 * through any aggregator gives ClickHouse the same rows, which count once.
 */
#include "aggregator/store/cluster/cluster.h"
#include "aggregator/store/sql/room.h"

#define IDENTITY(batch) FS_BLOB((batch)->run.data, (batch)->run.len), FS_INT((batch)->sequence)

struct attempt {
	struct fs_delivery delivery; /* with the time of the first attempt */
	struct fs_receipt *receipt;
	struct fs_arena arena;
	bool needs_clickhouse;
	struct fs_error *unreachable; /* why ClickHouse could not tell `known` */
	struct fs_known_stacks known;
	struct fs_buffer placement; /* empty until an attempt has reached ClickHouse */
};

static void fs_cleanup_attempt(struct attempt *attempt)
{
	fs_arena_fini(&attempt->arena);
	fs_error_free(attempt->unreachable);
	fs_buffer_fini(&attempt->placement);
}

/* Before the transaction, which must hold no lock while it waits for ClickHouse. */
static struct fs_error *look_up_stacks(struct fs_cluster *cluster, struct attempt *attempt)
{
	const struct fs_delivery *delivery = &attempt->delivery;
	const Fs__Batch *batch = delivery->batch;
	struct fs_known_stacks *known = &attempt->known;
	FS_TRY(fs_cluster_need_clickhouse(cluster));
	FS_NEED(FS_ARENA_NEW(&attempt->arena, known->is_stored, batch->n_stacks) &&
		FS_ARENA_NEW(&attempt->arena, known->deepest, batch->n_profiles));
	if (batch->n_stacks)
		FS_TRY(fs_clickhouse_find_stacks(cluster->clickhouse, delivery, known->is_stored));
	for (size_t i = 0; i < batch->n_profiles; i++) {
		const Fs__StackUse *use = fs_sql_find_deepest(batch->profiles[i]);
		if (!use || !fs_stack_is_alarming(&delivery->alerting->rules,
						  fs_stack_percent(use->used_bytes, use->size_bytes), 0,
						  delivery->now))
			continue;
		const struct fs_delivered_stack *stack = &delivery->stacks[use->stack];
		known->deepest[i] = stack->definition;
		if (stack->definition || !known->is_stored[use->stack])
			continue;
		struct fs_stack *stored;
		FS_NEED(known->deepest[i] = FS_ARENA_NEW(&attempt->arena, stored, 1));
		FS_TRY(fs_clickhouse_read_stack(cluster->clickhouse, &stack->hash, &attempt->arena, stored));
	}
	return NULL;
}

static struct fs_error *resume(struct fs_db *db, struct attempt *attempt)
{
	FS_AUTO(rows)
	struct fs_rows rows =
		fs_db_query(db, "SELECT time, placement FROM unfinished WHERE run = ? AND sequence = ?",
			    FS_VALUES(IDENTITY(attempt->delivery.batch)));
	if (!attempt->needs_clickhouse || !fs_rows_next(&rows)) {
		attempt->receipt->duplicate = true;
		return fs_rows_check(&rows);
	}
	attempt->delivery.time = fs_rows_integer(&rows, 0);
	ProtobufCBinaryData placement = fs_rows_blob(&rows, 1);
	fs_buffer_append(&attempt->placement, placement.data, placement.len);
	return fs_buffer_check(&attempt->placement);
}

static struct fs_error *list_missing(const struct attempt *attempt)
{
	const struct fs_delivery *delivery = &attempt->delivery;
	for (size_t i = 0; i < delivery->batch->n_stacks; i++)
		FS_NEED(attempt->known.is_stored[i] || delivery->stacks[i].definition ||
			fs_array_push(&attempt->receipt->missing, &delivery->stacks[i].hash));
	return NULL;
}

static struct fs_error *put_batch(struct fs_db *db, struct attempt *attempt)
{
	const struct fs_delivery *delivery = &attempt->delivery;
	bool was_filed = false, reaches = attempt->needs_clickhouse && !attempt->unreachable;
	FS_TRY(fs_sql_was_stored(db, delivery->batch, &was_filed));
	if (was_filed)
		FS_TRY(resume(db, attempt));
	if (reaches && !attempt->receipt->duplicate)
		FS_TRY(list_missing(attempt));
	bool places = reaches && !attempt->placement.size;
	/* Only crashes cannot wait for ClickHouse. */
	bool files = !was_filed && (!attempt->unreachable || delivery->batch->n_crashes);
	if (attempt->receipt->duplicate || attempt->receipt->missing.count || (!places && !files))
		return NULL;

	FS_AUTO(room) struct fs_room room = { 0 };
	uint64_t limited[FS_QUOTA_COUNT] = { [FS_QUOTA_BATCH_THROWS] = files ? delivery->throws_cut : 0 };
	struct fs_arrival arrival = { db, delivery, attempt->receipt, 0, &room, limited };
	FS_TRY(fs_sql_touch_host(&arrival, delivery->batch->host));
	if (places)
		FS_TRY(fs_cluster_place(&arrival, &attempt->known, &attempt->placement));
	if (files)
		FS_TRY(fs_sql_file_batch(&arrival));
	FS_TRY(fs_sql_save_room(&arrival) ?: fs_sql_put_limited(&arrival, limited));
	if (!attempt->needs_clickhouse)
		return NULL;
	return fs_db_run(db,
			 "INSERT INTO unfinished VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run, sequence) DO "
			 "UPDATE SET placement = ?4",
			 FS_VALUES(IDENTITY(delivery->batch), FS_INT(delivery->time),
				   FS_BLOB(attempt->placement.data, attempt->placement.size)));
}

static struct fs_error *put_in_postgres(struct fs_db *db, struct attempt *attempt)
{
	const struct fs_delivery *delivery = &attempt->delivery;
	FS_TRY(fs_postgres_lock_host(db, delivery));
	if (delivery->batch)
		FS_TRY(put_batch(db, attempt));
	return delivery->status && !attempt->receipt->missing.count
		       ? fs_sql_put_status(db, delivery, attempt->receipt)
		       : NULL;
}

/* If this commit is lost, so is nothing but a chance to tell a duplicate early. */
static struct fs_error *finish(struct fs_db *db, const Fs__Batch *batch, struct fs_receipt *receipt)
{
	FS_TRY(fs_db_run(db,
			 "DELETE FROM unfinished WHERE run = ? AND sequence = ? RETURNING " FS_PG_LAZY_COMMIT,
			 FS_VALUES(IDENTITY(batch))));
	receipt->duplicate = !fs_db_changes(db);
	return NULL;
}

struct fs_error *fs_cluster_put(struct fs_store *store, const struct fs_delivery *delivery,
				struct fs_receipt *receipt)
{
	struct fs_cluster *cluster = FS_CLUSTER(store);
	const Fs__Batch *batch = delivery->batch;
	if (!batch && !delivery->status)
		return NULL;
	FS_AUTO(attempt)
	struct attempt attempt = { *delivery, receipt,
				   .needs_clickhouse = batch && (batch->n_profiles || batch->n_throws) };
	if (attempt.needs_clickhouse)
		attempt.unreachable = look_up_stacks(cluster, &attempt);
	FS_TRY(FS_SQL_WRITING(store, FS_WRITE_DELIVERY, put_in_postgres(db, &attempt)));
	if (!attempt.needs_clickhouse || receipt->duplicate || receipt->missing.count)
		return NULL;
	FS_TRY(fs_take(attempt.unreachable));
	struct fs_placed_batch placed;
	FS_TRY(fs_cluster_apply_placement(&attempt.delivery, &attempt.known, &attempt.placement,
					  &attempt.arena, &placed));
	FS_TRY(fs_clickhouse_put(cluster->clickhouse, &placed));
	return FS_SQL_GLANCING(store, finish(db, batch, receipt));
}
