/* An OOM kill dumps no core. Of a process that is not traced, the kernel's log is all that is left. */

#include "agent/crash/verdict.h"
#include "agent/watch/internal.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/message.h"

void fs_oom_start(struct fs_watch *watch)
{
	if (watch->settings->crashes != FS_CRASHES_OFF)
		watch->kernel_log = fs_kernel_log_open();
	if (watch->kernel_log.fd >= 0 &&
	    fs_failed(fs_watch_wake_on(watch, watch->kernel_log.fd, WAKE_KERNEL_LOG)))
		fs_kernel_log_close(&watch->kernel_log);
}

static struct fs_error *submit(struct fs_watch *watch, struct process *process,
			       const struct fs_oom_kill *kill)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	Fs__Crash *crash;
	FS_NEED(FS_MESSAGE_NEW(&arena, crash, crash));
	bool is_named = process && process->target.program[0];
	FS_NEED((crash->program = is_named ? process->target.program
					   : fs_text_clean(&arena, kill->name, FS_NAME_MAX)) &&
		(crash->message = fs_text_clean(&arena, kill->message, FS_STRING_MAX)));
	struct fs_workload workload;
	struct fs_application application = { 0 };
	snprintf(application.name, sizeof application.name, "%s", crash->program);
	if (is_named)
		FS_TRY(fs_process_refresh(watch, process));
	else
		fs_workload_identify(&watch->settings->naming,
				     process ? &process->placement : &(struct fs_placement){ 0 },
				     &application, &workload);
	FS_TRY(fs_workload_encode(&arena, &watch->settings->naming, is_named ? &process->workload : &workload,
				  &crash->workload));
	crash->death_id = kill->death_id;
	crash->boot_ns = fs_clock_boot();
	crash->uptime_ns = process && process->started ? crash->boot_ns - process->started : 0;
	crash->pid = (uint32_t)kill->pid;
	crash->kind = FS_OOM_KILL;
	crash->method = "kernel-log";
	crash->signal = "SIGKILL";
	crash->notes = (const char *[]){
		"There are no stacks: the process was not traced, and an OOM kill dumps no core."
	};
	crash->n_notes = 1;
	Fs__Batch batch = FS__BATCH__INIT;
	batch.crashes = &crash;
	batch.n_crashes = 1;
	fs_uplink_submit(watch->uplink, &batch);
	fs_log(FS_LOG_INFO, "crash", "%s of %s, process %u", crash->kind, crash->program, crash->pid);
	return NULL;
}

void fs_oom_collect(struct fs_watch *watch)
{
	for (struct fs_oom_kill kill; fs_kernel_log_next_kill(&watch->kernel_log, &kill);) {
		fs_sampling_drain(watch); /* for the birth of a young victim */
		struct process *process = fs_process_get(watch, kill.pid);
		if (process) /* also if it is traced: in a storm the tracer's report may not come */
			fs_sizes_note_kill(watch, process->pid, process->started);
		if (process ? fs_crashes_is_traced(watch, process) : !watch->settings->all)
			continue;
		if (fs_log_failure(FS_LOG_ERROR, "crash_lost", submit(watch, process, &kill)))
			fs_uplink_count_dropped(watch->uplink, &(struct fs_tally){ .crashes = 1 });
	}
}
