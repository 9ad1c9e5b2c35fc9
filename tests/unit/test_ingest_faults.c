/*
 * Each allocation and each write on a batch's way fails in turn, once and then for good, until a run meets no
 * fault. The longer sweeps take only some of the points, unless EVERY_POINT is set.
 */
#include <sqlite3.h>

#include "agent/uplink/known_stacks.h"
#include "agent/uplink/spool.h"
#include "aggregator/ingest/service.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "common/base/log.h"
#include "proto/clocks.h"
#include "proto/curve.h"
#include "proto/rpc/dispatch.h"
#include "proto/rpc/wire.h"
#include "tests/unit/fault_points.h"
#include "tests/unit/store_support.h"

enum {
	SAMPLES = 1,
	DEATHS = 4,
	ALERTS = 3, /* a new crash, a new exception and a deep stack */
	COLD_STRIDE = 71,
	PERSISTENT_STRIDE = 5,
};

static void add_footprint(Fs__Batch *batch)
{
	FS_AUTO(array) fs_curve curve = { 0 };
	Fs__Footprint *footprint;
	require(fs_array_push(&curve,
			      (struct fs_point){ .time = FS_SECOND, .low = FS_MIB, .high = FS_MIB }) &&
		FS_MESSAGE_NEW(&arena, footprint, footprint) && FS_ARENA_NEW(&arena, batch->footprints, 1) &&
		FS_MESSAGE_NEW(&arena, footprint->parts, memory_parts));
	assert_ok(fs_curve_encode(&arena, &curve, &footprint->curve));
	footprint->pid = 7;
	footprint->workload = batch->profiles[0]->workload;
	footprint->renewal_ns = FS_MINUTE;
	batch->footprints[batch->n_footprints++] = footprint;
}

/* It has a part of each kind, and shares no host, workload, stack, crash or exception with another number's.
 */
static Fs__Batch *make_full_batch(unsigned number)
{
	const char *name = fs_arena_printf(&arena, "n%u", number);
	const char *frames = fs_arena_printf(&arena, "%s|serve|main", name);
	Fs__Batch *batch = make_deep(frames, name, 900), *thrown = make_throws(name, frames, 1, 5);
	Fs__Crash **crashes;
	Fs__LastMinute *minute;
	require(FS_ARENA_NEW(&arena, crashes, 2) && FS_MESSAGE_NEW(&arena, batch->dropped, dropped) &&
		FS_MESSAGE_NEW(&arena, minute, last_minute) && FS_ARENA_NEW(&arena, batch->last_minutes, 1));
	crashes[0] = batch->crashes[0];
	crashes[0]->death_id = minute->death_id = (uint64_t)number * DEATHS + 1;
	crashes[1] = abridge(make_death(frames, name), minute->death_id + 1, DEATHS - 2)->crashes[0];
	batch->crashes = crashes;
	batch->n_crashes = 2;
	minute->stacks = batch->stacks[0]->hash;
	minute->counts = batch->profiles[0]->counts;
	minute->n_counts = 1;
	batch->last_minutes[batch->n_last_minutes++] = minute;
	batch->throws = thrown->throws;
	batch->n_throws = 1;
	batch->dropped->batches = 1;
	batch->host->name = name;
	batch->run = fs_bytes(fs_arena_printf(&arena, "%16s", name), 16);
	add_footprint(batch);
	return batch;
}

static void pack_push(unsigned number, struct fs_buffer *out)
{
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	Fs__PushRequest push = FS__PUSH_REQUEST__INIT;
	push.batch = make_full_batch(number);
	push.status = &status;
	status.host = push.batch->host;
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	assert_ok(fs_message_compress(&push.base, &body));
	Fs__Request request = FS__REQUEST__INIT;
	request.protocol_version = FS_PROTOCOL_VERSION;
	request.method = "fleetstack.v1.Ingest/Push";
	request.clocks = push.batch->sealed;
	request.body = fs_bytes(body.data, body.size);
	assert_ok(fs_message_pack(&request.base, out));
}

static struct fs_error *admit(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = FS_ROLE_AGENT;
	return NULL;
}

static bool never_delays(void *context FS_UNUSED, const Fs__Batch *batch FS_UNUSED,
			 struct fs_rpc_waiter waiter FS_UNUSED)
{
	return false;
}

static struct fs_ingest ingest;
static unsigned wakings;

static void on_alerts(void *context FS_UNUSED)
{
	wakings++;
}

static Fs__Status call(const struct fs_buffer *request)
{
	ingest.store = store;
	struct fs_rpc_service service = fs_ingest_service(&ingest);
	struct fs_rpc_routes routes = { .services = &service, .service_count = 1, .authenticate = admit };
	struct fs_rpc_exchange exchange = { 0 };
	FS_AUTO(error)
	struct fs_error *error = fs_rpc_route(&routes, request->data, request->size, &exchange)
					 ?: fs_rpc_invoke(&routes, &exchange);
	Fs__Status status = fs_rpc_response(&exchange, error).status;
	if (error && !armed.kind)
		fs_log_failure(FS_LOG_ERROR, "refused", fs_take(error));
	fs_rpc_exchange_fini(&exchange);
	return status;
}

static sqlite3_stmt *prepare_sql(sqlite3 *db, const char *sql)
{
	sqlite3_stmt *statement = NULL;
	require(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
	return statement;
}

/* The first value that `sql` gives, or "". */
static const char *ask(sqlite3 *db, const char *sql)
{
	sqlite3_stmt *statement = prepare_sql(db, sql);
	const char *text = fs_arena_strdup(&arena, sqlite3_step(statement) == SQLITE_ROW
							   ? (const char *)sqlite3_column_text(statement, 0)
							   : "");
	require(sqlite3_finalize(statement) == SQLITE_OK);
	return text;
}

/* In all tables, by a connection of the test's own. */
static int64_t count_rows(sqlite3_stmt *census)
{
	require(sqlite3_step(census) == SQLITE_ROW);
	int64_t rows = sqlite3_column_int64(census, 0);
	sqlite3_reset(census);
	return rows;
}

/* As a reader and a channel see them, `count` batches are there whole and once. */
static void check_totals(unsigned count)
{
	struct fs_filter all = fs_filter_everything(fs_clock_wall(), 0);
	FS_AUTO(array) fs_signatures signatures = { 0 };
	assert_ok(ops->list_signatures(store, &all, "", &arena, &signatures));
	assert_int_equal(signatures.count, count);
	FS_ARRAY_EACH(signature, &signatures)
		assert_true((*signature)->count == DEATHS &&
			    fs_starts_with((*signature)->title, "segfault in n"));
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	assert_ok(ops->merge_profiles(store, &all, &arena, &profile));
	assert_int_equal(profile.stacks.count, count);
	FS_ARRAY_EACH(stack, &profile.stacks)
		assert_int_equal(stack->samples, SAMPLES);
	assert_int_equal(take_all("first", all.now), count * ALERTS);
	assert_int_equal(wakings, count);
}

static void start(void)
{
	reopen();
	assert_ok(fs_throws_recall(store, &skip_rules, ingest.library));
}

static void sweep_aggregator(struct fault fault, bool is_cold)
{
	ops = &fs_sqlite_store;
	use_defaults();
	alerting.rules.new_exceptions = true;
	alerting.rules.burst = 1000000;
	fs_log_set_level(FS_LOG_WARNING);
	ingest = (struct fs_ingest){ .rules = &skip_rules,
				     .alerting = &alerting,
				     .on_alerts = on_alerts,
				     .delays = never_delays,
				     .transit = FS_TRANSIT_INIT };
	assert_ok(fs_library_open(scratch_dir, &ingest.library));
	start();
	sqlite3 *db = NULL;
	require(sqlite3_open(fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir), &db) == SQLITE_OK);
	sqlite3_stmt *census = prepare_sql(
		db, ask(db, "SELECT 'SELECT ' || group_concat('(SELECT count(*) FROM ' || name || ')', '+')"
			    " FROM sqlite_schema WHERE type = 'table'"));
	long stride = getenv("EVERY_POINT") ? 1
		      : is_cold		    ? COLD_STRIDE
		      : fault.persists	    ? PERSISTENT_STRIDE
					    : 1;
	int64_t rows_of_one = 0;
	unsigned number = wakings = 0, refusals = 0;
	/* The first two meet no fault: one makes the rows that all share, and one shows how many a batch
	 * adds. */
	for (bool struck = true; struck; number++) {
		FS_AUTO(buffer) struct fs_buffer request = { 0 };
		pack_push(number, &request);
		if (is_cold)
			start();
		int64_t before = count_rows(census);
		fault.skip = ((long)number - 2) * stride;
		arm(number < 2 ? (struct fault){ 0 } : fault);
		Fs__Status status = call(&request);
		struck = disarm() || number < 2;
		int64_t added = count_rows(census) - before;
		rows_of_one = number < 2 ? added : rows_of_one;
		refusals += status != FS__STATUS__OK;
		/* The last two would make the agent take its batch to be at fault. */
		enum fs_code code = status ? fs_code_of_status(status) : 0;
		if ((added != rows_of_one && (added || !status)) || code == FS_MALFORMED || code == FS_LIMIT)
			fail_msg("at point %ld: status %d, and %ld rows of %ld", fault.skip, status, added,
				 rows_of_one);
		assert_int_equal(call(&request), FS__STATUS__OK);
		assert_int_equal(count_rows(census) - before, rows_of_one);
	}
	print_message("%u points, %u refusals\n", number - 3, refusals);
	assert_true(refusals > 2);
	assert_string_equal(ask(db, "PRAGMA integrity_check"), "ok");
	assert_string_equal(ask(db, "PRAGMA foreign_key_check"), "");
	sqlite3_finalize(census);
	sqlite3_close(db);
	reopen();
	check_totals(number);
	fs_transit_fini(&ingest.transit);
	fs_library_close(ingest.library);
	fs_store_close(fs_take(store));
}

#define SWEEP(name, ...)                                                                                     \
	TEST(name)                                                                                           \
	{                                                                                                    \
		sweep_aggregator(__VA_ARGS__);                                                               \
	}
SWEEP(a_batch_is_stored_once_if_any_allocation_fails, (struct fault){ ALLOCATION, false, 0 }, false)
SWEEP(a_batch_is_stored_once_if_memory_runs_out, (struct fault){ ALLOCATION, true, 0 }, false)
SWEEP(a_first_batch_is_stored_once_if_any_allocation_fails, (struct fault){ ALLOCATION, false, 0 }, true)
SWEEP(a_first_batch_is_stored_once_if_memory_runs_out, (struct fault){ ALLOCATION, true, 0 }, true)
SWEEP(a_batch_is_stored_once_if_any_write_fails, (struct fault){ WRITE, false, 0 }, false)
SWEEP(a_batch_is_stored_once_if_the_disk_fills, (struct fault){ WRITE, true, 0 }, false)

/* As the sender does. True if it could have been sent. */
static bool take_off(struct fs_spool *spool, struct fs_spool_entry *entry)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	FS_AUTO(buffer) struct fs_buffer body = { 0 };
	struct fs_known_stacks known = { 0 };
	Fs__Batch *batch = NULL, wire;
	FS_AUTO(error)
	struct fs_error *error = fs_spool_read(spool, entry, &scratch, &batch)
					 ?: fs_known_stacks_omit(&known, &scratch, batch, &wire)
					 ?: fs_message_compress(&wire.base, &body);
	if (!error)
		fs_known_stacks_learn(&known, batch);
	fs_known_stacks_fini(&known);
	require(error ? error->code == FS_NOMEM : wire.n_crashes == 2);
	fs_spool_settle(spool, entry, error ? FS_SPOOL_TRY_AGAIN : FS_SPOOL_DELIVERED);
	return !error;
}

/* Returns how many deaths it has sent. */
static uint64_t send_one(struct fs_spool *spool)
{
	struct fs_spool_entry *entry = fs_spool_borrow(spool, false);
	return entry && take_off(spool, entry) ? DEATHS : 0;
}

/* One of two batches is sent while the fault may strike, and the other after a restart. */
static void sweep_agent(struct fault fault)
{
	const Fs__Batch *batches[] = { make_full_batch(1), make_full_batch(2) };
	unsigned losses = 0;
	for (bool struck = true; struck; fault.skip++) {
		const char *path = fs_arena_printf(&arena, "%s/%d-%d-%ld", scratch_dir, fault.kind,
						   fault.persists, fault.skip);
		struct fs_spool *spool = NULL;
		assert_ok(fs_spool_open(path, FS_MIB, &spool));
		arm(fault);
		for (size_t i = 0; i < FS_COUNT(batches); i++)
			fs_error_free(fs_spool_put(spool, batches[i]));
		uint64_t sent = send_one(spool);
		struck = disarm();
		fs_spool_close(spool);
		assert_ok(fs_spool_open(path, FS_MIB, &spool));
		sent += send_one(spool) + send_one(spool);
		uint64_t dropped = fs_spool_take_dropped(spool).crashes;
		assert_int_equal(fs_spool_usage(spool).batches, 0);
		fs_spool_close(spool);
		assert_int_equal(sent + dropped, FS_COUNT(batches) * DEATHS);
		losses += dropped > 0;
	}
	print_message("%ld points, %u with a loss\n", fault.skip - 1, losses);
	assert_true(fault.skip > 5 && (fault.kind == ALLOCATION || !losses));
}

TEST(an_agent_sends_or_counts_each_batch_whichever_allocation_or_write_fails)
{
	for (enum fault_kind kind = ALLOCATION; kind <= WRITE; kind++) {
		sweep_agent((struct fault){ kind, false, 0 });
		sweep_agent((struct fault){ kind, true, 0 });
	}
}

RUN_CASES(CASE(a_batch_is_stored_once_if_any_allocation_fails),
	  CASE(a_batch_is_stored_once_if_memory_runs_out),
	  CASE(a_first_batch_is_stored_once_if_any_allocation_fails),
	  CASE(a_first_batch_is_stored_once_if_memory_runs_out),
	  CASE(a_batch_is_stored_once_if_any_write_fails), CASE(a_batch_is_stored_once_if_the_disk_fills),
	  CASE(an_agent_sends_or_counts_each_batch_whichever_allocation_or_write_fails))
