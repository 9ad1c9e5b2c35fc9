/* What the agent reads about a process: /proc, cgroups, mappings and perf's records. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/discover/container.h"
#include "agent/discover/workload.h"
#include "agent/sample/thread_names.h"
#include "agent/target/live_space.h"
#include "tests/unit/support.h"

#define CONTAINER "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(a_name_with_parentheses_shifts_no_field)
{
	struct fs_proc_stat stat;
	prctl(PR_SET_NAME, "a) S 1 (b");
	assert_ok(fs_proc_stat(getpid(), &stat));
	assert_true(fs_equal(stat.name, "a) S 1 (b") && stat.parent == getppid() && !stat.exiting);
	assert_fails(fs_proc_stat(INT32_MAX, &stat), FS_GONE, "");
}

TEST(a_mapping_keeps_the_spaces_of_its_path)
{
	char *rest = fs_arena_strdup(&arena, "junk\n1000-3000 r-xp 00002000 fe:01 42     /my app/lib.so "
					     "(deleted)\n4000-5000 rw-p 00000000 00:00 0 \n");
	struct fs_proc_mapping mapping;
	assert_true(fs_proc_next_mapping(&rest, &mapping) && mapping.executable && !mapping.writable);
	assert_true(mapping.end == 0x3000 && mapping.offset == 0x2000 && mapping.inode == 42 &&
		    fs_equal(mapping.path, "/my app/lib.so"));
	assert_true(fs_proc_next_mapping(&rest, &mapping) && mapping.writable && !*mapping.path);
	assert_false(fs_proc_next_mapping(&rest, &mapping));
}

TEST(a_cgroup_names_the_unit_or_the_container)
{
	const char *const cases[][3] = {
		{ "0::/system.slice/nginx.service\n", "nginx", "" },
		{ "0::/system.slice/system-php.slice/php@shop.service/pool\n", "php", "" },
		{ "1:name=systemd:/system.slice/nginx.service\n0::/\n", "nginx", "" },
		{ "0::/user.slice/user-1000.slice/user@1000.service/app.slice/term.scope\n", "", "" },
		{ "0::/system.slice/run-u17.service\n", "", "" },
		{ "0::/system.slice/containerd.service/kubepods/cri-containerd-" CONTAINER ".scope\n", "",
		  CONTAINER },
		{ "0::/docker/" CONTAINER "\n", "", CONTAINER },
		{ "0::/../../pod1/crio-" CONTAINER "/container\n", "", CONTAINER },
		{ "0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" CONTAINER "\n",
		  "", CONTAINER },
		{ "0::/kubepods.slice/crio-conmon-" CONTAINER ".scope\n", "", "" },
		{ "", "", "" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		struct fs_cgroup_names names = fs_cgroup_parse(cases[i][0]);
		assert_string_equal(names.unit, cases[i][1]);
		assert_string_equal(names.container, cases[i][2]);
	}
}

TEST(a_pods_name_gives_its_workload)
{
	const char *const cases[][2] = {
		{ "shop-api-7d9f8b6c54-x2k4q", "shop-api" },
		{ "node-proxy-x2k4q", "node-proxy" },
		{ "shop-2-x2k4q", "shop-2" },
		{ "db-12", "db" },
		{ "backup-29012345-x2k4q", "backup" },
		{ "a-deployment-whose-name-leaves-no-room-for-its-hashes-7d9fx2k4q",
		  "a-deployment-whose-name-leaves-no-room-for-its-hashes" },
		{ "debug-shell", "debug-shell" },
		{ "-1", "-1" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		char workload[FS_NAME_MAX + 1];
		fs_pod_workload(cases[i][0], workload);
		assert_string_equal(workload, cases[i][1]);
	}
}

TEST(an_images_tag_is_a_release_unless_it_says_nothing)
{
	const char *const cases[][2] = {
		{ "images.example:5000/shop:1.9", "1.9" },
		{ "images.example:5000/shop", "" },
		{ "shop:1.9@sha256:" CONTAINER, "1.9" },
		{ "shop@sha256:" CONTAINER, "0123456789ab" },
		{ "shop:latest", "" },
		{ "library/python:3.12", "" },
		{ "", "" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		char release[FS_NAME_MAX + 1];
		fs_image_release(cases[i][0], release);
		assert_string_equal(release, cases[i][1]);
	}
}

TEST(a_new_mapping_replaces_just_what_it_overlaps)
{
	FS_AUTO(target) struct fs_target target = { 0 };
	uint64_t owner_end[64] = { 0 }, owner[64] = { 0 };
	for (uint64_t round = 1; round < 500; round++) {
		uint64_t start = next_random() % 60,
			 end = start + 1 + next_random() % (round % 9 ? 3 : 60 - start);
		assert_ok(fs_target_map(&target, NULL,
					&(struct fs_proc_mapping){ .start = start, .end = end, .path = "" },
					NULL, false));
		for (uint64_t address = start; address < end; address++)
			owner[address] = round;
		for (uint64_t address = 63; address--;) {
			owner_end[address] =
				owner[address] == owner[address + 1] ? owner_end[address + 1] : address + 1;
			const struct fs_mapping *mapping = fs_target_find(&target, address);
			assert_int_equal(mapping ? mapping->end : 0, owner[address] ? owner_end[address] : 0);
		}
	}
}

TEST(a_sample_decodes_and_a_cut_one_is_ignored)
{
	/* The header; pid and tid; time; ID; a call chain; ABI; registers in perf's order; 16 bytes of stack,
	 * 8 of them valid. */
	uint64_t bytes[] = { PERF_RECORD_SAMPLE,
			     UINT64_C(6) << 32 | 5,
			     1000,
			     9,
			     2,
			     PERF_CONTEXT_KERNEL,
			     0xffffffff81000000,
			     PERF_SAMPLE_REGS_ABI_64,
			     0,
			     0xb,
			     0,
			     0,
			     0,
			     0,
			     0,
			     0x7000,
			     0x4000,
			     0,
			     0,
			     0,
			     0,
			     0,
			     0,
			     0,
			     0,
			     16,
			     111,
			     222,
			     8 };
	struct fs_record record;
	fs_record_decode((uint8_t *)bytes, sizeof bytes, &record);
	assert_true(record.kind == FS_RECORD_SAMPLE && record.pid == 5 && record.tid == 6 &&
		    record.time == 1000 && record.event == 9);
	assert_true(record.sample.registers.value[3] == 0xb &&
		    record.sample.registers.value[FS_REGISTER_IP] == 0x4000);
	assert_true(record.sample.kernel_words == 2 && record.sample.kernel_stack == (uint8_t *)&bytes[5]);
	assert_true(record.sample.stack.address == 0x7000 && record.sample.stack.size == 8);
	for (size_t size = 0; size < sizeof bytes; size++) {
		fs_record_decode(fs_arena_copy(&arena, bytes, size), size, &record);
		assert_int_equal(record.kind, FS_RECORD_OTHER);
	}
}

TEST(the_threads_of_a_pool_get_one_name)
{
	static const char *const cases[][2] = {
		{ "worker-17", "worker-*" },
		{ "worker17", "worker*" },
		{ "pool-3-thread-1", "pool-*-thread-*" },
		{ "G1 Conc#0", "G1 Conc#*" },
		{ "C2 CompilerThre", "C2 CompilerThre" },
		{ "conn:7f3a9c", "conn:*" },
		{ "python3", "python3" },
		{ "face", "face" },
		{ "7", "*" },
		{ "\xff\n9", "\xff\n*" },
		{ "", "" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		char *name = fs_arena_strdup(&arena, cases[i][0]);
		fs_thread_name_generalise(name, "python3.11");
		assert_string_equal(name, cases[i][1]);
	}
}

TEST(a_renaming_without_its_end_names_nothing)
{
	const struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		char name[8];
		uint64_t identity[3];
	} bytes = { { PERF_RECORD_COMM, 0, sizeof bytes },
		    5,
		    6,
		    { 'w', 'o', 'r', 'k', 'e', 'r', '-', '1' },
		    { 1, 1, 1 } };
	for (size_t size = 0; size <= sizeof bytes; size++) {
		struct fs_record record;
		fs_record_decode(fs_arena_copy(&arena, &bytes, size), size, &record);
		assert_true(record.kind == FS_RECORD_OTHER ||
			    (record.kind == FS_RECORD_RENAME && !*record.renamed.name));
	}
}

static void *outlive(void *context FS_UNUSED)
{
	pause();
	return NULL;
}

/* As it is for a moment in every exit of a process with threads. */
TEST(the_mappings_stand_when_the_first_thread_has_gone_and_the_memory_has_not)
{
	int orders[2];
	assert_int_equal(pipe(orders), 0);
	pid_t child = fork();
	if (!child) {
		pthread_t thread;
		char byte;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		pthread_create(&thread, NULL, outlive, NULL);
		syscall(SYS_exit, read(orders[0], &byte, 1));
	}
	struct fs_live_space live = { 0 };
	fs_live_space_open(&live, child);
	live.space.claim(&live);
	assert_true(live.space.list(&live, FS_NEVER)->count && !fs_live_space_is_stale(&live));
	assert_int_equal(write(orders[1], "", 1), 1);
	while (fs_proc_live_thread(child) == child)
		usleep(1000);
	size_t count = live.space.list(&live, FS_NEVER)->count;
	bool is_stale = fs_live_space_is_stale(&live), is_gone = fs_live_space_is_gone(&live);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	fs_live_space_close(&live);
	close(orders[0]);
	close(orders[1]);
	assert_true(count && is_stale && !is_gone);
}

RUN_CASES(CASE(the_mappings_stand_when_the_first_thread_has_gone_and_the_memory_has_not),
	  CASE(the_threads_of_a_pool_get_one_name), CASE(a_renaming_without_its_end_names_nothing),
	  CASE(a_name_with_parentheses_shifts_no_field), CASE(a_mapping_keeps_the_spaces_of_its_path),
	  CASE(a_cgroup_names_the_unit_or_the_container), CASE(a_pods_name_gives_its_workload),
	  CASE(an_images_tag_is_a_release_unless_it_says_nothing),
	  CASE(a_new_mapping_replaces_just_what_it_overlaps), CASE(a_sample_decodes_and_a_cut_one_is_ignored))
