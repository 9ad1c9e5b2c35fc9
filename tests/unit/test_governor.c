/* The governor, against an agent whose cost is a fixed part and a part that grows with its rate. */
#include "agent/budget/governor.h"
#include "tests/unit/support.h"

struct agent {
	struct fs_governor governor;
	int64_t now;
	unsigned changes, sheddings;
};

/* The costs are shares of a core, the second at the full rate. Returns the share that was used. */
static double live(struct agent *agent, int seconds, double fixed, double sampling, uint64_t memory)
{
	double used = 0;
	for (int i = 0; i < seconds; i++) {
		unsigned before = agent->governor.slowdown;
		agent->now += FS_SECOND;
		struct fs_spending spending = { FS_SECOND, (int64_t)((fixed + sampling / before) * FS_SECOND),
						(int64_t)(sampling / before * FS_SECOND), memory,
						fs_governor_wants_shedding(&agent->governor, memory,
									   agent->now) };
		fs_governor_look(&agent->governor, &spending);
		used += (double)spending.cpu / FS_SECOND;
		agent->changes += agent->governor.slowdown != before;
		agent->sheddings += spending.has_shed;
	}
	return used / seconds;
}

TEST(a_steady_load_settles_within_the_budget_and_the_rate_returns_after_it)
{
	for (int percent = 11; percent < 100; percent += 3) {
		struct agent agent = { .governor = fs_governor_make(0.1, 0, 997) };
		assert_true(live(&agent, 3600, 0.02, percent / 100.0, FS_MIB) <= 0.101);
		assert_true(agent.changes <= 2 && agent.governor.shortage == FS_SHORT_OF_CPU);
		assert_true(live(&agent, 60, 0.02, percent / 100.0, FS_MIB) > 0.05);
		live(&agent, 3, 0.07, 0.001, FS_MIB);
		assert_true(agent.governor.slowdown == 1 && !agent.governor.shortage);
	}
}

TEST(a_burst_lowers_nothing)
{
	struct agent agent = { .governor = fs_governor_make(0.1, 0, 19) };
	for (int i = 0; i < 10; i++) {
		live(&agent, 3, 0.9, 0.01, 0);
		live(&agent, 30, 0.01, 0.01, 0);
	}
	assert_int_equal(agent.changes, 0);
}

TEST(the_rate_stays_at_one_hertz_or_more_and_zero_is_no_bound)
{
	const unsigned cases[][2] = { { 1, 1 }, { 2, 2 }, { 19, 16 }, { 1024, 1024 } };
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		struct agent agent = { .governor = fs_governor_make(0.01, 0, cases[i][0]) };
		live(&agent, 100, 0.5, 0.1, 0);
		assert_int_equal(agent.governor.slowdown, cases[i][1]);
	}
	struct agent agent = { .governor = fs_governor_make(0, 0, 19) };
	live(&agent, 100, 1, 1, UINT64_MAX);
	assert_int_equal(agent.changes + agent.sheddings, 0);
}

TEST(shedding_comes_first_and_ever_more_seldom)
{
	struct agent agent = { .governor = fs_governor_make(0.1, 100, 19) };
	assert_true(fs_governor_wants_shedding(&agent.governor, 101, 0));
	fs_governor_look(&agent.governor, &(struct fs_spending){ FS_SECOND, 0, 0, 99, true });
	assert_int_equal(agent.governor.slowdown, 1);
	live(&agent, 600, 0.01, 0.01, 101);
	assert_in_range(agent.sheddings, 10, 15);
	live(&agent, 60, 0.01, 0.01, 90);
	assert_true(agent.governor.slowdown == 16 && agent.governor.shortage == FS_SHORT_OF_MEMORY);
	live(&agent, 3, 0.01, 0.01, 70);
	assert_int_equal(agent.governor.slowdown, 1);
}

RUN_CASES(CASE(a_steady_load_settles_within_the_budget_and_the_rate_returns_after_it),
	  CASE(a_burst_lowers_nothing), CASE(the_rate_stays_at_one_hertz_or_more_and_zero_is_no_bound),
	  CASE(shedding_comes_first_and_ever_more_seldom))
