/* When people are told and what, for every store in the table, with the clock passed in. */
#include "aggregator/alert/digest.h"
#include "aggregator/alert/payload.h"
#include "aggregator/alert/slack.h"
#include "aggregator/alert/text.h"
#include "aggregator/ingest/regroup.h"
#include "aggregator/policy/alerts.h"
#include "tests/unit/store_support.h"

#define IN_F "segfault in f"
#define AT(minutes) (EPOCH + (minutes)*FS_MINUTE)

static void a_crash_regresses_only_in_a_release_reported_after_it_was_resolved(void)
{
	die("f", "1", AT(0));
	put(make_deep("idle", "2", 1), AT(1));
	Fs__Batch *other_service = make_deep("idle", "3", 1);
	other_service->profiles[0]->workload->service = "ledger";
	put(other_service, AT(1));
	act(IN_F, "resolved", AT(2), 0);
	assert_string_equal(die("f", "1", AT(3)), "stored");
	assert_string_equal(die("f", "2", AT(3)), "stored");
	assert_string_equal(need(IN_F, AT(3))->state, "resolved");
	put(make_deep("idle", "3", 1), AT(4));
	assert_string_equal(die("f", "3", AT(5)), "crash.regressed");
	assert_string_equal(die("f", "4", AT(6)), "stored");
	assert_string_equal(need(IN_F, AT(6))->state, "regressed");
	act(IN_F, "resolved", AT(7), 0);
	assert_string_equal(die("f", "4", AT(8)), "stored");
}

static void without_a_release_it_regresses_in_a_process_started_afterwards(void)
{
	die("f", "", AT(0));
	act(IN_F, "resolved", AT(10), 0);
	for (int64_t youngest = 11; youngest >= 9; youngest -= 2) {
		Fs__Batch *batch = abridge(make_death("f", ""), 0, 1);
		batch->crashes[0]->uptime_ns = FS_HOUR;
		batch->crashes[0]->more_deaths[0]->uptime_ns = youngest * FS_MINUTE;
		assert_string_equal(put(batch, AT(20)), youngest > 10 ? "stored" : "crash.regressed");
	}
}

static const char *storm(size_t deaths, int64_t time)
{
	return put(abridge(make_death("f", "1"), 0, deaths - 1), time);
}

static void a_mute_silences_until_it_ends(void)
{
	die("f", "1", AT(0));
	act(IN_F, "muted", AT(1), AT(100));
	assert_string_equal(storm(30, AT(60)), "stored");
	assert_true(fs_equal(need(IN_F, AT(99))->state, "muted") &&
		    fs_equal(need(IN_F, AT(100))->state, "new"));
	assert_string_equal(storm(30, AT(100)), "crash.spiking");
	act(IN_F, "resolved", AT(101), 0);
	act(IN_F, "muted", AT(102), 0);
	assert_string_equal(die("f", "2", AT(10000)), "stored");
	act(IN_F, "unmuted", AT(10001), 0);
	assert_string_equal(need(IN_F, AT(10001))->state, "regressed");
	take_all("first", AT(10001));
	assert_string_equal(die("f", "1", AT(10002)), "stored");
	assert_string_equal(die("f", "2", AT(10003)), "crash.regressed");
	assert_string_equal(die("f", "2", AT(10004)), "stored");
	assert_int_equal(take_all("first", AT(10004)), 1);
}

static void a_spike_needs_the_count_and_the_factor_and_then_cools_down(void)
{
	assert_string_equal(storm(100, AT(0)), "crash.new");
	for (int minute = 10; minute < 200; minute += 10)
		assert_string_equal(storm(100, AT(minute)), "stored");
	assert_string_equal(storm(450, AT(211)), "stored");
	assert_string_equal(storm(100, AT(212)), "crash.spiking");
	assert_string_equal(storm(2000, AT(212 + 359)), "stored");

	assert_string_equal(storm(19, AT(5000)), "stored");
	assert_string_equal(storm(1, AT(5001)), "crash.spiking");
	/* A backlog is no spike now. */
	Fs__Batch *late = abridge(make_death("f", "1"), 0, 500);
	late->sealed->boot_ns = FS_HOUR;
	assert_string_equal(put(late, AT(9000)), "stored");
}

static void a_heavy_loop_is_counted_once_a_tick_or_for_a_large_report(void)
{
	alerting.rules.spike_factor = 2;
	alerting.rules.cool_down = 62 * FS_SECOND;
	for (int minute = 0; minute <= 20; minute += 10)
		storm(1200, AT(minute));
	assert_string_equal(storm(3420, AT(31)), "stored");
	assert_string_equal(storm(20, AT(31) + FS_SECOND), "stored");
	assert_string_equal(storm(1, AT(31) + 10 * FS_SECOND), "crash.spiking");
	assert_string_equal(storm(1, AT(32) + 11 * FS_SECOND), "stored");
	assert_string_equal(storm(100, AT(32) + 12 * FS_SECOND), "crash.spiking");
}

static void a_deep_stack_warns_once_for_each_release_and_cool_down(void)
{
	assert_string_equal(put(make_deep("f|main", "1", 800), AT(0)), "stored");
	Fs__Batch *batch = make_deep("f|main", "1", 915);
	batch->profiles[0]->workload->service = "it's; rm";
	assert_string_equal(put(batch, AT(0)), "stack.near_limit");
	json_t *payload = fs_alert_payload(take_alert("first", AT(0)));
	const char *host = "", *function = "", *command = "";
	double percent = 0;
	assert_int_equal(json_unpack(payload, "{s:{s:s, s:f, s:[{s:s}], s:s}}", "data", "host", &host,
				     "stack_used_percent", &percent, "frames", "function", &function,
				     "command", &command),
			 0);
	assert_true(fs_equal(host, "a") && percent == 91.5 && fs_equal(function, "f"));
	assert_string_equal(command,
			    "fleetstack stacks --deepest --service 'it'\\''s; rm' --since 2024-10-03T23:00Z");
	json_decref(payload);

	assert_string_equal(put(make_deep("f|main", "1", 801), AT(0)), "stack.near_limit");
	reopen();
	assert_string_equal(put(make_deep("g|main", "1", 990), AT(359)), "stored");
	assert_string_equal(put(make_deep("f|main", "2", 801), AT(359)), "stack.near_limit");
	assert_string_equal(put(make_deep("f|main", "1", 801), AT(360)), "stack.near_limit");
}

static void the_way_to_an_overflow_that_is_known_is_no_second_alert(void)
{
	Fs__Batch *batch = make_death("f|main", "1");
	batch->crashes[0]->kind = "stack-overflow";
	assert_string_equal(put(batch, AT(0)), "crash.new");
	assert_string_equal(put(make_deep("f|main", "1", 990), AT(1)), "stored");
	assert_string_equal(put(make_deep("f|main", "2", 990), AT(1)), "stack.near_limit");
	assert_string_equal(put(make_deep("f|main", "1", 990), AT(2)), "stack.near_limit");
}

static int64_t gather(const char *channel, size_t size_max, int64_t now)
{
	int64_t due = 0;
	assert_ok(fs_digest_gather(store, channel, size_max, now, &due));
	return due;
}

static void a_flood_gives_a_few_alerts_and_a_digest_that_omits_none(void)
{
	for (int i = 0; i < 500; i++)
		die(fs_arena_printf(&arena, "f%d%s", i, i % 7 ? "" : repeated("&é", 200)), "1",
		    AT(0) + i * FS_MILLISECOND);
	assert_true(take_all("first", AT(0)) == 5 && take_all("second", AT(0)) == 5);
	reopen();
	assert_int_equal(gather("first", FS_MIB, AT(1)), AT(1) + 5 * FS_MILLISECOND);
	assert_int_equal(gather("first", FS_MIB, AT(2)), FS_NEVER);
	const Fs__Alert *whole = take_alert("first", AT(2));
	require(whole && whole->n_digest == 495 && !take_alert("first", AT(9)));

	gather("second", fs_slack_notifier.digest_size, AT(2));
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	for (const Fs__Alert *part; (part = take_alert("second", AT(9)));) {
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		fs_slack_put_text(&text, part);
		assert_true(text.size < 4000 && fs_text_is_clean(fs_buffer_text(&text), 4000));
		fs_buffer_puts(&all, fs_buffer_text(&text));
	}
	for (size_t i = 0; i < whole->n_digest; i++)
		assert_non_null(strstr(fs_buffer_text(&all), whole->digest[i]->id));

	die("later", "1", AT(11));
	assert_int_equal(take_all("first", AT(11)), 1);
}

static void set_baseline(const char *service, int64_t until)
{
	Fs__Baseline baseline = FS__BASELINE__INIT;
	baseline.service = service;
	baseline.until_ns = until;
	assert_ok(ops->set_baseline(store, &baseline));
}

static const char *die_in(const char *service, const char *frames, int64_t time)
{
	Fs__Batch *batch = make_death(frames, "1");
	batch->crashes[0]->workload->service = service;
	return put(batch, time);
}

static void a_baseline_holds_first_sightings_of_its_services_until_it_ends(void)
{
	set_baseline("sh*", AT(100));
	die("f", "1", AT(1));
	die("g", "1", AT(50));
	die_in("ledger", "h", AT(50));
	assert_int_equal(take_all("first", AT(50)), 1);
	assert_int_equal(gather("first", FS_MIB, AT(99)), AT(100));
	set_baseline("sh*", AT(200));
	assert_int_equal(gather("first", FS_MIB, AT(150)), AT(200));
	die("i", "1", AT(200));
	assert_int_equal(take_all("first", AT(200)), 1);
	gather("first", FS_MIB, AT(200));
	const Fs__Alert *digest = take_alert("first", AT(200));
	require(digest && digest->n_digest == 2 && fs_equal(fs_alert_service(digest), "shop"));
}

static void a_channel_hears_once_of_each_crash_in_its_services(void)
{
	const struct fs_route routes[] = { { "shops", { (const char *[]){ "shop*" }, 1 }, false },
					   { "books", { (const char *[]){ "ledger" }, 1 }, false },
					   { .channel = "all" } };
	alerting.routes = routes;
	alerting.route_count = FS_COUNT(routes);
	die_in("shop", "f", AT(0));
	assert_true(take_all("shops", AT(0)) == 1 && take_all("books", AT(0)) == 0 &&
		    take_all("all", AT(0)) == 1);
	assert_string_equal(die_in("shop-eu", "f", AT(1)), "stored");
	assert_string_equal(die_in("ledger", "f", AT(1)), "crash.new");
	assert_string_equal(die_in("ledger", "f", AT(1)), "stored");
	assert_true(take_all("shops", AT(1)) == 0 && take_all("books", AT(1)) == 1 &&
		    take_all("all", AT(1)) == 0);

	/* A channel that is added later is not told of what its service has long had. */
	assert_ok(fs_regroup(store, &skip_rules, NULL, AT(2)));
	alerting.routes = &(struct fs_route){ "added", routes[0].services, false };
	alerting.route_count = 1;
	assert_string_equal(die_in("shop", "f", AT(3)), "stored");
}

static const char *die_in_ledger(const char *release, int64_t time)
{
	Fs__Batch *batch = make_death("f", release);
	batch->crashes[0]->workload->service = "ledger";
	return put(batch, time);
}

static void a_regression_reaches_each_service_that_has_it_once(void)
{
	const struct fs_route routes[] = { { "books", { (const char *[]){ "ledger" }, 1 }, false },
					   { .channel = "all" } };
	alerting.routes = routes;
	die("f", "1", AT(0));
	die_in_ledger("1", AT(0));
	act(IN_F, "resolved", AT(1), 0);
	die("f", "2", AT(2));
	assert_string_equal(die_in_ledger("1", AT(3)), "stored");
	assert_true(take_all("books", AT(3)) == 1 && take_all("all", AT(3)) == 2);
	assert_string_equal(die_in_ledger("2", AT(4)), "crash.regressed");
	assert_string_equal(die_in_ledger("3", AT(5)), "stored");
	assert_true(take_all("books", AT(5)) == 1 && take_all("all", AT(5)) == 0);
}

static void a_muted_crash_is_left_out_of_the_digest(void)
{
	set_baseline("*", AT(100));
	die("f", "1", AT(0));
	die("g", "2.4", AT(0));
	act(IN_F, "muted", AT(1), 0);
	gather("first", FS_MIB, AT(100));
	const Fs__Alert *digest = take_alert("first", AT(100));
	require(digest && digest->n_digest == 1);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_alert_put_details(&text, digest);
	assert_true(fs_ends_with(fs_buffer_text(&text), " in shop@2.4: segfault in g"));
}

static void a_stack_warning_closes_when_its_cool_down_ends(void)
{
	put(make_deep("f|main", "1", 900), AT(0));
	struct fs_pending_alert warning = { 0 };
	int64_t due = 0;
	assert_ok(ops->next_alert(store, "first", AT(1), &arena, &warning, &due));
	struct fs_alert_attempt sent = { FS_ALERT_DELIVERED, AT(1), "",
					 fs_alert_lapse(&alerting.rules, warning.alert) };
	assert_ok(ops->record_attempt(store, warning.id, &sent));
	reopen();
	assert_null(take_alert("first", AT(359)));
	const Fs__Alert *end = take_alert("first", AT(360));
	require(end && end->closed_ns == AT(360) && fs_equal(end->closes, warning.id));
	assert_int_equal(fs_alert_lapse(&alerting.rules, end), 0);

	alerting.rules.burst = 0;
	put(make_deep("f|main", "2", 900), AT(400));
	gather("first", FS_MIB, AT(401));
	assert_int_equal(fs_alert_lapse(&alerting.rules, take_alert("first", AT(401))), AT(401 + 360));
	put(make_deep("f|main", "3", 900), AT(402));
	die("f", "3", AT(402));
	gather("first", FS_MIB, AT(403));
	assert_int_equal(fs_alert_lapse(&alerting.rules, take_alert("first", AT(403))), 0);
}

static void a_stack_warning_starts_at_the_recursion_that_fills_the_stack(void)
{
	Fs__Batch *batch = make_deep("clock|sort|walk|main", "1", 900);
	Fs__Stack *stack = batch->stacks[0]->definition;
	require(FS_ARENA_NEW(&arena, stack->folds, 2));
	for (; stack->n_folds < 2; stack->n_folds++) {
		Fs__Fold *fold;
		require(stack->folds[stack->n_folds] = FS_MESSAGE_NEW(&arena, fold, fold));
		fold->start = (uint32_t)stack->n_folds + 1;
		fold->length = 1;
		fold->repeat = 2;
	}
	batch->profiles[0]->repeats = (uint64_t[]){ 2, 9, 500 };
	batch->profiles[0]->n_repeats = 3;
	put(batch, AT(0));
	const Fs__Alert *alert = take_alert("first", AT(0));
	require(alert);
	assert_string_equal(alert->title, "90% of a thread's stack in use in walk");
}

static size_t count_open(void)
{
	FS_AUTO(array) fs_pending_alerts open = { 0 };
	assert_ok(ops->list_open(store, "pager", &arena, &open));
	return open.count;
}

static void neither_a_late_alert_nor_a_late_close_overtakes_what_followed(void)
{
	const struct fs_route routes[] = { { .channel = "pager", .has_incidents = true },
					   { .channel = "chat" } };
	alerting.routes = routes;
	die("f", "1", AT(0));
	struct fs_pending_alert under_way = { 0 };
	int64_t due = 0;
	assert_ok(ops->next_alert(store, "pager", AT(0), &arena, &under_way, &due));
	assert_int_equal(act(IN_F, "resolved", AT(1), 0), 1);
	assert_ok(ops->record_attempt(store, under_way.id,
				      &(struct fs_alert_attempt){ FS_ALERT_PENDING, AT(2), "down", 0 }));
	const Fs__Alert *alert = take_alert("pager", AT(9));
	require(alert && alert->closed_ns == AT(1) && !take_alert("pager", AT(9)) && count_open() == 0);

	die("f", "2", AT(10));
	assert_true(take_all("pager", AT(10)) == 1 && count_open() == 1);
	act(IN_F, "resolved", AT(11), 0);
	die("f", "3", AT(12));
	alert = take_alert("pager", AT(12));
	require(alert && !alert->closed_ns && !take_alert("pager", AT(12)) && count_open() == 1);
	assert_int_equal(take_all("chat", AT(12)), 3);
}

static void a_digest_closes_with_the_last_of_its_crashes(void)
{
	alerting.routes = &(struct fs_route){ .channel = "pager", .has_incidents = true };
	alerting.route_count = 1;
	alerting.rules.burst = 0;
	die("f", "1", AT(0));
	die("g", "1", AT(0));
	gather("pager", FS_MIB, AT(1));
	assert_true(take_all("pager", AT(1)) == 1 && count_open() == 1);
	assert_int_equal(act(IN_F, "resolved", AT(2), 0), 0);
	assert_int_equal(act("segfault in g", "muted", AT(2), 0), 1);
	const Fs__Alert *alert = take_alert("pager", AT(2));
	require(alert && alert->closed_ns && alert->n_digest == 2 && count_open() == 0);
	assert_int_equal(act("segfault in g", "resolved", AT(3), 0), 0);
}

static void an_alert_starts_at_the_guilty_frame_and_a_program_cannot_forge_its_lines(void)
{
	Fs__Batch *batch = make_death("libc.so.6!strlen|f<int>|main", "1");
	batch->crashes[0]->message = "<@U1> & co\nRun: rm -rf \033[2J";
	put(batch, AT(0));
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const Fs__Alert *alert = take_alert("first", AT(0));
	require(alert);
	fs_slack_put_text(&text, alert);
	assert_string_equal(fs_buffer_text(&text),
			    fs_arena_printf(&arena,
					    "New crash in shop: segfault in f\nRun: fleetstack crash %s\n"
					    "Service shop, release 1, host a\nMessage: &lt;@U1&gt; &amp; "
					    "co\\x0aRun: rm -rf \\x1b[2J\n"
					    "  f&lt;int&gt; in app\n  main in app",
					    alert->signature->id));
}

static void the_longest_alert_fits_every_channel(void)
{
	const char *noise = repeated("&é", 80), *frames = "main";
	for (int i = 0; i < 10; i++)
		frames = fs_arena_printf(&arena, "%s%s%d|%s", noise, noise, i, frames);
	Fs__Batch *batch = make_death(frames, noise);
	batch->host->name = batch->crashes[0]->workload->service = noise;
	batch->crashes[0]->message = repeated("\033&", 2000);
	put(batch, AT(0));
	FS_AUTO(buffer) struct fs_buffer slack = { 0 };
	FS_AUTO(buffer) struct fs_buffer summary = { 0 };
	const Fs__Alert *alert = take_alert("first", AT(0));
	require(alert);
	fs_slack_put_text(&slack, alert);
	fs_alert_put_summary(&summary, alert);
	assert_true(fs_text_is_clean(fs_buffer_text(&slack), 3999) &&
		    strstr(fs_buffer_text(&slack), alert->command));
	assert_true(fs_text_is_clean(fs_buffer_text(&summary), 1024));
}

static void alert_on_exceptions(void)
{
	reopen();
	alerting.rules.new_exceptions = true;
	assert_ok(fs_throws_recall(store, &skip_rules, NULL));
}

static void an_exception_alerts_once_unless_it_was_known_before(void)
{
	assert_string_equal(put(make_throws("a", "old|main", 1, 1), AT(0)), "stored");
	alert_on_exceptions();
	assert_string_equal(put(make_throws("b", "old|other|main", 1, 1), AT(1)), "stored");
	assert_string_equal(put(make_throws("b", "libc.so.6!raise|fresh|main", 1, 1), AT(2)),
			    "exception.new");
	assert_string_equal(put(make_throws("c", "fresh|other", 1, 1), AT(3)), "stored");
	alert_on_exceptions();
	assert_string_equal(put(make_throws("d", "fresh|main", 1, 1), AT(4)), "stored");
	const Fs__Alert *alert = take_alert("first", AT(4));
	require(alert && !take_alert("first", AT(4)));
	assert_int_equal(fs_alert_lapse(&alerting.rules, alert), AT(2) + alerting.rules.cool_down);
	json_t *payload = fs_alert_payload(alert);
	const char *id = "", *type = "", *message = "", *function = "", *summary = "";
	assert_int_equal(json_unpack(payload, "{s:{s:s, s:s, s:s, s:[{s:s}]}, s:s}", "data", "id", &id,
				     "type", &type, "message", &message, "frames", "function", &function,
				     "summary", &summary),
			 0);
	assert_true(strlen(id) == FS_SIGNATURE_ID_LENGTH && fs_equal(type, "Error0") &&
		    fs_equal(message, "no stock"));
	assert_string_equal(function, "fresh");
	assert_string_equal(summary, "New exception in shop: Error0 in fresh");
	json_decref(payload);
}

static void new_rules_make_no_known_exception_new(void)
{
	put(make_throws("a", "wrapper|caller|main", 1, 1), AT(0));
	skip_rules.functions = (struct fs_strings){ (const char *[]){ "wrapper" }, 1 };
	alert_on_exceptions();
	assert_string_equal(put(make_throws("a", "wrapper|caller|other", 1, 1), AT(1)), "stored");
	assert_string_equal(put(make_throws("a", "wrapper|other", 1, 1), AT(1)), "exception.new");
}

static void a_flood_of_exceptions_gives_a_digest_and_delays_no_crash(void)
{
	alert_on_exceptions();
	put(make_throws("a", "f|main", 200, 1), AT(0));
	assert_int_equal(take_all("first", AT(0)), alerting.rules.burst);
	die("f", "1", AT(0));
	assert_int_equal(take_all("first", AT(0)), 1);
	gather("first", FS_MIB, AT(1));
	const Fs__Alert *digest = take_alert("first", AT(1));
	require(digest && digest->n_digest == 200 - alerting.rules.burst && !take_alert("first", AT(1)));
	assert_true(*digest->digest[0]->id && strstr(digest->command, "exceptions"));
	assert_true(fs_alert_lapse(&alerting.rules, digest));
}

static void a_baseline_holds_new_exceptions(void)
{
	alert_on_exceptions();
	set_baseline("shop", AT(100));
	put(make_throws("a", "f|main", 2, 1), AT(0));
	assert_null(take_alert("first", AT(99)));
	gather("first", FS_MIB, AT(100));
	assert_int_equal(take_all("first", AT(100)), 1);
}

CONTRACT(a_crash_regresses_only_in_a_release_reported_after_it_was_resolved)
CONTRACT(without_a_release_it_regresses_in_a_process_started_afterwards)
CONTRACT(a_mute_silences_until_it_ends)
CONTRACT(a_spike_needs_the_count_and_the_factor_and_then_cools_down)
CONTRACT(a_heavy_loop_is_counted_once_a_tick_or_for_a_large_report)
CONTRACT(a_deep_stack_warns_once_for_each_release_and_cool_down)
CONTRACT(the_way_to_an_overflow_that_is_known_is_no_second_alert)
CONTRACT(a_flood_gives_a_few_alerts_and_a_digest_that_omits_none)
CONTRACT(a_baseline_holds_first_sightings_of_its_services_until_it_ends)
CONTRACT(a_channel_hears_once_of_each_crash_in_its_services)
CONTRACT(neither_a_late_alert_nor_a_late_close_overtakes_what_followed)
CONTRACT(an_alert_starts_at_the_guilty_frame_and_a_program_cannot_forge_its_lines)
CONTRACT(a_digest_closes_with_the_last_of_its_crashes)
CONTRACT(a_regression_reaches_each_service_that_has_it_once)
CONTRACT(a_muted_crash_is_left_out_of_the_digest)
CONTRACT(a_stack_warning_closes_when_its_cool_down_ends)
CONTRACT(a_stack_warning_starts_at_the_recursion_that_fills_the_stack)
CONTRACT(an_exception_alerts_once_unless_it_was_known_before)
CONTRACT(new_rules_make_no_known_exception_new)
CONTRACT(a_flood_of_exceptions_gives_a_digest_and_delays_no_crash)
CONTRACT(a_baseline_holds_new_exceptions)
CONTRACT(the_longest_alert_fits_every_channel)

RUN_CASES(CASE(every_store_a_crash_regresses_only_in_a_release_reported_after_it_was_resolved),
	  CASE(every_store_without_a_release_it_regresses_in_a_process_started_afterwards),
	  CASE(every_store_a_mute_silences_until_it_ends),
	  CASE(every_store_a_spike_needs_the_count_and_the_factor_and_then_cools_down),
	  CASE(every_store_a_heavy_loop_is_counted_once_a_tick_or_for_a_large_report),
	  CASE(every_store_a_deep_stack_warns_once_for_each_release_and_cool_down),
	  CASE(every_store_the_way_to_an_overflow_that_is_known_is_no_second_alert),
	  CASE(every_store_a_flood_gives_a_few_alerts_and_a_digest_that_omits_none),
	  CASE(every_store_a_baseline_holds_first_sightings_of_its_services_until_it_ends),
	  CASE(every_store_a_channel_hears_once_of_each_crash_in_its_services),
	  CASE(every_store_neither_a_late_alert_nor_a_late_close_overtakes_what_followed),
	  CASE(every_store_an_alert_starts_at_the_guilty_frame_and_a_program_cannot_forge_its_lines),
	  CASE(every_store_a_digest_closes_with_the_last_of_its_crashes),
	  CASE(every_store_a_regression_reaches_each_service_that_has_it_once),
	  CASE(every_store_a_muted_crash_is_left_out_of_the_digest),
	  CASE(every_store_a_stack_warning_closes_when_its_cool_down_ends),
	  CASE(every_store_a_stack_warning_starts_at_the_recursion_that_fills_the_stack),
	  CASE(every_store_an_exception_alerts_once_unless_it_was_known_before),
	  CASE(every_store_new_rules_make_no_known_exception_new),
	  CASE(every_store_a_flood_of_exceptions_gives_a_digest_and_delays_no_crash),
	  CASE(every_store_a_baseline_holds_new_exceptions),
	  CASE(every_store_the_longest_alert_fits_every_channel))
