/* Most samples have a stack that has been seen, which its trail tells. Only the others are walked. */
#include "agent/watch/internal.h"

/* Past this the profiles are sealed early, which bounds both our memory and the size of a batch. */
#define PROFILE_BYTES_MAX (4 * FS_MIB)

/* One sample on its way into a profile. */
struct count {
	struct process *process;
	const struct fs_record *record;
	uint64_t samples;
	uint64_t key;				 /* of its stack; 0 if it has none */
	const struct fs_dictionary_alias *known; /* what that stands for; if NULL, `stack` is set */
	struct fs_stack stack;
	struct fs_stack_use use;
};

static bool is_loading_program(struct process *process, const struct fs_record *record)
{
	/* The old stack pointer leads nowhere in the new program. */
	if (!record->sample.in_kernel || (process->exec_phase == EXEC_FINISHING && record->sample.stack.size))
		process->exec_phase = EXEC_DONE;
	return process->exec_phase != EXEC_DONE;
}

struct fs_error *fs_sampling_walk(struct fs_watch *watch, struct process *process,
				  const struct fs_record *record, size_t depth_max)
{
	FS_TRY(fs_process_refresh(watch, process));
	struct fs_memory memory = { .stack = record->sample.stack };
	struct fs_chain chain;
	struct fs_walk_input input = {
		.target = &process->target,
		.memory = &memory,
		.registers = record->sample.registers,
		.depth_max = depth_max,
		.step = fs_runtimes_step,
		.finish = fs_runtimes_finish,
		.step_context = &process->runtimes,
		.taken = record->time,
		.chain = fs_watch_chains_view(watch, process, record, &chain),
	};
	return fs_walk(&watch->walk, &input);
}

static struct fs_error *stand_in_for_exec(struct fs_watch *watch, struct process *process)
{
	static struct fs_frame loading = {
		.function = "[exec]", .module = "[kernel]", .runtime = FS_RUNTIME_NATIVE, .file = ""
	};
	static const struct fs_site site = { .frame = &loading, .variant = "" };
	watch->walk.steps.count = 0;
	watch->walk.end = FS_END_ROOT;
	FS_NEED(fs_array_push(&watch->walk.steps, (struct fs_step){ .site = &site }));
	return fs_process_refresh(watch, process) ?: fs_frame_seal(&loading);
}

static void measure(struct fs_watch *watch, struct count *count, const struct fs_stack_reach *reach)
{
	const struct fs_record *record = count->record;
	fs_windows_fit(watch, count->process, record, reach);
	count->use = fs_stack_use_measure(&count->process->stack_areas, record->tid, reach, record->time);
}

static struct fs_error *recognise(struct fs_watch *watch, struct count *count)
{
	const struct fs_record *record = count->record;
	FS_TRY(fs_process_refresh(watch, count->process));
	if (count->process->needs_walks)
		return NULL;
	struct fs_trail trail;
	FS_TRY(fs_trail_follow(&count->process->target, &record->sample.stack, &record->sample.registers,
			       &count->process->habits, &trail));
	count->key = trail.key;
	if (count->key && watch->kernel_frames)
		count->key = fs_kernel_frames_mix(watch->kernel_frames, record->sample.kernel_stack,
						  record->sample.kernel_words, record->time, count->key);
	count->known = count->key ? fs_dictionary_find(&watch->profiles.dictionary, count->key) : NULL;
	if (count->known) {
		measure(watch, count, &(struct fs_stack_reach){ trail.leaf_sp, trail.root_sp, FS_END_ROOT });
		fs_inlining_credit(&watch->inlining, &trail, (int64_t)count->samples * watch->period);
	}
	return NULL;
}

static struct fs_error *find_stack(struct fs_watch *watch, struct count *count)
{
	const struct fs_record *record = count->record;
	struct fs_walk *walk = &watch->walk;
	if (is_loading_program(count->process, record)) {
		FS_TRY(stand_in_for_exec(watch, count->process));
	} else {
		FS_TRY(recognise(watch, count));
		if (count->known)
			return NULL;
		FS_TRY(fs_sampling_walk(watch, count->process, record, FS_STACK_FRAMES_MAX));
		const struct fs_step *steps = walk->steps.items;
		measure(watch, count,
			&(struct fs_stack_reach){ steps[0].sp, steps[walk->steps.count - 1].sp, walk->end });
		FS_TRY(fs_inlining_apply(&watch->inlining, walk, (int64_t)count->samples * watch->period));
	}
	if (watch->kernel_frames)
		FS_TRY(fs_kernel_frames_add(watch->kernel_frames, record->sample.kernel_stack,
					    record->sample.kernel_words, record->time, walk));
	FS_TRY(fs_walk_fold(walk, false, &count->stack));
	fs_inlining_add_lines(walk, &count->stack);
	return NULL;
}

struct fs_error *fs_sampling_count(struct fs_watch *watch, struct process *process,
				   const struct fs_record *record, uint64_t samples)
{
	struct count count = { process, record, .samples = samples };
	struct fs_profiles *profiles = &watch->profiles;
	struct fs_profile *profile = NULL;
	FS_TRY(find_stack(watch, &count));
	FS_TRY(fs_sampling_profile(watch, &process->workload, &profile));
	const char *thread = fs_thread_names_get(&watch->thread_names, record, process->target.program,
						 watch->poller.is_on);
	FS_TRY(count.known ? fs_profiles_add_known(profiles, profile, thread, count.known, samples)
			   : fs_profiles_add(profiles, profile, thread, &count.stack, samples));
	if (count.key && !count.known)
		fs_profiles_note_key(profiles, count.key, &count.stack);
	fs_profiles_note_depth(profiles, count.use.used, count.use.size);
	fs_recent_add(&watch->recent, record->pid, record->time, &profiles->last_stack);
	process->sampled_in = watch->footprints.round + 1;
	watch->samples_pending += samples;
	watch->samples_captured += samples;
	if (fs_profiles_size(profiles) > PROFILE_BYTES_MAX)
		fs_sampling_submit(watch);
	return NULL;
}
