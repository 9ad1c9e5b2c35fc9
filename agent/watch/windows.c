/* A thread's own stack is copied whole. Any other gets the usual window, until that has cut one. */
#include "agent/watch/internal.h"
#include "common/base/log.h"

#define USUAL (32 * FS_KIB)
/* The kernel's bound on a record, less the rest of a sample. */
#define FIXED_MAX (63 * FS_KIB)
/* Four of them fit the smallest ring. */
#define MOST (120 * FS_KIB)
#define REMEMBERED (10 * FS_MINUTE)

enum {
	MISSES_MAX = 3
};

uint32_t fs_windows_fixed(const struct fs_watch_settings *settings)
{
	return (uint32_t)FS_MIN(settings->stack_size ?: USUAL, FIXED_MAX) / 8 * 8;
}

uint32_t fs_windows_most(const struct fs_watch_settings *settings)
{
	return (uint32_t)(settings->stack_size ?: MOST) / 8 * 8;
}

void fs_windows_start(struct fs_watch *watch)
{
	struct fs_error *error = watch->chains ? fs_chains_copy_stacks(watch->chains, &watch->rings[SAMPLES],
								       fs_windows_most(watch->settings))
					       : NULL;
	if (error)
		fs_log_failure(FS_LOG_INFO, "window_fixed",
			       fs_error_wrap(error, "each sample holds %u KiB of its stack",
					     fs_windows_fixed(watch->settings) / (unsigned)FS_KIB));
}

void fs_windows_drop(const struct fs_watch *watch, struct process *process)
{
	if (process->window.bytes)
		fs_error_free(fs_chains_set_window(watch->chains, process->kernel_pid, 0));
	process->window.bytes = 0;
}

/* A full table refuses, and the stacks stay cut. */
static void widen(const struct fs_watch *watch, struct process *process, size_t too_little)
{
	uint32_t bytes = (uint32_t)FS_MIN(2 * FS_MAX(too_little, USUAL), fs_windows_most(watch->settings));
	if (bytes <= too_little || bytes <= process->window.bytes || !process->kernel_pid || process->ended)
		return;
	if (!fs_failed(fs_chains_set_window(watch->chains, process->kernel_pid, bytes)))
		process->window.bytes = bytes;
}

void fs_windows_fit(struct fs_watch *watch, struct process *process, const struct fs_record *record,
		    const struct fs_stack_reach *reach)
{
	struct window *window = &process->window;
	uint64_t used = reach->last - reach->leaf;
	bool is_cut = reach->end == FS_END_COPY && record->sample.fills_window;
	if (is_cut)
		widen(watch, process, record->sample.stack.size);
	/* A walk that has changed stacks seems to have used far more than there is. */
	if (is_cut || (used > USUAL && used <= record->sample.stack.size))
		window->needed = record->time;
	else if (window->bytes && record->time - window->needed > REMEMBERED)
		fs_windows_drop(watch, process);
}

/*
 * A child that is born between the opening of an event and its getting the program inherits none. And the
 * program cannot write on a CPU that has been offline.
 */
void fs_windows_note_miss(struct process *process, const struct fs_record *record)
{
	if (!record->sample.follows_loss && ++process->window.misses % MISSES_MAX == 0)
		process->needs_attach = true;
}

bool fs_windows_are_missed(const struct process *process)
{
	return process->window.misses >= MISSES_MAX;
}
