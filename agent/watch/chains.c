#include "agent/watch/internal.h"

void fs_watch_chains_start(struct fs_watch *watch)
{
	struct fs_error *error = !watch->settings->no_bpf
					 ? fs_chains_open(&watch->rings[SAMPLES], &watch->chains)
					 : fs_error_new(FS_USAGE, "--no-bpf is given");
	if (error)
		fs_error_format(error, watch->chains_problem);
	fs_error_free(error);
}

void fs_watch_chains_drop(const struct fs_watch *watch, struct process *process)
{
	if (watch->chains && process->ordered_key)
		fs_chains_forget(watch->chains, process->kernel_pid);
	process->ordered_key = 0;
}

void fs_watch_chains_update(struct fs_watch *watch, struct process *process)
{
	const struct fs_runtimes *runtimes = &process->runtimes;
	process->plan_key = runtimes->planner ? fs_chains_key(&runtimes->plan) : 0;
	if (watch->chains && fs_chains_share_pids(watch->chains))
		process->kernel_pid = process->pid;
	if (!watch->chains || !process->kernel_pid || process->ordered_key == process->plan_key)
		return;
	fs_watch_chains_drop(watch, process);
	/* The PID of one that has ended may be another's by now. */
	if (!process->plan_key || process->ended)
		return;
	process->ordered_key = process->plan_key; /* a refusal is not asked for again */
	struct fs_error *error = fs_chains_follow(watch->chains, process->kernel_pid, &runtimes->plan);
	if (error)
		fs_status_note(watch->chains_problem, "bpf_failed", error);
}

const struct fs_chain *fs_watch_chains_view(struct fs_watch *watch, struct process *process,
					    const struct fs_record *record, struct fs_chain *storage)
{
	const struct fs_sampled_chain *chain = &record->sample.chain;
	if (chain->kernel_pid && !process->kernel_pid) {
		process->kernel_pid = chain->kernel_pid;
		fs_watch_chains_update(watch, process);
	}
	return chain->key && chain->key == process->plan_key &&
			       fs_chain_view(&process->runtimes.plan, chain->words, chain->count, storage)
		       ? storage
		       : NULL;
}
