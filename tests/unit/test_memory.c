/* Made-up footprints, through the store and the Query service, to what the CLI prints. */
#include "tests/unit/query_support.h"

#define MIB ((int64_t)FS_MIB)
/* The host's boot clock at NOW. */
#define UP (100 * FS_DAY)

/* A batch that is sealed `ago`, with ten minutes of a process that grew by `rise` MiB a minute to 500. */
static Fs__Batch *make_footprint(uint32_t pid, int64_t ago, int64_t rise)
{
	Fs__Batch *batch = make_death("f", "1");
	Fs__Footprint *footprint;
	FS_AUTO(array) fs_curve curve = { 0 };
	for (int64_t left = 10; left >= 0; left--) {
		int64_t size = (500 - left * rise) * MIB;
		require(fs_array_push(&curve, (struct fs_point){ UP - ago - left * FS_MINUTE, size, size }));
	}
	require(FS_MESSAGE_NEW(&arena, footprint, footprint) && FS_ARENA_NEW(&arena, batch->footprints, 1) &&
		FS_MESSAGE_NEW(&arena, footprint->parts, memory_parts) &&
		FS_MESSAGE_NEW(&arena, footprint->limit, memory_limit));
	assert_ok(fs_curve_encode(&arena, &curve, &footprint->curve));
	footprint->pid = pid;
	footprint->started_ns = footprint->began_ns = FS_DAY;
	footprint->workload = batch->profiles[0]->workload;
	footprint->renewal_ns = FS_MINUTE;
	footprint->parts->anonymous = 500 * MIB;
	footprint->limit->bytes = 2000 * MIB;
	footprint->limit->used_bytes = 1100 * MIB;
	batch->footprints[batch->n_footprints++] = footprint;
	batch->sealed->boot_ns = UP - ago;
	batch->n_crashes = batch->n_profiles = 0;
	return batch;
}

static const char *send_batch(Fs__Batch *batch)
{
	return put(batch, NOW - (UP - batch->sealed->boot_ns));
}

static Fs__MemoryReply *ask_memory(int64_t since_ago, int64_t until_ago)
{
	Fs__Filter filter = FS__FILTER__INIT;
	Fs__Moment until = FS__MOMENT__INIT;
	until.ns = NOW - until_ago;
	filter.until = until_ago ? &until : NULL;
	filter.span_ns = since_ago - until_ago;
	return ask(fs_query_memory, &filter, &fs__memory_reply__descriptor);
}

static void batches_join_in_any_order_and_the_latest_tells_the_present(void)
{
	Fs__Batch *late = make_footprint(7, 0, 0), *early = make_footprint(7, 11 * FS_MINUTE, 0);
	late->footprints[0]->end = FS__FOOTPRINT__END__EXIT;
	late->footprints[0]->parts->file = 123 * FS_KIB;
	early->footprints[0]->workload->release = "0";
	send_batch(late);
	send_batch(early);
	assert_string_equal(send_batch(early), "duplicate");
	reopen();
	Fs__MemoryReply *reply = ask_memory(FS_HOUR, 0);
	assert_int_equal(reply->n_processes, 1);
	assert_int_equal(reply->processes[0]->first_ns, NOW - 21 * FS_MINUTE);
	assert_int_equal(reply->processes[0]->last_ns, NOW);
	assert_shown(fs_memory_renderer, reply, "\"file_bytes\":125952", "\"release\":\"1\"",
		     "ended just now", "None of these runs now");
	assert_null(ask_memory(FS_HOUR, 5 * FS_MINUTE)->processes[0]->parts);
}

static void another_start_image_or_host_is_another_process(void)
{
	for (int i = 0; i < 4; i++) {
		Fs__Batch *batch = make_footprint(7, 0, 0);
		batch->footprints[0]->started_ns += i == 1;
		batch->footprints[0]->image += i == 2;
		batch->host->name = i == 3 ? "b" : "a";
		send_batch(batch);
	}
	assert_int_equal(ask_memory(FS_HOUR, 0)->n_processes, 4);
}

static void those_that_share_a_cgroup_reach_its_limit_together(void)
{
	Fs__Batch *alone = make_footprint(3, 0, 5);
	alone->footprints[0]->limit->cgroup = 1;
	send_batch(alone);
	send_batch(make_footprint(1, 0, 10));
	send_batch(make_footprint(2, 0, 20));
	send_batch(make_footprint(4, 30 * FS_MINUTE, 40));
	Fs__MemoryReply *reply = ask_memory(FS_HOUR, 0);
	const int64_t minutes[] = { 0, 30, 30, 180 }, pids[] = { 4, 2, 1, 3 };
	assert_int_equal(reply->n_processes, FS_COUNT(pids));
	for (size_t i = 0; i < FS_COUNT(pids); i++) {
		int64_t expected = minutes[i] ? NOW + minutes[i] * FS_MINUTE : 0;
		assert_int_equal(reply->processes[i]->pid, pids[i]);
		assert_true(llabs(reply->processes[i]->limit_reached_ns - expected) < FS_SECOND);
	}
	assert_shown(fs_memory_renderer, reply, "last seen 30m ago", "+200.0 MiB", "+1.2 GiB/h",
		     "55% of 2.0 GiB", "fleetstack heap why --host a 2\n");
}

static void an_answer_says_what_it_lacks(void)
{
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	put_status(status, "old", "1");
	assert_non_null(strstr(ask_memory(FS_HOUR, 0)->scope->empty_reason, "older version"));
	status.memory_interval_ms = 2000;
	status.memory_left_out = 1500;
	put_status(status, "a", "1");
	send_batch(make_footprint(7, 2 * FS_HOUR, 1));
	assert_non_null(strstr(ask_memory(FS_HOUR, 0)->scope->empty_reason, "try a longer --since"));
	/* No point lies in this range. */
	Fs__MemoryReply *reply = ask_memory(2 * FS_HOUR + 20 * FS_SECOND, 2 * FS_HOUR + 10 * FS_SECOND);
	assert_shown(fs_memory_renderer, reply, "499.0 MiB", "1 process has too few readings",
		     "1,500 smaller processes are left out", "1 host has an older agent");
}

static void a_process_that_is_long_gone_is_forgotten(void)
{
	send_batch(make_footprint(1, FS_FOOTPRINT_RETENTION + FS_HOUR, 0));
	send_batch(make_footprint(2, FS_FOOTPRINT_RETENTION - FS_HOUR, 0));
	assert_int_equal(ask_memory(UP, 0)->n_processes, 2);
	send_batch(make_footprint(3, 0, 0));
	expire(&(struct fs_retention){ 0 }, EPOCH);
	Fs__MemoryReply *reply = ask_memory(UP, 0);
	assert_int_equal(reply->n_processes, 2);
	assert_int_equal(reply->processes[0]->pid, 2);
}

static void an_oom_kill_shows_its_own_curve_or_says_why_not(void)
{
	Fs__Batch *death = make_death("f", "1"), *readings = make_footprint(7, FS_SECOND, 10);
	Fs__Crash *crash = death->crashes[0];
	crash->kind = "oom-kill";
	crash->pid = 7;
	crash->boot_ns = death->sealed->boot_ns = UP;
	crash->uptime_ns = UP - FS_DAY;
	crash->message = "Killed process 7 ( anon-rss:1kB) total-vm:9kB, anon-rss:614400kB, file-rss:4kB, "
			 "shmem-rss:0kB, UID:0";
	send_batch(death);
	/* The same PID and start, in a boot that ended before this one. */
	Fs__Batch *namesake = make_footprint(7, 0, 0);
	namesake->footprints[0]->image = 1;
	put(namesake, NOW - UP);
	assert_shown(fs_crash_renderer, ask_crash(), "There is no curve. No reading", "\"curve\":[]",
		     "600.0 MiB anonymous");

	send_batch(readings);
	assert_shown(fs_crash_renderer, ask_crash(), "The last readings have not arrived");
	readings->sequence += 1000;
	readings->footprints[0]->end = FS__FOOTPRINT__END__OOM_KILL;
	send_batch(readings);
	assert_shown(fs_crash_renderer, ask_crash(), "2.0 GiB │‾‾‾", "-10m1s", "-30s",
		     "1s before: 500.0 MiB anonymous", "55% of 2.0 GiB", "\"reaches_death\":true,\"parts\"",
		     "\"low_bytes\":419430400");
}

TEST(a_footprint_that_breaks_a_rule_is_refused)
{
	struct fs_delivery delivery;
	Fs__Batch *batches[6];
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		batches[i] = make_footprint(7, 0, 0);
	batches[0]->footprints[0]->curve = NULL;
	batches[1]->footprints[0]->parts = NULL;
	batches[2]->footprints[0]->workload = NULL;
	batches[3]->footprints[0]->parts->swap = UINT64_MAX;
	batches[4]->footprints[0]->began_ns = INT64_MIN;
	batches[5]->footprints[0]->renewal_ns = INT64_MAX;
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		assert_fails(prepare(batches[i], NOW, &delivery), FS_MALFORMED, "");
}

CONTRACT(batches_join_in_any_order_and_the_latest_tells_the_present)
CONTRACT(another_start_image_or_host_is_another_process)
CONTRACT(those_that_share_a_cgroup_reach_its_limit_together)
CONTRACT(an_answer_says_what_it_lacks)
CONTRACT(a_process_that_is_long_gone_is_forgotten)
CONTRACT(an_oom_kill_shows_its_own_curve_or_says_why_not)

RUN_CASES(CASE(every_store_batches_join_in_any_order_and_the_latest_tells_the_present),
	  CASE(every_store_another_start_image_or_host_is_another_process),
	  CASE(every_store_those_that_share_a_cgroup_reach_its_limit_together),
	  CASE(every_store_an_answer_says_what_it_lacks),
	  CASE(every_store_a_process_that_is_long_gone_is_forgotten),
	  CASE(every_store_an_oom_kill_shows_its_own_curve_or_says_why_not),
	  CASE(a_footprint_that_breaks_a_rule_is_refused))
