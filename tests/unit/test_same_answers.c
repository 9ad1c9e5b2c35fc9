/* One input to SQLite and to the cluster, whose profiles and throws must then be the same. */
#include <inttypes.h>

#include "aggregator/store/cluster/cluster_store.h"
#include "aggregator/store/cluster/migration.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "tests/unit/store_support.h"

static struct fs_store *stores[2]; /* SQLite, and the cluster */
static struct fs_store_settings settings;

static void use(size_t which)
{
	store = stores[which];
	ops = store->ops;
}

/* Sums under names, to be told in the order of those. */
struct tally {
	struct fs_map sums;
	const struct fs_merged_profile *profile;
	bool has_times;
};

struct entry {
	const char *name;
	uint64_t sum;
};

static void add(struct tally *tally, const char *name, uint64_t amount)
{
	struct entry *entry = fs_map_put(&tally->sums, name, strlen(name), sizeof *entry, NULL);
	require(entry);
	*entry = (struct entry){ name, entry->sum + amount };
}

#define NAME(...) fs_arena_printf(&arena, __VA_ARGS__)

static const char *spell(const struct fs_stack *stack, bool with_folds)
{
	const char *text = "";
	for (size_t i = 0; i < stack->frame_count; i++)
		text = NAME("%s%s|", text, stack->frames[i]->function);
	for (size_t i = 0; with_folds && i < stack->fold_count; i++)
		text = NAME("%s x%" PRIu64, text, stack->folds[i].repeat);
	return text;
}

static struct fs_error *tally_slice(void *context, const struct fs_profile_slice *slice)
{
	struct tally *tally = context;
	for (const struct fs_slice_row *row = slice->rows; row < slice->rows + slice->row_count; row++)
		add(tally,
		    NAME("slice %s %u %" PRIu64 " %d step %zu %" PRId64 " %" PRId64 " '%s' %s",
			 slice->host->name, slice->host_number, slice->period, slice->by_ptrace, slice->step,
			 tally->has_times * slice->first, tally->has_times * slice->last, row->thread,
			 spell(&tally->profile->stacks.items[row->stack].stack, false)),
		    row->samples);
	return NULL;
}

static void tally_profiles(struct tally *tally, const struct fs_filter *filter)
{
	FS_AUTO(merged_profile) struct fs_merged_profile merged = { 0 };
	assert_ok(ops->merge_depths(store, filter, &arena, &merged));
	const struct fs_thinning *range = &merged.thinning;
	add(tally,
	    NAME("range %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, range->resolution, range->since,
		 range->until, range->profiles_removed),
	    1);
	add(tally,
	    NAME("hosts %u lost %" PRIu64 " ptrace %" PRIu64, merged.host_count, merged.lost,
		 merged.by_ptrace),
	    (uint64_t)merged.unsampled_ns);
	FS_ARRAY_EACH(stack, &merged.stacks)
		add(tally,
		    NAME("stack %s on %zu, %" PRIu64 " of %" PRIu64, spell(&stack->stack, true),
			 stack->hosts.count, stack->stack_used, stack->stack_size),
		    stack->cpu_ns);

	FS_AUTO(merged_profile) struct fs_merged_profile sliced = { 0 };
	int64_t step =
		FS_MAX(range->resolution, filter->until - filter->since > FS_DAY ? FS_HOUR : 2 * FS_MINUTE);
	int64_t steps = FS_MIN((filter->until - 1) / step - filter->since / step + 1, 9);
	tally->profile = &sliced;
	tally->has_times = !range->resolution; /* SQLite then takes the spans as full */
	assert_ok(ops->slice_profiles(store, filter,
				      &(struct fs_slicing){ filter->since - filter->since % step, step,
							    (size_t)steps, tally_slice, tally },
				      &arena, &sliced));
	tally->profile = NULL;
}

static void tally_throws(struct tally *tally, const struct fs_filter *filter)
{
	FS_AUTO(throw_records) struct fs_throw_records records = { 0 };
	assert_ok(ops->list_throws(store, filter, &arena, &records));
	FS_ARRAY_EACH(count, &records.counts) {
		const struct fs_throw_site *site = &records.sites.items[count->site];
		add(tally,
		    NAME("throw %s %s '%s' %s %" PRId64, count->host->name, site->exception->type,
			 site->exception->message, spell(&site->stack, true), count->last_time),
		    count->count);
	}
	FS_ARRAY_EACH(gap, &records.gaps) {
		add(tally, "uncounted", gap->uncounted);
		add(tally, "late", gap->late_processes);
	}
}

static size_t compare_range(int64_t since, int64_t until)
{
	struct fs_filter filter = between(since, until);
	struct tally tallies[2] = { 0 };
	for (size_t i = 0; i < 2; i++) {
		use(i);
		tally_profiles(&tallies[i], &filter);
		tally_throws(&tallies[i], &filter);
	}
	size_t wrong = 0, count = fs_map_count(&tallies[0].sums);
	for (size_t i = 0; i < 2; i++) {
		FS_MAP_EACH(struct entry, entry, &tallies[i].sums) {
			const struct entry *twin =
				fs_map_get(&tallies[!i].sums, entry->name, strlen(entry->name));
			if ((!twin || twin->sum != entry->sum) && wrong++ < 20)
				print_error("only %s: %s = %" PRIu64 "\n", stores[i]->ops->name, entry->name,
					    entry->sum);
		}
	}
	fs_map_fini(&tallies[0].sums);
	fs_map_fini(&tallies[1].sums);
	assert_int_equal(wrong, 0);
	return count;
}

/* Whole spans of 5 minutes, as SQLite keeps depths no more finely. */
static void compare_ranges(int64_t now)
{
	assert_in_range(compare_range(0, FS_NEVER), 20, SIZE_MAX);
	for (int i = 0; i < 6; i++) {
		int64_t since = now - now % FS_HOUR - next_random() % (i % 2 ? 30 : 900) * 5 * FS_MINUTE;
		compare_range(since, since + (1 + next_random() % (i < 3 ? 20 : 500)) * 5 * FS_MINUTE);
	}
}

static Fs__Batch *make_any(uint64_t sequence)
{
	static const char *threads[] = { "", "main", "it's \\ a \"worker\"" };
	const char *host = NAME("h%u", next_random() % 5);
	if (sequence % 4 == 0) {
		Fs__Batch *batch =
			make_throws(host, NAME("t%u|main", next_random() % 3), 2, 1 + next_random() % 9);
		batch->throws[0]->thrown[0]->exception->message =
			next_random() % 2 ? NAME("#%" PRIu64, sequence) : "";
		batch->throws[0]->uncounted = next_random() % 3;
		batch->throws[0]->late_processes = next_random() % 2;
		return batch;
	}
	Fs__Batch *batch =
		make_deep(NAME("%sg%u|main", repeated("f|", 2 + next_random() % 9), next_random() % 3), "1",
			  1 + next_random() % 700);
	Fs__Profile *profile = batch->profiles[0];
	batch->host->name = host;
	profile->counts[0] = 1 + next_random() % 50;
	profile->unsampled_ns = (int64_t)(next_random() % 100) - 50;
	profile->sampler = sequence % 7 ? "perf" : "ptrace";
	profile->period_ns = sequence % 5 ? PERIOD : 2 * PERIOD;
	profile->thread_names = threads;
	profile->n_thread_names = FS_COUNT(threads);
	require(FS_ARENA_NEW(&arena, profile->threads, 1));
	profile->threads[0] = next_random() % FS_COUNT(threads);
	profile->n_threads = 1;
	return batch;
}

static const struct fs_retention tiered = { .ages = { FS_HOUR, 6 * FS_HOUR, FS_DAY, 3 * FS_DAY } };

/* Five days, with some batches late. Returns their end. */
static int64_t live(size_t store_count)
{
	int64_t now = EPOCH;
	for (uint64_t sequence = 1; sequence <= 120; sequence++) {
		now += next_random() % (sequence % 30 < 15 ? 14000 : 100) * FS_SECOND;
		int64_t time = now - (sequence % 9 ? 0 : next_random() % 2000 * FS_MINUTE);
		Fs__Batch *batch = make_any(sequence);
		for (size_t i = 0; i < store_count; i++) {
			use(i);
			assert_string_equal(put(batch, time), "stored");
			for (bool more = sequence % 30 == 0; more;)
				assert_ok(ops->maintain(store, now, &more));
		}
	}
	return now;
}

static void thin(size_t which, int64_t now)
{
	use(which);
	expire(&tiered, now);
}

static void open_both(void)
{
	use_defaults();
	settings = store_settings();
	assert_ok(fs_sqlite_store.open(&settings, &stores[0])
			  ?: fs_cluster_store.open(&settings, &stores[1]));
}

static void close_both(void)
{
	fs_store_close(stores[0]);
	fs_store_close(stores[1]);
	store = NULL;
}

TEST(every_answer_is_the_same_through_roll_ups_and_retention)
{
	open_both();
	int64_t now = live(2);
	compare_ranges(now);
	thin(0, now);
	thin(1, now);
	compare_ranges(now);
	close_both();
}

TEST(every_store_keeps_the_same_of_equally_deep_stacks)
{
	open_both();
	for (size_t i = 0; i < 2; i++) {
		use(i);
		for (unsigned n = 0; n < 24; n++) {
			unsigned which = i ? n : 23 - n;
			put(make_deep(NAME("f%u|main", which), "1", which % 8 ? 100 : 200),
			    EPOCH + FS_MINUTE);
		}
	}
	compare_range(EPOCH, EPOCH + 5 * FS_MINUTE);
	for (size_t i = 0; i < 2; i++)
		for (bool more = true; more;)
			assert_ok(stores[i]->ops->maintain(stores[i], EPOCH + 3 * FS_HOUR, &more));
	compare_range(0, FS_NEVER);
	close_both();
}

static struct fs_error *import_nothing(struct fs_store *cluster FS_UNUSED, const char *from FS_UNUSED)
{
	return NULL;
}

/* Has the copy take its first steps once more, as after a kill that came before their cursors were saved. */
static void forget_cursors(void *context, const char *what, uint64_t done, uint64_t total)
{
	bool *has_forgotten = context;
	if (*has_forgotten || !strstr(what, "profiles") || done < total / 2)
		return;
	*has_forgotten = true;
	FS_AUTO(pg) struct fs_pg *pg = NULL;
	assert_ok(fs_pg_connect(&settings.postgres, &pg));
	assert_ok(fs_pg_script(pg, "DELETE FROM marks WHERE name LIKE 'ch.copy.%%'"));
}

TEST(every_answer_is_the_same_after_a_thinned_store_is_migrated)
{
	use_defaults();
	settings = store_settings();
	assert_ok(fs_sqlite_store.open(&settings, &stores[0]));
	int64_t now = live(1);
	thin(0, now);
	assert_string_equal(put(make_any(1), now - 2 * FS_DAY), "stored");
	fs_store_close(stores[0]);
	bool has_forgotten = false;
	assert_ok(fs_cluster_migrate(
		&settings,
		&(struct fs_migration){ scratch_dir, import_nothing, forget_cursors, &has_forgotten },
		&(bool){ false }));
	assert_true(has_forgotten);
	open_both();
	compare_ranges(now);
	close_both();
}

RUN_CASES(CASE(every_store_keeps_the_same_of_equally_deep_stacks),
	  CASE(every_answer_is_the_same_through_roll_ups_and_retention),
	  CASE(every_answer_is_the_same_after_a_thinned_store_is_migrated))
