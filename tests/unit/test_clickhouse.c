/* The ClickHouse half on its own. It needs the databases of a trial cluster. */
#include "aggregator/store/cluster/clickhouse/internal.h"
#include "tests/unit/store_support.h"

static struct fs_store_settings settings;
static struct fs_map mark_values;
static pthread_mutex_t mark_mutex = PTHREAD_MUTEX_INITIALIZER;
/* Runs once, after the marks are read for the Nth time from now on. */
static struct {
	void (*run)(void);
	int reads_left;
} meddler;

static struct fs_error *get_marks(void *context FS_UNUSED, const char *const *names, size_t count,
				  int64_t *ret)
{
	pthread_mutex_lock(&mark_mutex);
	for (size_t i = 0; i < count; i++) {
		const int64_t *value = fs_map_get(&mark_values, names[i], strlen(names[i]));
		ret[i] = value ? *value : 0;
	}
	pthread_mutex_unlock(&mark_mutex);
	if (meddler.run && !--meddler.reads_left)
		fs_take(meddler.run)();
	return NULL;
}

static struct fs_error *set_mark(void *context FS_UNUSED, const char *name, int64_t value)
{
	FS_LOCK(&mark_mutex);
	int64_t *place = fs_map_put(&mark_values, name, strlen(name), sizeof value, NULL);
	FS_NEED(place);
	*place = value;
	return NULL;
}

static const struct fs_marks marks = { get_marks, set_mark, NULL };
/* As of two aggregators. */
static struct fs_clickhouse *one, *other;

static void open_both(void)
{
	fs_map_fini(&mark_values);
	settings = store_settings();
	assert_ok(fs_clickhouse_open(&settings.clickhouse, &marks, &one) ?: fs_clickhouse_migrate(one));
	assert_ok(fs_clickhouse_open(&settings.clickhouse, &marks, &other) ?: fs_clickhouse_migrate(other));
}

static void close_both(void)
{
	fs_clickhouse_close(one);
	fs_clickhouse_close(other);
	fs_map_fini(&mark_values);
}

static struct fs_placed_batch *place(Fs__Batch *batch, int64_t time)
{
	struct fs_delivery delivery;
	struct fs_placed_batch *placed;
	assert_ok(prepare(batch, time, &delivery));
	require(FS_ARENA_NEW(&arena, placed, 1) && FS_ARENA_NEW(&arena, placed->profiles, 1));
	placed->profiles[0] =
		(struct fs_placed_profile){ 1, batch->profiles[0], batch->profiles[0]->thread_names };
	*placed = (struct fs_placed_batch){ batch, time, delivery.stacks, placed->profiles, NULL };
	return placed;
}

static struct fs_error *sum_up(int64_t since, int64_t until, struct fs_merged_profile *out)
{
	struct fs_chosen_source source = { 1, 1, NULL, NULL };
	struct fs_filter filter = between(since, until);
	return fs_clickhouse_merge_profiles(one, &filter,
					    &(struct fs_chosen_sources){ { &source, 1, 1 }, true }, false,
					    NULL, &arena, out);
}

static uint64_t samples(int64_t since, int64_t until)
{
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	assert_ok(sum_up(since, until, &profile));
	uint64_t sum = 0;
	FS_ARRAY_EACH(stack, &profile.stacks)
		sum += stack->samples;
	return sum;
}

static uint64_t number_of(const char *sql)
{
	FS_AUTO(buffer) struct fs_buffer answer = { 0 };
	assert_ok(fs_ch_ask(&one->servers, FS_CH_ALL_SHARDS,
			    (struct fs_ch_request){ .sql = sql, .answer = &answer }));
	struct fs_reader row = fs_ch_read(&answer);
	return fs_reader_u64(&row);
}

/* The aggregators take turns. */
static void maintain_at(int64_t now)
{
	for (bool more = true; more;)
		assert_ok(fs_clickhouse_maintain(one, now, &more)
				  ?: fs_clickhouse_maintain(other, now, &(bool){ 0 }));
}

static void expire_before(int64_t batches, int64_t minutes, int64_t hours, int64_t days)
{
	struct fs_horizons horizons = { { batches, minutes, hours, days } };
	other->replicates = false; /* or it would wait for a minute of rest */
	for (bool more = true; more;)
		assert_ok(fs_clickhouse_expire(other, &horizons, false, &more));
}

TEST(every_byte_survives_quoting)
{
	open_both();
	char all[256] = "";
	for (int i = 1; i < 256; i++)
		all[i - 1] = (char)i;
	const char *texts[] = {
		all, "", "'", "\\", "\\'", "a'; DROP TABLE batches; --", "\\x41", "{shard}&x=%27"
	};
	for (size_t i = 0; i < FS_COUNT(texts); i++) {
		FS_AUTO(buffer) struct fs_buffer sql = { 0 };
		FS_AUTO(buffer) struct fs_buffer answer = { 0 };
		fs_buffer_puts(&sql, "SELECT ");
		fs_ch_quote(&sql, texts[i]);
		assert_ok(
			fs_ch_ask(&one->servers, 0,
				  (struct fs_ch_request){ .sql = fs_buffer_text(&sql), .answer = &answer }));
		struct fs_reader row = fs_ch_read(&answer);
		struct fs_ch_slice text = fs_ch_get_bytes(&row);
		assert_true(text.count == strlen(texts[i]) && !memcmp(text.data, texts[i], text.count));
		assert_true(!row.failed && !fs_reader_left(&row));
	}
	close_both();
}

TEST(every_retry_counts_once_however_late_it_comes)
{
	open_both();
	struct fs_placed_batch *batches[6];
	size_t count = 0;
	for (int stage = 0; stage < 6; stage++) {
		batches[count++] =
			place(make_batch("a", (uint64_t)stage + 1, "f", 1U << stage), EPOCH + FS_MINUTE);
		for (size_t i = 0; i < count; i++)
			assert_ok(fs_clickhouse_put(stage % 2 ? one : other, batches[i]));
		assert_int_equal(samples(0, FS_NEVER), (2U << stage) - 1);
		assert_int_equal(samples(EPOCH + 1, EPOCH + 2 * FS_MINUTE), (2U << stage) - 1);
		int64_t later = EPOCH + 20 * FS_DAY;
		if (stage < 3)
			maintain_at(EPOCH + (int64_t[]){ 10 * FS_MINUTE, 3 * FS_HOUR, 4 * FS_DAY }[stage]);
		else
			expire_before(later, stage > 3 ? later : 0, stage > 3 ? later : 0, 0);
	}
	/* Three came in time for a layer that closes, and of those only the sums over days are left. */
	assert_int_equal(number_of("SELECT count() FROM all_batches FINAL"), 3);
	assert_int_equal(number_of("SELECT count() FROM all_sums FINAL WHERE tier = 3"), 3);
	assert_int_equal(number_of("SELECT count() FROM all_sums WHERE tier < 3"), 0);
	close_both();
}

static void roll_up_meanwhile(void)
{
	maintain_at(EPOCH + 10 * FS_MINUTE);
}

TEST(every_batch_that_its_roll_up_has_just_missed_counts_once)
{
	open_both();
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 1, "f", 1), EPOCH)));
	meddler.run = roll_up_meanwhile;
	meddler.reads_left = 1;
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 2, "f", 2), EPOCH)));
	assert_int_equal(number_of("SELECT sum(weight) FROM all_sums FINAL"), 1);
	assert_int_equal(samples(EPOCH, EPOCH + FS_HOUR), 3);
	assert_int_equal(samples(EPOCH, EPOCH + 1), 3);
	maintain_at(EPOCH + 9 * FS_DAY);
	assert_int_equal(samples(0, FS_NEVER), 3);
	close_both();
}

TEST(every_late_batch_waits_while_its_time_is_rolled_up)
{
	open_both();
	struct fs_placed_batch *late = place(make_batch("a", 2, "f", 2), EPOCH);
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 1, "f", 1), EPOCH)));
	assert_ok(fs_clickhouse_maintain(one, EPOCH + FS_HOUR, &(bool){ 0 }));
	assert_fails(fs_clickhouse_put(other, late), FS_UNAVAILABLE, "just being rolled up");
	maintain_at(EPOCH + FS_HOUR);
	assert_ok(fs_clickhouse_put(other, late));
	assert_int_equal(samples(0, FS_NEVER), 3);
	close_both();
}

static void thin_meanwhile(void)
{
	expire_before(EPOCH + FS_DAY, 0, 0, 0);
}

TEST(every_query_whose_rows_are_dropped_under_it_fails)
{
	open_both();
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 1, "f", 1), EPOCH)));
	meddler.run = thin_meanwhile;
	meddler.reads_left = 1;
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	assert_fails(sum_up(0, FS_NEVER, &profile), FS_UNAVAILABLE, "retention has just thinned");
	assert_int_equal(samples(0, FS_NEVER), 1);
	close_both();
}

TEST(every_stack_in_use_outlives_its_first_epoch_and_no_other_does)
{
	open_both();
	int64_t later = EPOCH + 30 * FS_DAY;
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 1, "f|main", 1), EPOCH)));
	assert_ok(fs_clickhouse_put(one, place(make_batch("a", 2, "g|h|main", 1), EPOCH)));
	struct fs_placed_batch *bare = place(make_batch("a", 3, "f|main", 5), later);
	bare->stacks[0].definition = NULL;
	assert_ok(fs_clickhouse_put(one, bare));
	expire_before(later, later, later, later);
	assert_int_equal(samples(0, FS_NEVER), 5);
	assert_int_equal(number_of("SELECT count() FROM all_definitions"), 1 + 2);
	assert_int_equal(number_of("SELECT count() FROM all_batches"), 1);
	assert_int_equal(number_of("SELECT count() FROM all_sums"), 0);
	close_both();
}

TEST(every_stack_of_a_sum_in_many_pieces_is_kept)
{
	enum {
		STACKS = 5000
	};
	open_both();
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	struct fs_profile *profile = NULL;
	assert_ok(fs_profiles_get(&profiles, &(struct fs_hash){ 0 }, &profile));
	require(profile);
	Fs__Batch *batch = make_batch("a", 1, "f", 1);
	for (int i = 0; i < STACKS; i++) {
		struct fs_stack stack =
			make_stack(fs_arena_printf(&arena, "f|f|f|g%d|h%d", i % 100, i / 100));
		assert_ok(fs_profiles_add(&profiles, profile, "", &stack, 1));
	}
	profile->message->workload = make_workload();
	profile->message->period_ns = PERIOD;
	profile->message->lost = 7;
	assert_ok(fs_profiles_export(&profiles, batch));
	assert_ok(fs_clickhouse_put(one, place(batch, EPOCH)));
	maintain_at(EPOCH + 2 * FS_DAY);
	assert_int_equal(number_of("SELECT count() FROM all_sums FINAL WHERE tier = 3"), 2);
	FS_AUTO(merged_profile) struct fs_merged_profile merged = { 0 };
	assert_ok(sum_up(0, FS_NEVER, &merged));
	assert_true(merged.stacks.count == STACKS && merged.lost == 7);
	FS_ARRAY_EACH(stack, &merged.stacks)
		assert_true(stack->samples == 1 && stack->stack.folds[0].repeat == 3);
	close_both();
}

static void *put_in_thread(void *placed)
{
	return fs_clickhouse_put(((struct fs_placed_batch *)placed)->batch->sequence % 2 ? one : other,
				 placed);
}

static void join_all(const pthread_t *threads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		void *error = NULL;
		pthread_join(threads[i], &error);
		assert_ok(error);
	}
}

TEST(every_thread_of_two_aggregators_gets_its_batch_stored)
{
	open_both();
	pthread_t threads[60];
	struct fs_placed_batch *batches[FS_COUNT(threads)];
	for (size_t i = 0; i < FS_COUNT(threads); i++)
		batches[i] =
			place(make_batch(i % 3 ? "a" : "c", i + 1, fs_arena_printf(&arena, "f%zu", i % 7), 1),
			      EPOCH);
	for (size_t i = 0; i < FS_COUNT(threads); i++)
		require(pthread_create(&threads[i], NULL, put_in_thread, batches[i]) == 0);
	join_all(threads, FS_COUNT(threads));
	assert_int_equal(samples(0, FS_NEVER), FS_COUNT(threads));
	close_both();
}

enum {
	HOSTS = 150
};

struct seen {
	uint64_t samples[2][3]; /* by stack and step */
	unsigned hosts[2];
	size_t group;
	uint64_t group_hosts[2];
};

static void end_group(struct seen *seen)
{
	for (size_t i = 0; i < 2; i++) {
		seen->hosts[i] += (unsigned)__builtin_popcountll(seen->group_hosts[i]);
		seen->group_hosts[i] = 0;
	}
}

static struct fs_error *see_sums(void *context, const struct fs_sums *sums)
{
	struct seen *seen = context;
	if (sums->group != seen->group)
		end_group(seen);
	seen->group = sums->group;
	for (const struct fs_sum *row = sums->rows; row < sums->rows + sums->row_count; row++) {
		struct fs_numbered_stack stack = { 0 };
		struct fs_frame *frame = NULL;
		assert_ok(sums->definitions->read_stack(sums->definitions, row->stack, &stack));
		require(stack.frames.count == 2 && row->ns == row->samples * PERIOD);
		assert_ok(sums->definitions->read_frame(sums->definitions, stack.frames.items[0], &arena,
							&frame));
		fs_array_fini(&stack.frames);
		seen->samples[*frame->function == 'g'][sums->step] += row->samples;
		seen->group_hosts[*frame->function == 'g'] |= row->hosts;
	}
	return NULL;
}

/* Each host has two sources. Every third has `g` in the second, and all have `f` in both. */
TEST(every_host_counts_once_in_the_sums_of_its_group)
{
	open_both();
	struct fs_chosen_source list[2 * HOSTS];
	pthread_t threads[FS_COUNT(list)];
	for (size_t i = 0; i < FS_COUNT(list); i++) {
		const char *host = fs_arena_printf(&arena, "h%zu", i / 2);
		struct fs_placed_batch *placed =
			place(make_batch(host, i + 1, i % 6 == 1 ? "g|main" : "f|main", 2),
			      EPOCH + (int64_t)(i % 2) * 11 * FS_MINUTE);
		placed->profiles[0].source = (int64_t)i + 1;
		list[i] = (struct fs_chosen_source){ (int64_t)i + 1, (int64_t)i / 2 + 1, placed->batch->host,
						     make_workload() };
		require(pthread_create(&threads[i], NULL, put_in_thread, placed) == 0);
	}
	join_all(threads, FS_COUNT(threads));
	maintain_at(EPOCH + 7 * FS_MINUTE);
	struct fs_filter filter = between(0, FS_NEVER);
	struct fs_chosen_sources chosen = { { list, FS_COUNT(list), 0 }, true };
	struct fs_slicing steps = { .start = EPOCH, .step = 5 * FS_MINUTE, .count = 3 };
	for (int round = 0; round < 2; round++) { /* the second meets stacks that have numbers */
		struct seen seen = { 0 };
		FS_AUTO(summed_profile) struct fs_summed_profile summed = { 0 };
		assert_ok(
			fs_clickhouse_sum_profiles(one, &filter, &chosen, &steps, see_sums, &seen, &summed));
		end_group(&seen);
		assert_memory_equal(seen.samples, ((uint64_t[2][3]){ { 300, 0, 200 }, { 0, 0, 100 } }),
				    sizeof seen.samples);
		assert_true(seen.hosts[0] == HOSTS && seen.hosts[1] == HOSTS / 3 &&
			    summed.totals.host_count == HOSTS);
		require(summed.totals.lost == FS_COUNT(list) && summed.times.count == FS_COUNT(list));
		assert_true(summed.times.items[1].steps == 4 &&
			    summed.times.items[1].last == EPOCH + 11 * FS_MINUTE);
	}
	close_both();
}

TEST(every_wrong_setting_is_named)
{
	open_both();
	const struct fs_clickhouse_settings good = settings.clickhouse;
	struct fs_clickhouse_settings bad[5] = { good, good, good, good, good };
	bad[0].database = "a`b";
	bad[1].urls = (struct fs_strings){ (const char *[]){ "http://user:secret@127.0.0.1:1", NULL }, 1 };
	bad[2].cluster = "it's";
	bad[3].password_file = scratch_file("password", "wrong\n", 6);
	bad[4].password_file = fs_arena_printf(&arena, "%s/none", scratch_dir);
	const char *words[] = { "--clickhouse-database", "not a server's URL", "knows no cluster 'it's'",
				"assword", "--clickhouse-password-file" };
	for (size_t i = 0; i < FS_COUNT(bad); i++) {
		FS_AUTO(clickhouse) struct fs_clickhouse *clickhouse = NULL;
		assert_fails(fs_clickhouse_open(&bad[i], &marks, &clickhouse)
				     ?: fs_clickhouse_migrate(clickhouse),
			     i < 2 ? FS_USAGE : FS_UNAVAILABLE, words[i]);
	}
	assert_ok(set_mark(NULL, "ch.shards", 9));
	assert_fails(fs_clickhouse_migrate(one), FS_UNAVAILABLE, "the data is on 9");
	assert_ok(set_mark(NULL, "ch.version", 999));
	assert_fails(fs_clickhouse_migrate(one), FS_UNSUPPORTED, "schema version 999");
	close_both();
}

RUN_CASES(CASE(every_byte_survives_quoting), CASE(every_retry_counts_once_however_late_it_comes),
	  CASE(every_batch_that_its_roll_up_has_just_missed_counts_once),
	  CASE(every_late_batch_waits_while_its_time_is_rolled_up),
	  CASE(every_query_whose_rows_are_dropped_under_it_fails),
	  CASE(every_stack_in_use_outlives_its_first_epoch_and_no_other_does),
	  CASE(every_stack_of_a_sum_in_many_pieces_is_kept),
	  CASE(every_thread_of_two_aggregators_gets_its_batch_stored),
	  CASE(every_host_counts_once_in_the_sums_of_its_group), CASE(every_wrong_setting_is_named))
