#include "common/base/health.h"
#include "common/base/metrics.h"
#include "tests/unit/support.h"

FS_COUNTER(untouched, "test_untouched_total", "Never counted.");
FS_COUNTER(calls, "test_calls_total", "Calls.", "method", "status");
FS_COUNTER(crowded, "test_crowded_total", "Too many.", "name");
FS_GAUGE(level, "test_level", "A level.");
FS_HISTOGRAM(waits, "test_wait_seconds", "Waits.", "queue");

static size_t times_served(const char *text)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	fs_metrics_write(&out);
	size_t count = 0;
	for (const char *at = fs_buffer_text(&out); (at = strstr(at, text)); at++)
		count++;
	return count;
}

static void counters_add_up_and_gauges_are_replaced(void **state FS_UNUSED)
{
	for (int i = 0; i < 2; i++) {
		fs_count(&calls, UINT64_C(1) << 40, "Push", "ok");
		fs_gauge(&level, 0.25);
	}
	assert_int_equal(times_served("\ntest_calls_total{method=\"Push\",status=\"ok\"} 2199023255552\n"),
			 1);
	assert_int_equal(times_served("# TYPE test_level gauge\ntest_level 0.25\n"), 1);
	assert_int_equal(times_served("\ntest_untouched_total 0\n"), 1);
}

static void buckets_include_their_bounds_and_those_below(void **state FS_UNUSED)
{
	fs_observe(&waits, 0.1, "a");
	fs_observe(&waits, 100, "a");
	assert_int_equal(times_served("test_wait_seconds_bucket{queue=\"a\",le=\"0.025\"} 0\n"
				      "test_wait_seconds_bucket{queue=\"a\",le=\"0.1\"} 1\n"),
			 1);
	assert_int_equal(times_served("le=\"30\"} 1\ntest_wait_seconds_bucket{queue=\"a\",le=\"+Inf\"} 2\n"
				      "test_wait_seconds_sum{queue=\"a\"} 100.1\n"
				      "test_wait_seconds_count{queue=\"a\"} 2\n"),
			 1);
}

static void labels_are_bounded_and_no_series_appears_twice(void **state FS_UNUSED)
{
	fs_count(&crowded, 1, "a\"\n");
	fs_count(&crowded, 1, "a\\\xff");
	for (int i = 0; i < FS_METRIC_SERIES_MAX + 8; i++) {
		char name[16];
		snprintf(name, sizeof name, "%d", i);
		fs_count(&crowded, 1, name);
	}
	assert_int_equal(times_served("\ntest_crowded_total{"), FS_METRIC_SERIES_MAX);
	assert_int_equal(times_served("\ntest_crowded_total{name=\"a__\"} 2\n"), 1);
	assert_int_equal(times_served("\ntest_crowded_total{name=\"other\"} 10\n"), 1);
}

static void health_names_each_ill_part_until_it_recovers(void **state FS_UNUSED)
{
	FS_AUTO(error) struct fs_error *error = fs_error_new(FS_OS, "no\nroom");
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	fs_health_tell("lasting", error, FS_NEVER);
	fs_health_tell("lapsed", error, 0);
	fs_health_beat("running", FS_HOUR);
	fs_health_beat("stuck", 0);
	fs_health_write(&out);
	assert_true(fs_starts_with(fs_buffer_text(&out), "lasting: no\\x0aroom\nstuck: stalled for "));
	assert_true(fs_health_is_ill("lasting") && !fs_health_is_ill("lapsed"));
	fs_health_tell("lasting", NULL, 0);
	fs_health_beat("stuck", FS_HOUR);
	fs_buffer_truncate(&out, 0);
	fs_health_write(&out);
	assert_int_equal(out.size, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(counters_add_up_and_gauges_are_replaced),
		cmocka_unit_test(buckets_include_their_bounds_and_those_below),
		cmocka_unit_test(health_names_each_ill_part_until_it_recovers),
		cmocka_unit_test(labels_are_bounded_and_no_series_appears_twice),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
