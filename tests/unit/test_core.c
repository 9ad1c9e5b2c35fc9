/* The parsers behind the core handler and the OOM killer's log. The guest tests run the real things. */
#include <elf.h>
#include <sys/procfs.h>

#include "agent/capture/kernel_log.h"
#include "agent/core/pattern.h"
#include "agent/target/core_notes.h"
#include "tests/unit/support.h"

static const char *composed(const char *previous)
{
	FS_AUTO(buffer) struct fs_buffer pattern = { 0 };
	assert_ok(fs_pattern_compose("/bin/a", previous, &pattern));
	assert_true(fs_pattern_is_ours(fs_buffer_text(&pattern)));
	return fs_arena_strdup(&arena, fs_buffer_text(&pattern) + strlen("|/bin/a core-handler run "));
}

TEST(our_pattern_asks_for_what_the_previous_one_uses)
{
	assert_string_equal(composed("core"), "P%P I%I p%p s%s d%d F%F c%c");
	assert_string_equal(composed("|/lib/x %P %u %e 100%%t %h%"), "P%P I%I p%p s%s d%d F%F u%u h%h e%e");
	assert_false(fs_pattern_is_ours("|/lib/x core-handler"));
	FS_AUTO(buffer) struct fs_buffer pattern = { 0 };
	assert_fails(fs_pattern_compose("/my bin/a", "", &pattern), FS_USAGE, "a space");
}

TEST(a_command_is_split_before_it_is_expanded)
{
	struct fs_specifiers specifiers =
		fs_specifiers_parse((char *[]){ "P12", "F", "ea b %P", "P99", "\xff", "", NULL });
	struct fs_strings words = { 0 };
	assert_ok(fs_pattern_expand_command(&arena, "| /x  -p%P\t%e %F 1%%%z%", &specifiers, &words));
	const char *expected[] = { "/x", "-p12", "a b %P", "", "1%" };
	require(words.count == FS_COUNT(expected));
	for (size_t i = 0; i < words.count; i++)
		assert_string_equal(words.items[i], expected[i]);
}

static const char *file_name(const char *pattern, bool uses_pid)
{
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_specifiers specifiers = fs_specifiers_parse((char *[]){ "p7", "P12", NULL });
	fs_pattern_expand_file(pattern, &specifiers, uses_pid, &name);
	return fs_arena_strdup(&arena, fs_buffer_text(&name));
}

TEST(a_file_gets_the_pid_only_if_its_pattern_lacks_it)
{
	assert_string_equal(file_name("core", false), "core");
	assert_string_equal(file_name("core-%P", true), "core-12.7");
	assert_string_equal(file_name("core-%p", true), "core-7");
}

static void put_note(struct fs_buffer *core, uint32_t type, const void *body, uint32_t size)
{
	fs_buffer_append(core, &(Elf64_Nhdr){ sizeof "CORE", size, type }, sizeof(Elf64_Nhdr));
	fs_buffer_append(core, "CORE\0\0\0", 8);
	fs_buffer_append(core, body, size);
}

TEST(a_core_that_is_cut_anywhere_gives_its_whole_notes)
{
	FS_AUTO(buffer) struct fs_buffer core = { 0 };
	size_t start = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), first_end = 0;
	fs_buffer_append(&core, &(Elf64_Ehdr){ .e_ident = ELFMAG "\2" }, sizeof(Elf64_Ehdr));
	fs_buffer_append(&core, &(Elf64_Phdr){ .p_type = PT_NOTE, .p_offset = start, .p_filesz = UINT64_MAX },
			 sizeof(Elf64_Phdr));
	put_note(&core, NT_PRSTATUS, &(struct elf_prstatus){ .pr_pid = 5 }, sizeof(struct elf_prstatus));
	first_end = core.size;
	put_note(&core, NT_PRSTATUS, "torn", 4);
	put_note(&core, NT_SIGINFO, &(siginfo_t){ .si_signo = SIGBUS }, sizeof(siginfo_t));
	put_note(&core, NT_PRSTATUS, &(struct elf_prstatus){ .pr_pid = 6 }, sizeof(struct elf_prstatus));
	for (size_t size = 0; size <= core.size; size++) {
		FS_AUTO(core_notes) struct fs_core_notes notes = { 0 };
		FS_AUTO(free) uint8_t *exact = malloc(size + !size);
		require(exact);
		assert_ok(fs_core_notes_parse(memcpy(exact, core.data, size), size, &notes));
		assert_int_equal(notes.threads.count, (size >= first_end) + (size == core.size));
		FS_ARRAY_EACH(thread, &notes.threads)
			assert_int_equal(thread->tid, thread == notes.threads.items ? 5 : 6);
		assert_true(size < core.size || notes.signal.si_signo == SIGBUS);
	}
}

#define VICTIM "Killed process 41 (a) b) total-vm:9kB, anon-rss:8kB"

TEST(only_the_kernels_own_record_of_a_kill_counts)
{
	struct fs_oom_kill kill, other;
	require(fs_kernel_log_parse("3,70,9,-;Memory cgroup out of memory: " VICTIM "\n", &kill));
	assert_int_equal(kill.pid, 41);
	assert_string_equal(kill.name, "a) b");
	assert_string_equal(kill.message, "Memory cgroup out of memory: " VICTIM);
	require(fs_kernel_log_parse("3,71,9,-;Out of memory (oom_kill_allocating_task): " VICTIM "\n",
				    &other));
	assert_true(kill.death_id != other.death_id);
	assert_false(fs_kernel_log_parse("11,72,9,-;Out of memory: " VICTIM "\n", &kill));
	assert_false(fs_kernel_log_parse("6,73,9,-;oom-kill:task_memcg=/x: " VICTIM "\n", &kill));
	assert_false(fs_kernel_log_parse("3,74,9,-;Out of memory: Killed process 41", &kill));
}

RUN_CASES(CASE(our_pattern_asks_for_what_the_previous_one_uses),
	  CASE(a_command_is_split_before_it_is_expanded),
	  CASE(a_file_gets_the_pid_only_if_its_pattern_lacks_it),
	  CASE(a_core_that_is_cut_anywhere_gives_its_whole_notes),
	  CASE(only_the_kernels_own_record_of_a_kill_counts))
