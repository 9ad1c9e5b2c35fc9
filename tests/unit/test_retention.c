/* Retention, for every store in the table. The clocks are made up, so years pass in no time. */
#include <sqlite3.h>

#include "aggregator/ingest/regroup.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "tests/unit/store_support.h"

#define YEAR (365 * FS_DAY)

static const struct fs_retention everything = { 0 };
static const struct fs_retention tiered = { .ages = { FS_HOUR, 6 * FS_HOUR, FS_DAY, 4 * FS_DAY,
						      4 * FS_DAY } };

static uint64_t all_samples(void)
{
	return samples_in(0, FS_NEVER, &(struct fs_thinning){ 0 });
}

static uint64_t throws_in(int64_t since, int64_t until, struct fs_thinning *ret)
{
	FS_AUTO(throw_records) struct fs_throw_records records = { 0 };
	struct fs_filter filter = between(since, until);
	assert_ok(ops->list_throws(store, &filter, &arena, &records));
	uint64_t throws = 0;
	FS_ARRAY_EACH(count, &records.counts)
		throws += count->count;
	*ret = records.thinning;
	return throws;
}

struct event {
	int64_t time;
	bool is_throw;
};

/* Exact for the range that the answer states, which holds the one that was asked for. */
static int64_t check_answer(const struct event *events, size_t count, bool of_throws, int64_t since,
			    int64_t until)
{
	struct fs_thinning thinning;
	uint64_t found = (of_throws ? throws_in : samples_in)(since, until, &thinning), expected = 0;
	assert_true(thinning.since <= since && since - thinning.since < FS_MAX(thinning.resolution, 1));
	assert_true(thinning.until >= until && thinning.until - until < FS_MAX(thinning.resolution, 1));
	for (size_t i = 0; i < count; i++)
		expected += events[i].is_throw == of_throws && events[i].time >= thinning.since &&
			    events[i].time < thinning.until && events[i].time >= thinning.profiles_removed;
	assert_int_equal(found, expected);
	return thinning.resolution;
}

static void answers_are_exact_through_thinning_and_late_data(void)
{
	struct event events[400];
	int64_t now = EPOCH, resolutions = 0;
	expire(&tiered, now);
	for (size_t count = 0; count < SIZED(FS_COUNT(events), 60);) {
		now += next_random() % SIZED(60, 400) * FS_MINUTE;
		static const unsigned delays[] = { 1, 400, 3000 };
		struct event event = { now - next_random() % delays[count % 3] * FS_MINUTE, count % 4 == 0 };
		Fs__Batch *batch = event.is_throw ? make_throws("a", "f", 1, 1)
						  : make_batch(count % 5 ? "b" : "c", count + 1, "f", 1);
		assert_string_equal(put(batch, event.time), "stored");
		events[count++] = event;
		if (count % 7 == 0)
			expire(&tiered, now);
		if (count % SIZED(150, 25) == 0)
			reopen();
		for (int round = 0; round < 4; round++) {
			int64_t since = now - next_random() % (round < 2 ? 500 : 7000) * FS_MINUTE;
			resolutions |= 1 << check_answer(events, count, round % 2, since,
							 since + (1 + next_random() % 600) * FS_MINUTE) /
						    FS_MINUTE % 11;
		}
	}
	assert_int_equal(resolutions, 1 << 0 | 1 << 5 % 11 | 1 << 60 % 11 | 1 << 1440 % 11);
	struct fs_thinning thinning;
	samples_in(0, FS_NEVER, &thinning);
	assert_in_range(now - thinning.profiles_removed, 4 * FS_DAY, 6 * FS_DAY);
}

static void the_deepest_stack_outlives_its_batch(void)
{
	put(make_deep("f|main", "1", 300), EPOCH + FS_MINUTE);
	put(make_deep("f|main", "1", 700), EPOCH + FS_HOUR);
	put(make_deep("f|main", "1", 500), EPOCH + 2 * FS_HOUR);
	expire(&tiered, EPOCH + 2 * FS_HOUR);
	expire(&tiered, EPOCH + 3 * FS_DAY);
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	struct fs_filter filter = between(EPOCH + 5 * FS_HOUR, EPOCH + 6 * FS_HOUR);
	assert_ok(ops->merge_depths(store, &filter, &arena, &profile));
	require(profile.stacks.count == 1);
	assert_true(profile.thinning.resolution == FS_DAY && profile.stacks.items[0].stack_used == 700);
}

static void unless_configured_nothing_goes(void)
{
	for (int i = 0; i < 3; i++)
		put(make_death("f", "1"), EPOCH);
	expire(&everything, EPOCH);
	expire(&everything, EPOCH + 20 * YEAR);
	struct fs_thinning thinning;
	assert_int_equal(samples_in(EPOCH, EPOCH + 1, &thinning), 3);
	assert_true(!thinning.resolution && need("segfault in f", EPOCH)->count == 3);
}

static void a_wrong_date_ages_nothing(void)
{
	struct fs_thinning thinning;
	put(make_batch("a", 1, "f", 1), EPOCH);
	/* The first pass of all, as after an upgrade; then a jump in a run; then back. */
	expire_at(&tiered, EPOCH + 10 * YEAR, FS_MINUTE);
	put(make_batch("a", 2, "f", 2), EPOCH + 10 * YEAR);
	expire_at(&tiered, EPOCH + 20 * YEAR, 10 * FS_MINUTE);
	reopen();
	expire_at(&tiered, EPOCH + 20 * YEAR + FS_MINUTE, 11 * FS_MINUTE);
	expire_at(&(struct fs_retention){ .size_max = 1 }, EPOCH + 20 * YEAR + 2 * FS_MINUTE, 12 * FS_MINUTE);
	assert_int_equal(all_samples(), 3);
	expire_at(&tiered, EPOCH + 20 * FS_MINUTE, 20 * FS_MINUTE);
	put(make_batch("a", 3, "f", 4), EPOCH + 20 * FS_MINUTE);
	/* Its last hour began while the clock was ahead. */
	expire_at(&tiered, EPOCH + 75 * FS_MINUTE, 75 * FS_MINUTE);
	assert_int_equal(samples_in(EPOCH + 20 * FS_MINUTE, EPOCH + FS_HOUR, &thinning), 4);
	assert_int_equal(thinning.resolution, 0);
	expire_at(&tiered, EPOCH + 6 * FS_DAY, 6 * FS_DAY);
	assert_int_equal(all_samples(), 2);
}

static void a_corrected_date_comes_to_be_believed(void)
{
	put(make_batch("a", 1, "f", 1), EPOCH);
	expire_at(&tiered, EPOCH, 0);
	expire_at(&tiered, EPOCH + YEAR, FS_HOUR);
	put(make_batch("a", 2, "f", 2), EPOCH + YEAR);
	expire_at(&tiered, EPOCH + YEAR + 3 * FS_DAY, FS_HOUR + 3 * FS_DAY);
	assert_int_equal(all_samples(), 3);
	expire_at(&tiered, EPOCH + YEAR + 4 * FS_DAY + FS_HOUR, 2 * FS_HOUR + 4 * FS_DAY);
	assert_int_equal(all_samples(), 2);
	expire_at(&tiered, EPOCH + YEAR + 5 * FS_DAY, FS_HOUR + 5 * FS_DAY);
	assert_int_equal(all_samples(), 0);
}

static const char *numbers_of(const char *id)
{
	struct fs_filter all = between(0, FS_NEVER);
	struct fs_death_list list = { .limit = 100 };
	assert_ok(ops->list_deaths(store, &all, id, &arena, &list));
	const char *text = "";
	FS_ARRAY_EACH(death, &list.deaths)
		text = fs_arena_printf(&arena, "%d %s", (int)(*death)->number, text);
	fs_array_fini(&list.deaths);
	return text;
}

static void deaths_keep_their_numbers_and_a_follower_its_place(void)
{
	put(abridge(make_death("f", "1"), 0, 300), EPOCH);
	die("f", "1", EPOCH + 9 * FS_DAY);
	put(abridge(make_death("f", "1"), 0, 4), EPOCH + FS_HOUR); /* 303 to 307, late */
	FS_AUTO(array) fs_arrivals arrivals = { 0 };
	struct fs_filter all = between(0, FS_NEVER);
	uint64_t position = UINT64_MAX;
	assert_ok(ops->list_arrivals(store, &all, &position, &arena, &arrivals));
	expire(&everything, EPOCH + FS_HOUR);
	expire(&tiered, EPOCH + 10 * FS_DAY);

	const char *id = need("segfault in f", EPOCH)->id;
	assert_string_equal(numbers_of(id), "1 302 303 307 ");
	Fs__Occurrence *occurrence = NULL;
	assert_ok(ops->pick_occurrence(store, id, 302, &arena, &occurrence));
	assert_true(occurrence && occurrence->time_ns == EPOCH + 9 * FS_DAY);
	assert_fails(ops->pick_occurrence(store, id, 301, &arena, &occurrence), FS_GONE,
		     "retention has removed");
	die("f", "1", EPOCH + 10 * FS_DAY);
	assert_ok(ops->get_occurrence(store, &all, id, &arena, &occurrence));
	assert_int_equal(occurrence->number, 308);
	assert_ok(ops->list_arrivals(store, &all, &position, &arena, &arrivals));
	assert_true(arrivals.count == 1 && arrivals.items[0].message->deaths == 1);
}

static Fs__Batch *death_in(const char *service, const char *frames)
{
	Fs__Batch *batch = make_death(frames, "1");
	batch->crashes[0]->workload->service = service;
	return batch;
}

static void an_old_crash_is_never_new_again(void)
{
	Fs__Batch *first = death_in("shop", "f|a|b|c|d|e|g|main");
	assert_string_equal(put(first, EPOCH), "crash.new");
	put(death_in("shop", "f|a|b|c|d|e|h|main"), EPOCH + FS_SECOND);
	put(death_in("till", "f|a|b|c|d|e|g|main"), EPOCH + FS_SECOND);
	for (int i = 0; i < 5; i++)
		put(death_in("shop", "f|a|b|c|d|e|g|main"), EPOCH + FS_MINUTE);
	act("segfault in f", "resolved", EPOCH + FS_HOUR, 0);
	expire(&tiered, EPOCH);
	expire(&tiered, EPOCH + YEAR);
	assert_int_equal(need("segfault in f", EPOCH)->count, 4);
	assert_string_equal(put(first, EPOCH + YEAR), "duplicate");

	/* Under these rules each way into it has a fingerprint of its own. */
	skip_rules.functions = (struct fs_strings){ (const char *[]){ "[a-f]", NULL }, 1 };
	assert_ok(fs_regroup(store, &skip_rules, NULL, EPOCH + YEAR));
	assert_string_equal(put(death_in("shop", "f|a|b|c|d|e|h|main"), EPOCH + YEAR), "stored");
	assert_string_equal(put(death_in("till", "f|a|b|c|d|e|g|main"), EPOCH + YEAR), "stored");
	assert_string_equal(need("segfault in g", EPOCH + YEAR)->state, "resolved");
}

static size_t count_alerts(void)
{
	FS_AUTO(array) fs_alert_records records = { 0 };
	struct fs_filter all = between(0, FS_NEVER);
	assert_ok(ops->list_alerts(store, &all, &arena, &records));
	return records.count;
}

static void an_unsent_alert_stays(void)
{
	assert_string_equal(put(make_deep("f", "1", 990), EPOCH), "stack.near_limit");
	assert_string_equal(die("g", "1", EPOCH), "crash.new");
	assert_int_equal(take_all("first", EPOCH), 2);
	expire(&tiered, EPOCH);
	expire(&tiered, EPOCH + YEAR);
	assert_int_equal(count_alerts(), 4);
	assert_int_equal(take_all("second", EPOCH + YEAR), 2);
	expire(&tiered, EPOCH + YEAR + FS_HOUR);
	assert_int_equal(count_alerts(), 2); /* what each channel knows of the crash */
}

static void an_old_exception_is_not_new_where_that_alerts(void)
{
	struct fs_retention retention = tiered;
	retention.keeps_throw_sites = alerting.rules.new_exceptions = true;
	assert_ok(fs_throws_recall(store, &skip_rules, NULL));
	assert_string_equal(put(make_throws("a", "f", 1, 1), EPOCH), "exception.new");
	put(make_batch("b", 1, "g", 1), EPOCH);
	expire(&retention, EPOCH);
	expire(&retention, EPOCH + YEAR);
	reopen();
	assert_ok(fs_throws_recall(store, &skip_rules, NULL));
	assert_int_equal(throws_in(0, FS_NEVER, &(struct fs_thinning){ 0 }), 0);
	assert_string_equal(put(make_throws("a", "f", 1, 1), EPOCH + YEAR), "stored");
}

static void the_incident_of_a_silent_agent_ends_when_that_goes(void)
{
	alerting.routes = &(struct fs_route){ .channel = "pager", .has_incidents = true };
	alerting.route_count = 1;
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	status.host = make_batch("a", 1, "f", 1)->host;
	deliver(&(struct fs_delivery){ .now = EPOCH, .status = &status });
	FS_AUTO(array) fs_agent_records agents = { 0 };
	require(fs_array_push(&agents, (struct fs_agent_record){ .status = &status, .last_seen = EPOCH }));
	assert_ok(ops->raise_silences(store, &alerting, &agents, EPOCH + FS_HOUR));
	assert_int_equal(take_all("pager", EPOCH + FS_HOUR), 1);
	expire(&tiered, EPOCH + FS_HOUR);
	expire(&tiered, EPOCH + YEAR);
	const Fs__Alert *close = take_alert("pager", EPOCH + YEAR);
	assert_true(close && close->closed_ns && strstr(close->reason, "Retention"));
}

CONTRACT(the_incident_of_a_silent_agent_ends_when_that_goes)
CONTRACT(answers_are_exact_through_thinning_and_late_data)
CONTRACT(the_deepest_stack_outlives_its_batch)
CONTRACT(unless_configured_nothing_goes)
CONTRACT(a_wrong_date_ages_nothing)
CONTRACT(a_corrected_date_comes_to_be_believed)
CONTRACT(deaths_keep_their_numbers_and_a_follower_its_place)
CONTRACT(an_old_crash_is_never_new_again)
CONTRACT(an_unsent_alert_stays)
CONTRACT(an_old_exception_is_not_new_where_that_alerts)

static int64_t ask(const char *sql)
{
	sqlite3 *db = NULL;
	sqlite3_stmt *statement = NULL;
	require(sqlite3_open(fs_arena_printf(&arena, "%s/" FS_SQLITE_FILE, scratch_dir), &db) == SQLITE_OK &&
		sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK &&
		sqlite3_step(statement) == SQLITE_ROW);
	int64_t answer = sqlite3_column_int64(statement, 0);
	sqlite3_finalize(statement);
	sqlite3_close(db);
	return answer;
}

static int64_t rows_of(const char *table)
{
	return ask(fs_arena_printf(&arena, "SELECT count(*) FROM %s", table));
}

/* Each day has its own host, release, thread and stacks. */
static void live_a_day(int day)
{
	const char *name = fs_arena_printf(&arena, "n%d", day);
	int64_t time = EPOCH + day * FS_DAY + FS_MINUTE;
	Fs__Batch *batches[] = { make_deep(fs_arena_printf(&arena, "%s|main", name), name, 500),
				 make_throws(name, fs_arena_printf(&arena, "throw_%s|main", name), 1, 1),
				 make_death("f|main", name) };
	Fs__Profile *profile = batches[0]->profiles[0];
	profile->thread_names = &name;
	profile->n_thread_names = 1;
	batches[1]->throws[0]->uncounted = 1;
	Fs__LastMinute minute = FS__LAST_MINUTE__INIT, *minutes[] = { &minute };
	minute.death_id = batches[2]->crashes[0]->death_id = 1 + (uint64_t)day;
	batches[2]->last_minutes = minutes;
	batches[2]->n_last_minutes = 1;
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	for (size_t i = 0; i < FS_COUNT(batches); i++) {
		struct fs_delivery delivery;
		batches[i]->host->name = name;
		assert_ok(prepare(batches[i], time, &delivery));
		status.host = batches[i]->host;
		delivery.status = &status;
		delivery.throws_cut = 1;
		deliver(&delivery);
	}
	act("segfault in f", "noted", time, 0);
	expire(&tiered, time);
}

TEST(sqlite_has_no_table_that_grows_for_ever)
{
	static const char *const tables[] = { "samples",     "rollups",		"rollups_due", "thinned",
					      "series",	     "depths",		"throws",      "throw_gaps",
					      "throw_sites", "stacks",		"frames",      "occurrences",
					      "reports",     "last_minutes",	"history",     "sources",
					      "workloads",   "threads",		"agents",      "hosts",
					      "batches",     "clock_stretches", "limited" };
	int64_t before[FS_COUNT(tables)];
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
	for (int day = 0; day < 50; day++) {
		live_a_day(day);
		for (size_t i = 0; day == 39 && i < FS_COUNT(tables); i++)
			before[i] = rows_of(tables[i]);
	}
	for (size_t i = 0; i < FS_COUNT(tables); i++)
		if (!before[i] || rows_of(tables[i]) != before[i])
			fail_msg("%s had %d rows, and has %d", tables[i], (int)before[i],
				 (int)rows_of(tables[i]));
	assert_int_equal(rows_of("pragma_foreign_key_check"), 0);
	assert_int_equal(all_samples(), 2 * 5);
	fs_store_close(fs_take(store));
}

/* So many rows that marking takes many steps, between each two of which an old stack comes back. */
TEST(sqlite_keeps_a_stack_that_comes_back_while_it_marks)
{
	enum {
		STACKS = 40
	};
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
	for (unsigned i = 0; i < STACKS; i++)
		put(make_batch("a", 1 + i, fs_arena_printf(&arena, "f%u|g%u", i, i), 1), EPOCH);
	expire(&tiered, EPOCH);
	ask("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)"
	    " INSERT INTO samples SELECT 1, 3e18, x'020000' FROM n RETURNING 1");
	Fs__Clocks now = FS__CLOCKS__INIT;
	now.wall_ns = now.boot_ns = EPOCH + YEAR;
	now.boot_id = "one";
	unsigned back = 0;
	for (struct fs_expiry expiry = { .more = true }; expiry.more; back++) {
		put(make_batch("a", 100 + back, fs_arena_printf(&arena, "f%u|g%u", back % 20, back % 20), 1),
		    EPOCH + YEAR);
		assert_ok(ops->expire(store, &tiered, &now, &expiry));
	}
	assert_int_equal(all_samples(), back);
	assert_in_range(rows_of("stacks"), 1, 21);
	fs_store_close(fs_take(store));
}

static Fs__Batch *make_bulky(uint64_t sequence)
{
	Fs__Batch *batch = make_batch("a", sequence, "f", 1);
	Fs__Profile *profile = batch->profiles[0];
	require(FS_ARENA_NEW(&arena, profile->repeats, 2001));
	profile->repeats[0] = 2000;
	profile->n_repeats = 2001;
	return batch;
}

TEST(sqlite_gives_up_resolution_before_samples_to_hold_its_size)
{
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
	int64_t now = EPOCH + 20 * FS_DAY;
	for (unsigned i = 1; i <= 480; i++)
		put(make_bulky(i), EPOCH + i * FS_HOUR);
	for (bool more = true; more;)
		assert_ok(ops->maintain(store, now, &more));
	const char *size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
	struct fs_thinning thinning;
	uint64_t limit = (uint64_t)ask(size) * 4 / 5;

	assert_false(expire(&(struct fs_retention){ .size_max = limit }, now).is_stuck);
	assert_in_range(ask(size), limit * 9 / 10, limit);
	assert_int_equal(samples_in(0, FS_NEVER, &thinning), 480);
	assert_int_equal(thinning.resolution, 5 * FS_MINUTE);

	assert_true(expire(&(struct fs_retention){ .size_max = 1 }, now).is_stuck);
	assert_int_equal(all_samples(), 24 + 1);
	assert_int_equal(samples_in(now, FS_NEVER, &thinning), 1);
	assert_int_equal(thinning.resolution, 0);
	fs_store_close(fs_take(store));
}

RUN_CASES(CASE(every_store_the_incident_of_a_silent_agent_ends_when_that_goes),
	  CASE(every_store_answers_are_exact_through_thinning_and_late_data),
	  CASE(every_store_the_deepest_stack_outlives_its_batch),
	  CASE(every_store_unless_configured_nothing_goes), CASE(every_store_a_wrong_date_ages_nothing),
	  CASE(every_store_a_corrected_date_comes_to_be_believed),
	  CASE(every_store_deaths_keep_their_numbers_and_a_follower_its_place),
	  CASE(every_store_an_old_crash_is_never_new_again), CASE(every_store_an_unsent_alert_stays),
	  CASE(every_store_an_old_exception_is_not_new_where_that_alerts),
	  CASE(sqlite_has_no_table_that_grows_for_ever),
	  CASE(sqlite_keeps_a_stack_that_comes_back_while_it_marks),
	  CASE(sqlite_gives_up_resolution_before_samples_to_hold_its_size))
