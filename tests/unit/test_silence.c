/* When an agent counts as silent, with the clocks passed in; and what every store then tells whom. */
#include "aggregator/alert/digest.h"
#include "tests/unit/store_support.h"

#define INTERVAL (10 * FS_SECOND)
#define AT(minutes) (EPOCH + (minutes)*FS_MINUTE)

static Fs__AgentStatus *make_status(const char *host, bool standing, int64_t flush)
{
	static const char *services[] = { "cron", "shop" };
	Fs__AgentStatus *status;
	require(FS_MESSAGE_NEW(&arena, status, agent_status) && FS_MESSAGE_NEW(&arena, status->host, host));
	status->host->name = host;
	status->standing = standing;
	status->flush_ms = (uint32_t)(flush / FS_MILLISECOND);
	status->services = services;
	status->n_services = FS_COUNT(services);
	return status;
}

static struct fs_roll roll;

static bool round_after(int64_t gap, bool hears, const Fs__AgentStatus *status, int64_t last_seen)
{
	bool silent = false;
	fs_roll_begin(&roll, roll.began + gap, hears, FS_HOUR);
	assert_ok(fs_roll_call(&roll, status, last_seen, &silent));
	fs_roll_end(&roll);
	return silent;
}

/* In seconds; -1 if it is not silent within a day. */
static int time_to_alert(const Fs__AgentStatus *status, int64_t last_seen)
{
	for (int64_t passed = INTERVAL; passed < FS_DAY; passed += INTERVAL)
		if (round_after(INTERVAL, true, status, last_seen))
			return (int)(passed / FS_SECOND);
	return -1;
}

/* An aggregator starts, with a patience of two minutes, and finds the agent last seen at EPOCH. */
static void start(const Fs__AgentStatus *status)
{
	fs_roll_fini(&roll);
	roll = (struct fs_roll){ .patience = 2 * FS_MINUTE, .interval = INTERVAL };
	assert_false(round_after(INTERVAL, true, status, EPOCH));
}

TEST(silence_is_three_flushes_and_the_patience_whatever_the_wall_clock_does)
{
	const int64_t steps[] = { 0, FS_DAY, -FS_DAY };
	for (size_t i = 0; i < FS_COUNT(steps); i++) {
		const Fs__AgentStatus *status = make_status("a", false, i ? FS_HOUR : INTERVAL);
		start(status);
		assert_false(round_after(INTERVAL, true, status, EPOCH + 1 + steps[i]));
		assert_int_equal(time_to_alert(status, EPOCH + 1 + steps[i]), (i ? 3 * 3600 : 30) + 130);
	}
}

TEST(time_in_which_the_aggregator_could_not_hear_does_not_count)
{
	const Fs__AgentStatus *status = make_status("a", true, INTERVAL);
	start(status);
	assert_false(round_after(FS_DAY, true, status, EPOCH));
	for (int i = 0; i < 100; i++)
		assert_false(round_after(INTERVAL, false, status, EPOCH));
	assert_int_equal(time_to_alert(status, EPOCH), 160);

	/* However short the patience, an agent gets the time that it may have backed off. */
	status = make_status("a", true, FS_MILLISECOND);
	start(status);
	roll.patience = FS_MILLISECOND;
	assert_int_equal(time_to_alert(status, EPOCH), 30);
}

TEST(an_agent_whose_calls_are_refused_gets_the_time_of_its_back_off_and_no_more)
{
	const Fs__AgentStatus *status = make_status("a", true, FS_SECOND);
	start(status);
	assert_false(round_after(INTERVAL, true, status, EPOCH + 1));
	int64_t passed = INTERVAL;
	for (fs_roll_note_refusals(&roll); !round_after(INTERVAL, true, status, EPOCH + 1);
	     passed += INTERVAL)
		fs_roll_note_refusals(&roll);
	assert_int_equal(passed / FS_SECOND, 60 + 130);
}

TEST(an_agent_that_ends_with_its_process_may_have_done_so_unheard)
{
	const Fs__AgentStatus *status = make_status("a", false, INTERVAL);
	start(status);
	assert_int_equal(time_to_alert(status, EPOCH), -1);
	assert_false(round_after(INTERVAL, true, status, EPOCH + 1));
	assert_false(round_after(INTERVAL, false, status, EPOCH + 1));
	assert_int_equal(time_to_alert(status, EPOCH + 1), -1);
	fs_roll_fini(&roll);
}

static void use_routes(void)
{
	static const char *shop[] = { "sh*" }, *ledger[] = { "ledger" };
	static const struct fs_route routes[] = { { .channel = "chat" },
						  { .channel = "pager", .has_incidents = true },
						  { .channel = "shop", .services = { shop, 1 } },
						  { .channel = "ledger", .services = { ledger, 1 } } };
	alerting.routes = routes;
	alerting.route_count = FS_COUNT(routes);
}

static const char *call(const char *host, int64_t now)
{
	return deliver(&(struct fs_delivery){ .now = now, .status = make_status(host, true, INTERVAL) });
}

static fs_agent_records list_agents(void)
{
	FS_AUTO(array) fs_host_records hosts = { 0 };
	fs_agent_records agents = { 0 };
	assert_ok(ops->list_hosts(store, &arena, &hosts));
	FS_ARRAY_EACH(host, &hosts)
		require(!host->agent_count || fs_array_push(&agents, host->agents[0]));
	return agents;
}

static void silence_all(int64_t now)
{
	FS_AUTO(array) fs_agent_records agents = list_agents();
	assert_ok(ops->raise_silences(store, &alerting, &agents, now));
}

static void gather(const char *channel, int64_t now)
{
	int64_t due = 0;
	assert_ok(fs_digest_gather(store, channel, 64 * FS_KIB, now, &due));
}

static void a_silence_alerts_once_and_ends_with_the_return(void)
{
	use_routes();
	call("a", AT(0));
	FS_AUTO(array) fs_agent_records overtaken = list_agents();
	call("a", AT(1));
	assert_ok(ops->raise_silences(store, &alerting, &overtaken, AT(1)));
	assert_null(take_alert("chat", AT(1)));

	for (int64_t round = 1; round <= 2; round++) {
		silence_all(AT(10 * round));
		reopen();
		silence_all(AT(10 * round + 1));
		assert_true(take_all("chat", AT(99)) == 1 && take_all("pager", AT(99)) == 1);
		assert_string_equal(fs_alert_service(take_alert("shop", AT(99))), "shop");
		assert_string_equal(call("a", AT(10 * round + 2)), FS_ALERT_RETURNED);
		assert_string_equal(call("a", AT(10 * round + 3)), "stored");
		assert_string_equal(take_alert("chat", AT(99))->type, FS_ALERT_RETURNED);
		assert_true(take_alert("pager", AT(99))->closed_ns && take_all("shop", AT(99)) == 1);
		assert_int_equal(
			take_all("chat", AT(99)) + take_all("pager", AT(99)) + take_all("ledger", AT(99)), 0);
	}
}

static void an_outage_of_1000_hosts_gives_a_digest_and_delays_no_crash(void)
{
	use_routes();
	alerting.route_count = 2;
	for (int i = 0; i < 1000; i++)
		call(fs_arena_printf(&arena, "web-%03d", i), AT(0));
	silence_all(AT(5));
	assert_true(take_all("chat", AT(5)) == 5 && take_all("pager", AT(5)) == 5);
	die("f", "1", AT(5));
	assert_true(take_all("chat", AT(5)) == 1 && take_all("pager", AT(5)) == 1);
	call("web-999", AT(5)); /* before anyone has heard of it */
	for (size_t i = 0; i < alerting.route_count; i++) {
		gather(alerting.routes[i].channel, AT(6));
		const Fs__Alert *digest = take_alert(alerting.routes[i].channel, AT(6));
		require(digest && digest->n_digest == 994 && fs_equal(digest->command, "fleetstack hosts"));
	}
	for (int i = 0; i < 998; i++)
		call(fs_arena_printf(&arena, "web-%03d", i), AT(30));
	assert_true(take_all("chat", AT(30)) == 5 && take_all("pager", AT(30)) == 5);
	call("web-998", AT(30));
	const Fs__Alert *close = take_alert("pager", AT(30));
	require(close && close->closed_ns && close->n_digest);
	gather("chat", AT(31));
	assert_int_equal(take_alert("chat", AT(31))->n_digest, 994);
}

static void a_digest_stays_open_for_its_last_crash_or_silence(void)
{
	use_routes();
	alerting.rules.burst = 0;
	call("b", AT(0));
	silence_all(AT(5));
	die("f", "1", AT(5));
	die("g", "1", AT(5));
	gather("pager", AT(6));
	assert_int_equal(take_all("pager", AT(6)), 1);
	assert_int_equal(
		act("segfault in f", "resolved", AT(7), 0) + act("segfault in g", "resolved", AT(7), 0), 0);
	size_t closed = 0;
	const Fs__Host *host = make_status("b", true, 0)->host;
	assert_ok(ops->forget_hosts(store, &host, 1, "Gone.", AT(8), &closed));
	assert_true(closed == 1 && take_alert("pager", AT(8))->closed_ns);
}

static void the_incident_of_an_agent_that_another_replaced_ends_after_a_day(void)
{
	use_routes();
	call("a", AT(0));
	silence_all(AT(5));
	take_all("pager", AT(5));
	struct fs_delivery delivery = { .now = AT(60), .status = make_status("a", true, INTERVAL) };
	((Fs__AgentStatus *)delivery.status)->instance = "other";
	deliver(&delivery);
	assert_int_equal(take_all("pager", delivery.now), 0);
	delivery.now += FS_DAY;
	deliver(&delivery);
	assert_int_equal(take_all("pager", delivery.now), 1);
}

CONTRACT(a_silence_alerts_once_and_ends_with_the_return)
CONTRACT(an_outage_of_1000_hosts_gives_a_digest_and_delays_no_crash)
CONTRACT(a_digest_stays_open_for_its_last_crash_or_silence)
CONTRACT(the_incident_of_an_agent_that_another_replaced_ends_after_a_day)

RUN_CASES(CASE(an_agent_whose_calls_are_refused_gets_the_time_of_its_back_off_and_no_more),
	  CASE(silence_is_three_flushes_and_the_patience_whatever_the_wall_clock_does),
	  CASE(time_in_which_the_aggregator_could_not_hear_does_not_count),
	  CASE(an_agent_that_ends_with_its_process_may_have_done_so_unheard),
	  CASE(every_store_a_silence_alerts_once_and_ends_with_the_return),
	  CASE(every_store_an_outage_of_1000_hosts_gives_a_digest_and_delays_no_crash),
	  CASE(every_store_a_digest_stays_open_for_its_last_crash_or_silence),
	  CASE(every_store_the_incident_of_an_agent_that_another_replaced_ends_after_a_day))
