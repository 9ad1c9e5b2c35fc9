/* How deaths are counted, grouped and grouped anew, for every store in the table. */
#include "aggregator/ingest/regroup.h"
#include "aggregator/store/lookup.h"
#include "tests/unit/store_support.h"

#define IN_F "segfault in f"

static const Fs__Occurrence *shown(const char *title, int64_t since)
{
	Fs__Occurrence *occurrence = NULL;
	struct fs_filter filter = between(since, FS_NEVER);
	assert_ok(ops->get_occurrence(store, &filter, need(title, EPOCH)->id, &arena, &occurrence));
	require(occurrence);
	return occurrence;
}

static const char *die_as(uint64_t id, uint32_t pid, int64_t time)
{
	Fs__Batch *batch = make_death("f|g|h", "1");
	batch->crashes[0]->death_id = id;
	batch->crashes[0]->pid = pid;
	return put(batch, time);
}

static void a_death_counts_once_and_keeps_its_richest_report(void)
{
	assert_string_equal(put(abridge(make_death("f|g|h", "1"), UINT64_MAX - 9, 3), EPOCH), "crash.new");
	assert_true(need(IN_F, EPOCH)->count == 4 && shown(IN_F, 0)->crash->abridged &&
		    !shown(IN_F, 0)->crash->n_more_deaths);
	reopen();
	assert_string_equal(die_as(UINT64_MAX - 7, 11, EPOCH), "stored");
	die_as(UINT64_MAX - 7, 12, EPOCH);
	put(abridge(make_death("f|g|h", "1"), UINT64_MAX - 7, 3), EPOCH + FS_SECOND);
	const Fs__Occurrence *occurrence = shown(IN_F, 0);
	assert_true(need(IN_F, EPOCH)->count == 6 && occurrence->crash->pid == 11 &&
		    occurrence->later_deaths == 2);
	assert_true(shown(IN_F, EPOCH + FS_SECOND)->outside_filter);

	die_as(0, 13, EPOCH);
	die_as(0, 14, EPOCH);
	assert_int_equal(need(IN_F, EPOCH)->count, 8);
}

static void a_death_known_from_the_log_and_then_with_its_stack_alerts_once(void)
{
	Fs__Batch *logged = make_death("f", "1"), *traced = make_death("f", "1");
	logged->crashes[0]->n_threads = 0;
	logged->crashes[0]->kind = traced->crashes[0]->kind = "oom-kill";
	logged->crashes[0]->death_id = traced->crashes[0]->death_id = 7;
	assert_string_equal(put(logged, EPOCH), "crash.new");
	const Fs__Alert *alert = take_alert("first", EPOCH);
	require(alert && !alert->evidence->n_frames && !shown(alert->signature->title, 0)->crash->n_threads);
	assert_string_equal(put(traced, EPOCH), "stored");
	assert_true(need(alert->signature->title, EPOCH)->count == 1 &&
		    shown(alert->signature->title, 0)->crash->n_threads == 1);
}

static void each_death_of_a_storm_has_its_own_time(void)
{
	Fs__Batch *batch = abridge(make_death("f|g|h", "1"), 1, 2);
	batch->sealed->boot_ns = FS_HOUR;
	batch->crashes[0]->boot_ns = 10 * FS_MINUTE;
	batch->crashes[0]->more_deaths[0]->boot_ns = 5 * FS_MINUTE;
	batch->crashes[0]->more_deaths[1]->boot_ns = 40 * FS_MINUTE;
	put(batch, EPOCH);
	const Fs__Signature *signature = need(IN_F, EPOCH);
	assert_true(signature->first_seen_ns == EPOCH - 55 * FS_MINUTE &&
		    signature->last_seen_ns == EPOCH - 20 * FS_MINUTE);
}

struct census {
	size_t count;
	bool has_pid[200];
};

static struct fs_error *count_report(void *context, const struct fs_stored_report *report)
{
	struct census *census = context;
	census->count += !report->crash->abridged;
	census->has_pid[report->crash->pid] = true;
	return NULL;
}

static void reports_are_bounded_and_the_telling_ones_stay(void)
{
	for (uint32_t pid = 1; pid <= 60; pid++) {
		Fs__Batch *batch = make_death(pid == 4 ? "f|g|h|rare" : "f|g|h|main", pid == 2 ? "0" : "1");
		batch->host->name = pid == 3 ? "b" : "a";
		batch->crashes[0]->pid = pid;
		put(batch, EPOCH + pid);
	}
	for (int i = 0; i < 2 * FS_KEPT_RECENT; i++)
		put(abridge(make_death("f|g|h|main", "1"), 0, 0), EPOCH + FS_SECOND);
	struct census census = { 0 };
	assert_ok(ops->visit_reports(store, (struct fs_report_choice){ 0 }, count_report, &census));
	assert_int_equal(census.count, 4 + FS_KEPT_RECENT);
	assert_true(census.has_pid[1] && census.has_pid[2] && census.has_pid[3] && census.has_pid[4] &&
		    census.has_pid[60]);
	assert_int_equal(need(IN_F, EPOCH)->count, 60 + 2 * FS_KEPT_RECENT);
}

/* The first function is inlined into the second. */
static const char *die_inlined(const char *frames)
{
	Fs__Batch *batch = make_death(frames, "1");
	batch->frames[0]->flags = FS_FRAME_INLINED;
	return put(batch, EPOCH);
}

static void only_the_first_richer_form_joins_a_plain_signature_in_either_order(void)
{
	assert_string_equal(die("f|g|h|main", "1", EPOCH), "crash.new");
	assert_string_equal(die_inlined("one|f|g|h|main"), "stored");
	assert_string_equal(die_inlined("two|f|g|h|main"), "crash.new");
	assert_string_equal(die_inlined("one|f|g|h|main"), "stored");

	assert_string_equal(die_inlined("three|x|y|z|main"), "crash.new");
	assert_string_equal(die("x|y|z|main", "1", EPOCH), "stored");
	assert_string_equal(die_inlined("four|x|y|z|main"), "crash.new");
	for (int round = 0; round < 2; round++) {
		assert_true(need(IN_F, EPOCH)->count == 3 && need("segfault in two", EPOCH)->count == 1);
		assert_true(need("segfault in three", EPOCH)->count == 2 &&
			    need("segfault in four", EPOCH)->count == 1);
		assert_ok(fs_regroup(store, &skip_rules, NULL, EPOCH));
	}
	assert_string_equal(die_inlined("five|f|g|h|main"), "crash.new");
}

/* Through methods of .NET that are named by these letters. */
static const char *overflow(const char *methods)
{
	const char *cycle = "";
	for (; *methods; methods++)
		cycle = fs_arena_printf(&arena, "%sShop.dll!%c|", cycle, *methods);
	Fs__Batch *batch = make_death(fs_arena_printf(&arena, "%sShop.dll!Main", repeated(cycle, 50)), "1");
	Fs__Crash *crash = batch->crashes[0];
	crash->kind = "stack-overflow";
	crash->threads[0]->stack->folds[0]->repeat = 50;
	return put(batch, EPOCH);
}

static void a_cycle_is_the_same_when_the_jit_has_optimised_some_of_it_away(void)
{
	assert_string_equal(overflow("abcd"), "crash.new");
	assert_string_equal(overflow("ac"), "stored");
	assert_string_equal(overflow("dcb"), "stored");
	assert_string_equal(overflow("abe"), "crash.new");

	assert_string_equal(overflow("x"), "crash.new");
	assert_string_equal(overflow("mnopqrstuvwxyz"), "crash.new");
	assert_string_equal(overflow("mnoqrstuvwxy"), "stored");
	assert_string_equal(overflow("gi"), "crash.new");
	assert_string_equal(overflow("fghi"), "stored");
	for (int round = 0; round < 2; round++) {
		assert_int_equal(need("stack-overflow in a, d, c, b", EPOCH)->count, 3);
		assert_int_equal(need("stack-overflow in a, e, b", EPOCH)->count, 1);
		assert_int_equal(need("stack-overflow in g, i", EPOCH)->count, 2);
		assert_ok(fs_regroup(store, &skip_rules, NULL, EPOCH));
	}
	assert_string_equal(overflow("fh"), "stored");
}

/* Each method of .NET stands at the line of its digit in `lines`. */
static const char *die_at(const char *frames, const char *lines)
{
	Fs__Batch *batch = make_death(frames, "1");
	for (size_t i = 0; lines[i]; i++)
		batch->frames[i]->line = (uint32_t)(lines[i] - '0');
	return put(batch, EPOCH);
}

static void a_method_that_the_jit_has_inlined_is_known_by_the_line_of_its_call(void)
{
	assert_string_equal(die_at("S.dll!a|S.dll!b|S.dll!c|S.dll!Main", "1234"), "crash.new");
	assert_string_equal(die_at("S.dll!c|S.dll!Main", "34"), "stored");
	assert_string_equal(die_at("S.dll!b|S.dll!c|S.dll!Main", "734"), "crash.new");
	assert_string_equal(die_at("S.dll!d|S.dll!c|S.dll!Main", "134"), "crash.new");

	assert_string_equal(die_at("S.dll!x|S.dll!Main", "56"), "crash.new");
	assert_string_equal(die_at("S.dll!y|S.dll!x|S.dll!Main", "156"), "stored");
	assert_string_equal(die_at("S.dll!z|S.dll!x|S.dll!Main", "156"), "crash.new");
	assert_string_equal(die_at("S.dll!p|S.dll!q", "00"), "crash.new");
	assert_string_equal(die_at("S.dll!q", "0"), "crash.new");
	for (int round = 0; round < 2; round++) {
		assert_true(need("segfault in a", EPOCH)->count == 2 &&
			    need("segfault in b", EPOCH)->count == 1);
		assert_true(need("segfault in x", EPOCH)->count == 2 &&
			    need("segfault in z", EPOCH)->count == 1);
		assert_ok(fs_regroup(store, &skip_rules, NULL, EPOCH));
	}
	assert_string_equal(die_at("S.dll!c|S.dll!Main", "94"), "stored");
}

static void regroup_skipping(const char *glob)
{
	skip_rules = (struct fs_skip_rules){ 0 };
	if (glob)
		assert_ok(fs_strings_add(&skip_rules.functions, &arena, glob));
	take_all("first", EPOCH);
	reopen();
	assert_ok(fs_regroup(store, &skip_rules, NULL, EPOCH));
	assert_int_equal(take_all("first", EPOCH), 0);
}

static void a_merge_keeps_the_older_id_and_undoing_the_rule_undoes_it(void)
{
	die("copy_b|f|g|h", "1", EPOCH);
	die("copy_a|f|g|h", "1", EPOCH - FS_HOUR);
	put(abridge(make_death("copy_b|f|g|h", "1"), 0, 2), EPOCH);
	const char *older = need("segfault in copy_a", EPOCH)->id,
		   *younger = need("segfault in copy_b", EPOCH)->id;
	act("segfault in copy_b", "muted", EPOCH, 0);

	regroup_skipping("copy_*");
	const Fs__Signature *merged = need(IN_F, EPOCH);
	assert_true(fs_equal(merged->id, older) && merged->count == 5 && fs_equal(merged->state, "muted"));
	Fs__Signature *by_alias = NULL;
	struct fs_filter all = between(0, FS_NEVER);
	assert_ok(fs_store_look_up(store, &all, younger, &arena, &by_alias));
	require(by_alias && fs_equal(by_alias->id, older) && !find("segfault in copy_b", EPOCH));

	regroup_skipping(NULL);
	assert_string_equal(need("segfault in copy_a", EPOCH)->id, older);
	assert_string_equal(need("segfault in copy_b", EPOCH)->id, younger);
	assert_int_equal(need("segfault in copy_b", EPOCH)->count, 4);
}

static void a_split_shares_out_the_counts_and_alerts_for_nothing_seen(void)
{
	die("one|two|three|f|main", "1", EPOCH - FS_HOUR);
	put(abridge(make_death("one|two|three|g|main", "1"), 0, 9), EPOCH);
	for (int i = 0; i < 2 * FS_KEPT_RECENT; i++)
		die("one|two|three|f|main", "1", EPOCH);
	const char *id = need("segfault in one", EPOCH)->id;

	regroup_skipping("[ot]*");
	const Fs__Signature *kept = need(IN_F, EPOCH), *split = need("segfault in g", EPOCH);
	assert_true(fs_equal(kept->id, id) && kept->count == 1 + 2 * FS_KEPT_RECENT);
	assert_true(split->count == 10 && split->first_seen_ns == EPOCH);
	assert_string_equal(die("one|two|three|g|main", "1", EPOCH), "stored");
	assert_string_equal(die("one|two|three|h|main", "1", EPOCH), "crash.new");
}

TEST(a_storm_that_breaks_a_rule_is_refused)
{
	struct fs_delivery delivery;
	Fs__Batch *batches[3];
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		batches[i] = abridge(make_death("f", "1"), 1, i == 2 ? 70000 : 1);
	batches[0]->crashes[0]->abridged = false;
	batches[1]->crashes[0]->more_deaths[0]->boot_ns = INT64_MIN;
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		assert_fails(prepare(batches[i], EPOCH, &delivery), FS_MALFORMED, "further deaths");
}

CONTRACT(a_death_counts_once_and_keeps_its_richest_report)
CONTRACT(a_death_known_from_the_log_and_then_with_its_stack_alerts_once)
CONTRACT(each_death_of_a_storm_has_its_own_time)
CONTRACT(reports_are_bounded_and_the_telling_ones_stay)
CONTRACT(only_the_first_richer_form_joins_a_plain_signature_in_either_order)
CONTRACT(a_cycle_is_the_same_when_the_jit_has_optimised_some_of_it_away)
CONTRACT(a_method_that_the_jit_has_inlined_is_known_by_the_line_of_its_call)
CONTRACT(a_merge_keeps_the_older_id_and_undoing_the_rule_undoes_it)
CONTRACT(a_split_shares_out_the_counts_and_alerts_for_nothing_seen)

RUN_CASES(CASE(every_store_a_death_counts_once_and_keeps_its_richest_report),
	  CASE(every_store_a_death_known_from_the_log_and_then_with_its_stack_alerts_once),
	  CASE(every_store_each_death_of_a_storm_has_its_own_time),
	  CASE(every_store_reports_are_bounded_and_the_telling_ones_stay),
	  CASE(every_store_only_the_first_richer_form_joins_a_plain_signature_in_either_order),
	  CASE(every_store_a_cycle_is_the_same_when_the_jit_has_optimised_some_of_it_away),
	  CASE(every_store_a_method_that_the_jit_has_inlined_is_known_by_the_line_of_its_call),
	  CASE(every_store_a_merge_keeps_the_older_id_and_undoing_the_rule_undoes_it),
	  CASE(every_store_a_split_shares_out_the_counts_and_alerts_for_nothing_seen),
	  CASE(a_storm_that_breaks_a_rule_is_refused))
