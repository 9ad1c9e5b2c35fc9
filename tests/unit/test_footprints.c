/* The agent's side of memory: real children under a clock of our own, and made-up cgroups. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/memory/footprints.h"
#include "proto/curve.h"
#include "tests/unit/support.h"

enum {
	CROWD = FS_FOOTPRINTS_SENT_MAX + 20
};

struct child {
	pid_t pid; /* 0 once it has been ended */
	bool is_busy;
	int64_t started;
};

static struct fs_footprints footprints;
static struct child children[CROWD];
static size_t child_count, readings;
static int64_t now;

static void start_children(size_t count)
{
	footprints = (struct fs_footprints){ .flush = 10 * FS_SECOND };
	for (child_count = 0; child_count < count; child_count++) {
		pid_t pid = fork();
		if (pid == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			pause();
			_exit(0);
		}
		struct fs_proc_stat stat;
		require(pid > 0);
		assert_ok(fs_proc_stat(pid, &stat));
		children[child_count] = (struct child){ pid, false, stat.started };
		now = stat.started + FS_MILLISECOND;
	}
}

static void end_child(struct child *child)
{
	if (child->pid)
		require(kill(child->pid, SIGKILL) == 0 && waitpid(child->pid, NULL, 0) == child->pid);
	child->pid = 0;
}

static void finish(void)
{
	while (child_count)
		end_child(&children[--child_count]);
	fs_footprints_fini(&footprints);
}

static void name(void *context FS_UNUSED, pid_t pid FS_UNUSED, struct fs_workload *ret,
		 char program[static FS_NAME_MAX + 1])
{
	snprintf(ret->service, sizeof ret->service, "%s", program);
	readings++;
}

static void run_for(int64_t duration)
{
	for (int64_t end = now + duration; now < end; now += FS_FOOTPRINTS_ROUND) {
		for (size_t i = 0; i < child_count; i++)
			if (children[i].pid)
				fs_footprints_offer(&footprints, children[i].pid, children[i].started,
						    children[i].is_busy, now);
		readings = 0;
		fs_footprints_round(&footprints, now, name, NULL);
		assert_in_range(readings, 0, FS_FOOTPRINTS_READ_MAX);
	}
}

static Fs__Batch flush(void)
{
	Fs__Batch batch = FS__BATCH__INIT;
	assert_ok(fs_footprints_export(&footprints, now, false, &(struct fs_naming){ 0 }, &arena, &batch));
	return batch;
}

TEST(a_brief_process_is_sent_only_if_the_oom_killer_took_it)
{
	start_children(2);
	struct child victim = children[1];
	run_for(FS_SECOND);
	end_child(&children[0]);
	end_child(&children[1]);
	run_for(FS_SECOND);
	assert_int_equal(flush().n_footprints, 0);

	assert_false(fs_footprints_note_kill(&footprints, victim.pid, victim.started + 1, now));
	assert_true(fs_footprints_note_kill(&footprints, victim.pid, victim.started, now));
	Fs__Batch batch = flush();
	assert_int_equal(batch.n_footprints, 1);
	assert_int_equal(batch.footprints[0]->pid, victim.pid);
	assert_int_equal(batch.footprints[0]->end, FS__FOOTPRINT__END__OOM_KILL);
	assert_int_equal(batch.footprints[0]->curve->n_steps_ms, FS_SECOND / FS_FOOTPRINTS_ROUND);
	/* The kernel's log and the tracer both tell of it. */
	assert_false(fs_footprints_note_kill(&footprints, victim.pid, victim.started, now));
	assert_int_equal(flush().n_footprints, 0);
	finish();
}

TEST(a_reused_pid_is_not_read_as_the_old_process)
{
	start_children(1);
	children[0].started -= FS_SECOND;
	run_for(10 * FS_SECOND);
	assert_int_equal(flush().n_footprints, 0);
	finish();
}

TEST(an_exec_that_leaves_no_trace_in_proc_starts_another_curve)
{
	start_children(1);
	run_for(6 * FS_SECOND);
	fs_footprints_note_exec(&footprints, children[0].pid, now);
	run_for(8 * FS_SECOND);
	Fs__Batch batch = flush();
	assert_int_equal(batch.n_footprints, 2);
	assert_int_equal(batch.footprints[0]->end, FS__FOOTPRINT__END__EXEC);
	assert_int_equal(batch.footprints[1]->end, FS__FOOTPRINT__END__NOT_SEEN);
	assert_int_not_equal(batch.footprints[0]->image, batch.footprints[1]->image);
	assert_int_equal(batch.footprints[1]->began_ns, now - 8 * FS_SECOND);
	finish();
}

TEST(a_crowd_is_read_in_turn_and_those_left_out_are_counted)
{
	start_children(CROWD);
	run_for(12 * FS_SECOND);
	assert_int_equal(flush().n_footprints, FS_FOOTPRINTS_SENT_MAX);
	assert_int_equal(footprints.left_out, CROWD - FS_FOOTPRINTS_SENT_MAX);
	finish();
}

TEST(a_process_at_rest_goes_with_one_flush_in_six)
{
	start_children(1);
	size_t sent = 0;
	for (int i = 0; i < 24; i++) {
		run_for(footprints.flush);
		size_t count = flush().n_footprints;
		sent += i >= 12 ? count : 0;
	}
	assert_int_equal(sent, 2);
	finish();
}

TEST(a_process_that_uses_the_cpu_is_read_more_often)
{
	start_children(2);
	children[1].is_busy = true;
	run_for(FS_MINUTE);
	flush();
	run_for(FS_MINUTE);
	Fs__Batch batch = flush();
	assert_int_equal(batch.n_footprints, 2);
	for (size_t i = 0; i < 2; i++) {
		bool is_busy = batch.footprints[i]->pid == (uint32_t)children[1].pid;
		assert_in_range(batch.footprints[i]->curve->n_steps_ms, is_busy ? 25 : 5, is_busy ? 31 : 12);
	}
	finish();
}

static void make_cgroup(const char *path, const char *const *files)
{
	FS_AUTO(fd) int dir = -1;
	assert_ok(fs_dir_open(fs_arena_printf(&arena, "%s/%s", scratch_dir, path), &dir));
	for (; *files; files += 2)
		scratch_file(fs_arena_printf(&arena, "%s/%s", path, files[0]), files[1], strlen(files[1]));
}

#define CGROUP(path, ...) make_cgroup(path, (const char *const[]){ __VA_ARGS__, NULL })

/* "LIMIT USED", or "unknown". `root` is the cgroup at which both hierarchies are mounted. */
static const char *limit_of(const char *root, const char *cgroups)
{
	struct fs_limits limits = { 0 };
	Fs__MemoryLimit limit = FS__MEMORY_LIMIT__INIT;
	fs_limits_set_mounts(&limits,
			     fs_arena_printf(&arena,
					     "1 0 0:1 / /nowhere rw - cgroup cgroup rw,cpu\n"
					     "2 0 0:2 %s %s/v1 rw shared:4 - cgroup cgroup rw,memory\n"
					     "3 0 0:3 %s %s/v2 rw - cgroup2 cgroup2 rw\n",
					     root, scratch_dir, root, scratch_dir));
	bool known = fs_limits_find(&limits, fs_arena_strdup(&arena, cgroups), 1, 0, &limit);
	fs_limits_fini(&limits);
	return known ? fs_arena_printf(&arena, "%zu %zu", (size_t)limit.bytes, (size_t)limit.used_bytes)
		     : "unknown";
}

TEST(the_smallest_limit_above_a_process_binds_it_and_the_page_cache_is_no_use)
{
	CGROUP("v2/a", "memory.max", "9000\n", "memory.current", "8000\n");
	CGROUP("v2/a/b", "memory.max", "5000\n", "memory.current", "4000\n", "memory.stat",
	       "anon 1\nfile 1500\ninactive_file 700\nactive_file 300\n");
	CGROUP("v2/a/b/c", "memory.max", "max\n", "memory.current", "10\n");
	CGROUP("v2/free", "memory.max", "max\n");
	assert_string_equal(limit_of("/", "0::/a/b/c\n"), "5000 3000");
	assert_string_equal(limit_of("/", "0::/free\n"), "0 0");
	assert_string_equal(limit_of("/", "0::/\n"), "0 0");
	assert_string_equal(limit_of("/", "0::/../v2/a\n"), "unknown");
	assert_string_equal(limit_of("/", "0::/gone\n"), "unknown");

	CGROUP("v1", "memory.limit_in_bytes", "9223372036854771712\n");
	CGROUP("v1/a", "memory.limit_in_bytes", "7000\n", "memory.usage_in_bytes", "6000\n", "memory.stat",
	       "active_file 1\ntotal_active_file 100\ntotal_inactive_file 400\n");
	CGROUP("v1/a/b", "memory.limit_in_bytes", "9223372036854771712\n");
	assert_string_equal(limit_of("/", "4:memory:/a/b\n0::/a/b/c\n"), "7000 5500");
	assert_string_equal(limit_of("/", "4:memory:/\n0::/a/b/c\n"), "0 0");
	assert_string_equal(limit_of("/docker/x", "4:cpu,memory:/docker/x/a\n"), "7000 5500");
	assert_string_equal(limit_of("/docker/x", "4:memory:/docker/xy/a\n"), "unknown");
	CGROUP("v1/a", "memory.use_hierarchy", "0\n");
	assert_string_equal(limit_of("/", "4:memory:/a/b\n"), "0 0");
}

RUN_CASES(CASE(a_brief_process_is_sent_only_if_the_oom_killer_took_it),
	  CASE(a_reused_pid_is_not_read_as_the_old_process),
	  CASE(an_exec_that_leaves_no_trace_in_proc_starts_another_curve),
	  CASE(a_crowd_is_read_in_turn_and_those_left_out_are_counted),
	  CASE(a_process_at_rest_goes_with_one_flush_in_six),
	  CASE(a_process_that_uses_the_cpu_is_read_more_often),
	  CASE(the_smallest_limit_above_a_process_binds_it_and_the_page_cache_is_no_use))
