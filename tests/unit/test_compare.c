/* Comparisons of profiles, and what counts as noise in them. */
#include "aggregator/query/noise.h"
#include "cli/commands/sides.h"
#include "cli/render/diff.h"
#include "tests/unit/profile_support.h"

enum {
	FUNCTIONS = 200,
	TRIALS = 300,
};

static unsigned short seed[3] = { 1, 2, 3 };

/* Adds samples of one weight. A few functions are hot and most are rare. `planted` of all go to function 3.
 */
static void draw(struct fs_weight *weights, unsigned count, uint64_t period, double planted)
{
	while (count--) {
		double luck = erand48(seed);
		size_t function =
			erand48(seed) < planted ? 3 : (size_t)(luck * luck * luck * luck * FUNCTIONS);
		struct fs_weight sample = { 1, period, (double)period * (double)period };
		fs_weight_add(&weights[function], sample);
		fs_weight_add(&weights[FUNCTIONS], sample);
	}
}

/* In how many trials some function stands out. `coarse` samples, which weigh 50 times as much, join the new
 * side. */
static unsigned alarms(unsigned base_count, unsigned new_count, unsigned coarse, double planted)
{
	unsigned count = 0;
	for (unsigned trial = 0; trial < TRIALS; trial++) {
		struct fs_weight base[FUNCTIONS + 1] = { 0 }, latest[FUNCTIONS + 1] = { 0 };
		draw(base, base_count, 1000, 0);
		draw(latest, new_count, 1000, planted);
		draw(latest, coarse, 50000, planted);
		bool any = false;
		for (size_t i = planted > 0 ? 3 : 0; i < (planted > 0 ? 4 : FUNCTIONS); i++)
			any |= fs_beyond_noise((struct fs_fraction){ base[i], base[FUNCTIONS] },
					       (struct fs_fraction){ latest[i], latest[FUNCTIONS] },
					       FUNCTIONS);
		count += any;
	}
	print_message("%u and %u + %u samples, %.0f%% planted: %u of %d\n", base_count, new_count, coarse,
		      100 * planted, count, TRIALS);
	return count;
}

TEST(equal_profiles_raise_under_one_alarm_in_a_hundred)
{
	assert_in_range(alarms(5000, 5000, 0, 0), 0, TRIALS / 100);
	assert_in_range(alarms(10000, 30, 0, 0), 0, TRIALS / 100);
	assert_in_range(alarms(5000, 5000, 100, 0), 0, TRIALS / 100);
}

TEST(a_planted_change_is_found)
{
	assert_in_range(alarms(5000, 5000, 0, 0.03), TRIALS * 95 / 100, TRIALS);
	assert_in_range(alarms(500, 500, 0, 0.15), TRIALS * 95 / 100, TRIALS);
}

/* As `diff` with at most one --base and one --new. */
static Fs__DiffRequest *request_of(const char *base, const char *latest)
{
	struct fs_invocation invocation = { .command = &fs_diff_command, .arena = &arena };
	Fs__DiffRequest *request = NULL;
	invocation.profile.base = (struct fs_strings){ &base, base != NULL };
	invocation.profile.latest = (struct fs_strings){ &latest, latest != NULL };
	assert_ok(fs_invocation_diff_request(&invocation, &request));
	require(request);
	return request;
}

static Fs__DiffReply *diff(const Fs__DiffRequest *request)
{
	return ask(fs_query_diff, request, &fs__diff_reply__descriptor);
}

static const char *command_of(const Fs__DiffRequest *request)
{
	const Fs__DiffReply *reply = diff(request);
	require(reply->n_comparisons);
	return fs_comparison_command(&(struct fs_page){ .arena = &arena }, reply->comparisons[0]) +
	       strlen("fleetstack diff ");
}

static void a_small_fleet_compares_with_a_large_one_of_last_week(void)
{
	for (int i = 0; i < 8; i++) {
		struct load old = { fs_arena_printf(&arena, "h%d", i), .release = "9",
				    .time = NOW - 7 * FS_DAY };
		burn(old, "parse|serve|main", 100);
		burn(old, "send|serve|main", 400);
	}
	struct load latest = { "h0", .release = "10*", .period = 2 * PERIOD };
	burn(latest, "parse|serve|main", 300);
	burn(latest, "send|serve|main", 199);
	burn(latest, "log|main", 1);
	Fs__DiffRequest *request = request_of(NULL, NULL);
	assert_shown(fs_diff_renderer, diff(request), "Base  release=9, 1h up to",
		     "8 hosts at 0.50 cores each", "1 host at 1.00 cores",
		     "+40.0  20.0%  60.0%  rose   app     parse\n",
		     "parse\n  +0.2   0.0%   0.2%  noise  app     log\n -40.2  80.0%  39.8%  fell ",
		     "Next: fleetstack callers parse --service shop --release '10\\*'\n");
	request->filter->limit = 2;
	assert_shown(fs_diff_renderer, diff(request), "parse\n -40.2", "2 of 3 functions");
	request->filter->by_total = true;
	assert_shown(fs_diff_renderer, diff(request), "2 shares of total time changed");
}

static void a_side_that_is_left_out_is_the_neighbour(void)
{
	for (int i = 1; i <= 3; i++)
		burn((struct load){ .release = fs_arena_printf(&arena, "v%d", i),
				    .time = NOW - (4 - i) * FS_HOUR },
		     "f", 10);
	burn((struct load){ .service = "db", .release = "v2" }, "f", 10);
	assert_string_equal(command_of(request_of(NULL, NULL)),
			    "--service shop --base release=v2 --new release=v3");
	assert_string_equal(command_of(request_of(NULL, "release=v2")),
			    "--service shop --base release=v1 --new release=v2");
	assert_string_equal(command_of(request_of("release=v1", NULL)),
			    "--service shop --base release=v1 --new release=v3");
	assert_string_equal(command_of(request_of(NULL, "time=10m")),
			    "--base time=1727999400..1728000000 --new time=1728000000..1728000600");
	assert_string_equal(command_of(request_of("time=20m", "time=10m")),
			    command_of(request_of(NULL, "time=10m")));
	assert_shown(fs_diff_renderer, diff(request_of(NULL, "release=v1")), "\"functions\":[]");
	assert_non_null(strstr(diff(request_of("host=x", "host=a"))->scope->empty_reason,
			       "The base side is empty. No host matches 'x'"));
	Fs__DiffRequest *reversed = request_of("time=2h..1h", NULL);
	reversed->base_side->until->ns = 3 * FS_HOUR;
	assert_fails(refusal(fs_query_diff, reversed, &fs__diff_reply__descriptor), FS_USAGE,
		     "no earlier than it ends");
	assert_fails(fs_side_check("1.4"), FS_USAGE, "write release=1.4");
	assert_fails(fs_side_check("time=.."), FS_USAGE, "empty");
	assert_fails(fs_side_check("time=1h..soon"), FS_USAGE, "soon");
}

static void lately_takes_a_fresh_release_and_else_the_last_quarter(void)
{
	burn((struct load){ .service = "gone", .time = NOW - FS_DAY }, "f", 100);
	burn((struct load){ .release = "1", .time = NOW - 3 * FS_HOUR }, "f", 100);
	burn((struct load){ .release = "2" }, "f", 100);
	burn((struct load){ .service = "brief", .time = NOW - 3 * FS_SECOND }, "f", 100);
	burn((struct load){ .service = "brief", .time = NOW - FS_SECOND }, "g", 100);
	for (int minute = 59; minute > 0; minute--)
		burn((struct load){ .service = "db", .time = NOW - minute * FS_MINUTE },
		     minute < 10 ? "vacuum" : "f", 100);
	Fs__DiffRequest *request = request_of(NULL, NULL);
	request->lately = true;
	const Fs__DiffReply *reply = diff(request);
	assert_int_equal(reply->n_comparisons, 2);
	assert_shown(fs_diff_renderer, reply, "Service db\n", "rose   app     vacuum",
		     "Service shop\nBase  release=1");
	assert_string_equal(reply->comparisons[0]->service, "db");
}

static void a_rebuild_or_a_renamed_program_is_no_change(void)
{
	struct load old = { .release = "1", .time = NOW - FS_MINUTE, .build = "old" },
		    latest = { .release = "2", .build = "new" };
	burn(old, "shop-1!f", 1000);
	burn(latest, "shop-2!f", 1000);
	burn(old, "libx.so!0x10", 1000);
	burn(latest, "libx.so!0x90", 1000);
	old.build = latest.build = "same";
	burn(old, "libz.so!0x10", 1000);
	burn(latest, "libz.so!0x20", 1000);
	assert_shown(fs_diff_renderer, diff(request_of(NULL, NULL)), "noise  shop-2   f\n",
		     "noise  libx.so  [unnamed code]\n", "rose   libz.so  libz.so+0x20", "2 shares");
	burn(latest, "shop-2!0x10", 5000);
	assert_shown(fs_diff_renderer, diff(request_of(NULL, NULL)), "rose   shop-2   [unnamed code]\n");
	burn(latest, "ld.so!0x10", 1);
	assert_shown(fs_diff_renderer, diff(request_of(NULL, NULL)), "rose            [unnamed code]\n");
}

/* A host for each of `shares`: the percentage that is in "gc". Gives "HOST:FUNCTION ..." */
static const char *outliers(const char *service, const unsigned *shares, size_t count, unsigned samples)
{
	for (size_t i = 0; i < count; i++) {
		struct load load = { fs_arena_printf(&arena, "h%zu", i), .service = service };
		burn(load, "gc", samples * shares[i] / 100);
		burn(load, "work", samples * (100 - shares[i]) / 100);
	}
	Fs__Filter *filter = last_hour();
	filter->services = &service;
	filter->n_services = 1;
	const Fs__OutliersReply *reply = ask(fs_query_outliers, filter, &fs__outliers_reply__descriptor);
	const char *text = "";
	for (size_t i = 0; i < reply->n_outliers; i++)
		text = fs_arena_printf(&arena, "%s%s%s:%s", text, i ? " " : "", reply->outliers[i]->host,
				       reply->outliers[i]->frame->function);
	assert_shown(fs_outliers_renderer, reply,
		     *text ? "Next: fleetstack diff --service" : "\"outliers\":[]");
	return text;
}

#define OUTLIERS(samples, ...)                                                                               \
	outliers(FS_SPELL(__LINE__), (unsigned[]){ __VA_ARGS__ }, FS_COUNT(((unsigned[]){ __VA_ARGS__ })),   \
		 samples)

static void only_the_hosts_that_stand_apart_are_outliers(void)
{
	assert_string_equal(OUTLIERS(10000, 10, 90, 11), "h1:gc");
	assert_string_equal(OUTLIERS(10000, 10, 30, 11, 9, 70, 10), "h4:gc h1:gc");
	assert_string_equal(OUTLIERS(10000, 40, 41, 0, 39), "h2:work");
	assert_string_equal(OUTLIERS(1000000, 10, 10, 10, 14), "");   /* certain, and small */
	assert_string_equal(OUTLIERS(100, 10, 10, 10, 20), "");	      /* within noise */
	assert_string_equal(OUTLIERS(10000, 10, 20, 30, 40, 50), ""); /* all differ */
	assert_string_equal(OUTLIERS(10000, 10, 10, 50, 50), "");     /* two camps */
	assert_string_equal(OUTLIERS(10000, 10, 90), "");
}

CONTRACT(a_small_fleet_compares_with_a_large_one_of_last_week)
CONTRACT(a_side_that_is_left_out_is_the_neighbour)
CONTRACT(lately_takes_a_fresh_release_and_else_the_last_quarter)
CONTRACT(a_rebuild_or_a_renamed_program_is_no_change)
CONTRACT(only_the_hosts_that_stand_apart_are_outliers)

RUN_CASES(CASE(equal_profiles_raise_under_one_alarm_in_a_hundred), CASE(a_planted_change_is_found),
	  CASE(every_store_a_small_fleet_compares_with_a_large_one_of_last_week),
	  CASE(every_store_a_side_that_is_left_out_is_the_neighbour),
	  CASE(every_store_lately_takes_a_fresh_release_and_else_the_last_quarter),
	  CASE(every_store_a_rebuild_or_a_renamed_program_is_no_change),
	  CASE(every_store_only_the_hosts_that_stand_apart_are_outliers))
