/* Several aggregators on one store. tests/unit/on-cluster gives it the databases. */
#include "aggregator/store/cluster/cluster_store.h"
#include "aggregator/store/cluster/postgres/dialect.h"
#include "tests/unit/store_support.h"

static struct fs_store *other;
static const struct fs_peer_ops *peers;

static void open_two(void)
{
	require(databases_file());
	ops = &fs_cluster_store;
	peers = ops->peers;
	use_defaults();
	reopen();
	struct fs_store_settings settings = store_settings();
	assert_ok(ops->open(&settings, &other));
}

/* Runs `name` with two members, `store` and `other`. */
#define SHARED(name)                                                                                         \
	static void name(void);                                                                              \
	TEST(every_member_##name)                                                                            \
	{                                                                                                    \
		open_two();                                                                                  \
		name();                                                                                      \
		fs_store_close(fs_take(store));                                                              \
		fs_store_close(fs_take(other));                                                              \
	}                                                                                                    \
	static void name(void)

static int64_t ask(const char *sql)
{
	struct fs_store_settings settings = store_settings();
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	int64_t answer = 0;
	assert_ok(fs_pg_connect(&settings.postgres, &pg));
	assert_ok(fs_db_integer(&pg->db, sql, NULL, &answer));
	return answer;
}

static ProtobufCBinaryData bytes_of(const char *text)
{
	return fs_bytes(text, strlen(text));
}

TEST(every_parameter_is_numbered_and_no_hint_is_left)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	assert_int_equal(fs_pg_translate("SELECT ?, '? NOT INDEXED', ?12, ?, ?2 FROM a INDEXED BY a_by_b"
					 " CROSS JOIN b NOT INDEXED ON c",
					 &text),
			 13);
	assert_string_equal(fs_buffer_text(&text),
			    "SELECT $1, '? NOT INDEXED', $12, $13, $2 FROM a JOIN b ON c");
}

struct racer {
	struct fs_store *store;
	struct fs_delivery delivery;
	pthread_barrier_t *start;
	struct fs_receipt receipt;
	struct fs_error *error;
	pthread_t thread;
};

static void *run_racer(void *context)
{
	struct racer *racer = context;
	pthread_barrier_wait(racer->start);
	racer->error = ops->put(racer->store, &racer->delivery, &racer->receipt);
	return NULL;
}

enum {
	RACERS = 6
};

/* Puts all at once, through both members. Returns how many were no duplicates. */
static size_t race(Fs__Batch *const batches[static RACERS])
{
	struct racer racers[RACERS] = { 0 };
	pthread_barrier_t start;
	pthread_barrier_init(&start, NULL, RACERS);
	for (size_t i = 0; i < RACERS; i++) {
		racers[i] = (struct racer){ i % 2 ? store : other, .start = &start };
		assert_ok(prepare(batches[i], EPOCH + (int64_t)i, &racers[i].delivery));
		racers[i].delivery.alerting = &alerting;
		require(pthread_create(&racers[i].thread, NULL, run_racer, &racers[i]) == 0);
	}
	size_t stored = 0;
	for (size_t i = 0; i < RACERS; i++) {
		pthread_join(racers[i].thread, NULL);
		stored += !racers[i].receipt.duplicate;
		fs_receipt_fini(&racers[i].receipt);
	}
	for (size_t i = 0; i < RACERS; i++)
		assert_ok(racers[i].error);
	return stored;
}

SHARED(sees_a_new_crash_at_once_and_one_alerts)
{
	alerting.rules.burst = 100;
	for (uint64_t round = 1; round <= 10; round++) {
		Fs__Batch *batches[RACERS];
		const char *function = fs_arena_printf(&arena, "bug%c", 'a' + (int)round);
		for (size_t i = 0; i < RACERS; i++) {
			batches[i] = make_crash(fs_arena_printf(&arena, "host%zu", i), round, function);
			batches[i]->n_profiles = 0;
		}
		assert_int_equal(race(batches), RACERS);
		assert_int_equal(take_all("first", EPOCH + FS_HOUR), 1);
		assert_int_equal(ask("SELECT count(*) FROM signatures"), round);
		assert_int_equal(ask("SELECT count(*) FROM occurrences"), round * RACERS);
	}
}

SHARED(takes_the_same_batch_at_once_and_it_counts_once)
{
	for (uint64_t round = 1; round <= 3; round++) {
		Fs__Batch *batches[RACERS];
		for (size_t i = 0; i < RACERS; i++)
			batches[i] = make_crash("a", round, "die|main");
		assert_int_equal(race(batches), 1);
	}
	assert_int_equal(samples_in(0, FS_NEVER, &(struct fs_thinning){ 0 }), 3);
	assert_int_equal(ask("SELECT count(*) FROM occurrences"), 3);
	assert_int_equal(ask("SELECT count(*) FROM unfinished"), 0);
}

SHARED(files_crashes_without_clickhouse_and_another_finishes_the_batch)
{
	struct fs_store_settings settings = store_settings();
	/* What answers there is no ClickHouse. */
	require(settings.postgres.url);
	const char *port = strrchr(settings.postgres.url, '@');
	require(port);
	settings.clickhouse.urls.count = 1;
	settings.clickhouse.urls.items[0] =
		fs_arena_printf(&arena, "http://%.*s", (int)strcspn(port + 1, "/"), port + 1);
	settings.clickhouse.urls.items[1] = NULL;
	FS_AUTO(store) struct fs_store *cut_off = NULL;
	assert_ok(ops->open(&settings, &cut_off));
	Fs__Batch *batch = make_crash("a", 1, "die|main");
	for (int attempt = 0; attempt < 2; attempt++) {
		struct fs_delivery delivery;
		FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
		assert_ok(prepare(batch, EPOCH, &delivery));
		delivery.alerting = &alerting;
		assert_fails(ops->put(cut_off, &delivery, &receipt), FS_UNAVAILABLE, "ClickHouse");
		assert_int_equal(take_all("first", EPOCH), !attempt);
	}
	assert_string_equal(put(batch, EPOCH + FS_DAY), "stored");
	assert_string_equal(put(batch, EPOCH + FS_DAY), "duplicate");
	assert_int_equal(samples_in(EPOCH, EPOCH + 1, &(struct fs_thinning){ 0 }), 1);
	assert_int_equal(samples_in(0, FS_NEVER, &(struct fs_thinning){ 0 }), 1);
	assert_int_equal(ask("SELECT count(*) FROM occurrences"), 1);
}

static bool leads(struct fs_store *member, const char *duty)
{
	bool result = false;
	assert_ok(peers->lead(member, duty, &result));
	return result;
}

SHARED(keeps_a_duty_for_life)
{
	assert_true(leads(other, "a") && !leads(store, "a") && leads(other, "a"));
	assert_true(leads(store, "b") && !leads(other, "b"));
	fs_store_close(fs_take(other));
	assert_true(leads(store, "a"));
}

static const char *shared_text(struct fs_store *member, const char *name)
{
	struct fs_shared_entry entry = { 0 };
	assert_ok(peers->get_shared(member, name, &arena, &entry));
	return (const char *)entry.data.data;
}

static size_t count_shared(const char *prefix)
{
	FS_AUTO(array) fs_shared_entries entries = { 0 };
	assert_ok(peers->list_shared(store, prefix, false, &arena, &entries));
	return entries.count;
}

SHARED(sees_what_another_shares)
{
	assert_ok(peers->share(other, "key", bytes_of("first"), FS_SHARE_ONCE));
	assert_ok(peers->share(store, "key", bytes_of("second"), FS_SHARE_ONCE));
	assert_string_equal(shared_text(store, "key"), "first");
	assert_ok(peers->share(store, "key", bytes_of("third"), FS_SHARE_LASTING));
	assert_string_equal(shared_text(other, "key"), "third");

	assert_ok(peers->share(other, "poll/é'%", bytes_of(""), FS_SHARE_WHILE_ALIVE));
	assert_ok(peers->share(store, "poll/own", bytes_of(""), FS_SHARE_WHILE_ALIVE));
	assert_int_equal(count_shared("poll/"), 2);
	assert_ok(peers->unshare(store, "poll/"));
	assert_int_equal(count_shared("poll/"), 1);
	fs_store_close(fs_take(other));
	assert_int_equal(count_shared(""), 1);
	assert_fails(peers->get_shared(store, "poll/é'%", &arena, &(struct fs_shared_entry){ 0 }), FS_GONE,
		     "poll/");
}

SHARED(gets_its_letters_in_order_and_once)
{
	const char *name = fs_arena_strdup(&arena, peers->own_name(other));
	FS_AUTO(array) fs_letters letters = { 0 };
	assert_ok(peers->post(store, name, bytes_of("one")));
	assert_ok(peers->post(store, name, bytes_of("two")));
	assert_ok(peers->collect(store, 0, &arena, &letters));
	assert_ok(peers->collect(other, FS_NEVER, &arena, &letters));
	assert_ok(peers->collect(other, 0, &arena, &letters));
	require(letters.count == 2);
	assert_string_equal(letters.items[0].data, "one");
	assert_string_equal(letters.items[1].data, "two");
	fs_store_close(fs_take(other));
	assert_fails(peers->post(store, name, bytes_of("three")), FS_GONE, "is gone");
}

SHARED(reconnects_when_postgres_ends_its_connections)
{
	FS_AUTO(array) fs_token_records tokens = { 0 };
	assert_ok(ops->add_token(store,
				 &(struct fs_token_record){ .role = 1, .name = "'; \xff--", .host = "" }));
	assert_true(ask("SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity"
			" WHERE pid != pg_backend_pid() AND application_name = current_schema()") >= 2);
	assert_ok(ops->list_tokens(other, NULL, 0, &arena, &tokens));
	require(tokens.count == 1);
	assert_string_equal(tokens.items[0].name, "'; \xef\xbf\xbd--");
}

SHARED(refuses_a_database_of_clickhouse_that_is_not_its_own)
{
	struct fs_store_settings settings = store_settings();
	struct fs_store *stranger = NULL;
	struct fs_filter filter = between(0, FS_NEVER);
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	settings.clickhouse.database = "mistyped";
	assert_ok(ops->open(&settings, &stranger));
	assert_fails(ops->merge_profiles(stranger, &filter, &arena, &profile), FS_UNAVAILABLE,
		     "has this cluster's data in 'mistyped'");
	fs_store_close(stranger);
	ask("DELETE FROM marks WHERE name LIKE 'ch.%'");
	settings = store_settings();
	assert_fails(ops->open(&settings, &stranger), FS_DENIED, "goes with another database");
}

SHARED(gives_out_new_sources_after_a_restore)
{
	assert_string_equal(put(make_deep("f|main", "1", 1), EPOCH), "stored");
	int64_t forgotten = ask("SELECT max(id) FROM sources");
	ask("SELECT setval(pg_get_serial_sequence('sources', 'id'), 1)");
	reopen();
	assert_true(ask("SELECT nextval(pg_get_serial_sequence('sources', 'id'))") > forgotten);
}

SHARED(refuses_a_later_schema)
{
	ask("UPDATE fleetstack_schema SET version = 999");
	struct fs_store_settings settings = store_settings();
	struct fs_store *refused = NULL;
	assert_fails(ops->open(&settings, &refused), FS_UNSUPPORTED, "schema version 999");
	struct fs_error *error = NULL;
	const char *rules = NULL;
	for (int64_t deadline = fs_clock_boot() + FS_MINUTE; !error && fs_clock_boot() < deadline;
	     usleep(50000))
		error = ops->get_rules(store, &arena, &rules);
	assert_fails(error, FS_UNAVAILABLE, "schema version 999");
	ask("DROP TABLE fleetstack_schema");
	assert_fails(ops->open(&settings, &refused), FS_MALFORMED, "another program's tables");
}

RUN_CASES(CASE(every_parameter_is_numbered_and_no_hint_is_left),
	  CASE(every_member_sees_a_new_crash_at_once_and_one_alerts),
	  CASE(every_member_takes_the_same_batch_at_once_and_it_counts_once),
	  CASE(every_member_files_crashes_without_clickhouse_and_another_finishes_the_batch),
	  CASE(every_member_keeps_a_duty_for_life), CASE(every_member_sees_what_another_shares),
	  CASE(every_member_gets_its_letters_in_order_and_once),
	  CASE(every_member_reconnects_when_postgres_ends_its_connections),
	  CASE(every_member_refuses_a_database_of_clickhouse_that_is_not_its_own),
	  CASE(every_member_gives_out_new_sources_after_a_restore), CASE(every_member_refuses_a_later_schema))
