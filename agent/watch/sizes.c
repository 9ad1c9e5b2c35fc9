/* Gives the footprints the watched processes, and their names. */

#include "agent/watch/internal.h"
#include "common/base/text.h"

static void name_process(void *context, pid_t pid, struct fs_workload *ret,
			 char program[static FS_NAME_MAX + 1])
{
	struct fs_watch *watch = context;
	struct process *process = fs_process_get(watch, pid);
	if (process->target.executable && !fs_failed(fs_process_refresh(watch, process))) {
		snprintf(program, FS_NAME_MAX + 1, "%s", process->target.program);
		*ret = process->workload;
		return;
	}
	/* Its mappings are not known: we may not read them, or it has not run since records were lost. */
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_application application = { 0 };
	snprintf(application.name, sizeof application.name, "%s",
		 fs_text_clean(&arena, program, FS_NAME_MAX) ?: "");
	fs_workload_identify(&watch->settings->naming, &process->placement, &application, ret);
}

static void hold_round(struct fs_watch *watch, bool is_last)
{
	int64_t now = watch->memory_read = fs_clock_boot();
	FS_MAP_EACH(const struct process, process, &watch->processes)
		if (is_last ? fs_process_is_alive(process) : !process->ended)
			fs_footprints_offer(&watch->footprints, process->pid, process->started,
					    process->sampled_in == watch->footprints.round + 1, now);
	fs_footprints_round(&watch->footprints, now, name_process, watch);
}

void fs_sizes_turn(struct fs_watch *watch)
{
	/* Our callers come at this pace or faster, but not on the dot. */
	int64_t interval = FS_MIN(watch->settings->flush, FS_FOOTPRINTS_ROUND);
	if (watch->drained - watch->memory_read >= interval / 4 * 3)
		hold_round(watch, false);
}

void fs_sizes_finish(struct fs_watch *watch)
{
	hold_round(watch, true);
	watch->is_closing = true;
}

void fs_sizes_note_kill(struct fs_watch *watch, pid_t pid, int64_t started)
{
	if (fs_footprints_note_kill(&watch->footprints, pid, started, fs_clock_boot()))
		watch->next_flush = FS_MIN(watch->next_flush, watch->drained);
}
