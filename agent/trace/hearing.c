#include "agent/trace/hearing.h"

#include "agent/capture/registers_x86_64.h"
#include "common/base/watchdog.h"

static bool open_modules(struct fs_suspects *suspects)
{
	static const struct fs_strings no_debug_dirs;
	if (!suspects->modules && !fs_failed(fs_modules_new(&no_debug_dirs, &suspects->modules)))
		fs_modules_set_detail(suspects->modules, FS_DETAIL_NONE);
	return suspects->modules;
}

bool fs_hearing_open(struct fs_hearing *hearing, struct fs_suspects *suspects,
		     const struct fs_suspect_thread *thread, const struct user_regs_struct *held)
{
	const struct fs_runtime_ops *table[FS_RUNTIMES_MAX + 1] = { 0 };
	for (size_t i = 0, count = 0; fs_runtime_table[i]; i++)
		if (thread->process->candidates >> i & 1)
			table[count++] = fs_runtime_table[i];
	if (held)
		hearing->registers = fs_registers_from_ptrace(held);
	hearing->scene =
		(struct fs_exit_scene){ &hearing->target, &hearing->live.space.memory, &hearing->registers,
					held ? fs_held_thread_pointer(held) : 0, !thread->rank };
	fs_watchdog_feed();
	fs_live_space_open(&hearing->live, thread->tid);
	hearing->live.space.claim(hearing->live.space.context);
	return open_modules(suspects) &&
	       !fs_failed(fs_target_load(&hearing->target, suspects->modules, thread->tid)) &&
	       !fs_failed(
		       fs_runtimes_update(&hearing->runtimes, table, &hearing->target, &hearing->live.space));
}

void fs_hearing_close(struct fs_hearing *hearing)
{
	fs_runtimes_fini(&hearing->runtimes);
	fs_live_space_close(&hearing->live);
	fs_target_fini(&hearing->target);
}
