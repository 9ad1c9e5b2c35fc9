#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "agent/trace/regsets.h"
#include "common/base/file.h"
#include "common/base/watchdog.h"

#define REGSET_MAX (32 * FS_KIB)

static void put_thread(struct fs_buffer *out, const struct fs_held_thread *thread)
{
	/* The kernel refuses those that a thread of the other width has. */
	static const uint32_t types[] = { NT_PRSTATUS, NT_PRFPREG, NT_PRXFPREG, NT_X86_XSTATE, NT_386_TLS };
	static uint8_t bytes[REGSET_MAX];
	fs_watchdog_feed();
	for (size_t i = 0; thread->stop && i < FS_COUNT(types); i++) {
		struct iovec room = { bytes, sizeof bytes };
		if (ptrace(PTRACE_GETREGSET, thread->tid, (uintptr_t)types[i], &room) < 0)
			continue;
		struct fs_regset regset = { thread->tid, types[i], (uint32_t)room.iov_len };
		fs_buffer_append(out, &regset, sizeof regset);
		fs_buffer_append(out, bytes, room.iov_len);
	}
}

struct fs_error *fs_regsets_write(const fs_hold *hold, pid_t first, int *ret_fd)
{
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid == first)
			put_thread(&all, thread);
	FS_ARRAY_EACH(thread, hold)
		if (thread->tid != first)
			put_thread(&all, thread);
	FS_TRY(fs_buffer_check(&all));
	return fs_file_in_memory(all.data, all.size, ret_fd);
}
