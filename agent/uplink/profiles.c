#include "agent/uplink/profiles.h"

#include "common/base/text.h"

enum {
	DEEPEST_MAX = 8 /* in one profile */
};

struct fs_profile_row {
	uint32_t stack, thread;
	uint32_t fold_count;
	uint64_t count;
	uint64_t used, size; /* of the thread's stack, in the sample with the highest share */
	uint64_t repeats[];  /* the highest seen, for each fold */
};

struct fs_error *fs_profiles_get(struct fs_profiles *profiles, const struct fs_hash *workload,
				 struct fs_profile **ret)
{
	struct fs_profile *profile =
		fs_map_put(&profiles->by_workload, workload, sizeof *workload, sizeof *profile, NULL);
	FS_NEED(profile && (profile->message || FS_MESSAGE_NEW(&profiles->arena, profile->message, profile)));
	*ret = profile;
	return NULL;
}

static struct fs_error *intern_stack(struct fs_profiles *profiles, const struct fs_stack *stack,
				     const struct fs_hash *hash, uint32_t *ret_index)
{
	uint32_t *index = fs_map_get(&profiles->stack_indices, hash, sizeof *hash);
	if (!index) {
		Fs__StackEntry *entry;
		FS_NEED(FS_MESSAGE_NEW(&profiles->arena, entry, stack_entry));
		FS_NEED(entry->hash.data = fs_arena_copy(&profiles->arena, hash, sizeof *hash));
		entry->hash.len = sizeof *hash;
		profiles->frames.arena = &profiles->arena;
		FS_TRY(fs_stack_encode(&profiles->frames, stack, &entry->definition));
		for (size_t i = 0; i < stack->fold_count; i++)
			entry->definition->folds[i]->repeat = 0;
		FS_NEED(fs_array_push(&profiles->stacks, entry));
		FS_NEED(index = fs_map_put(&profiles->stack_indices, hash, sizeof *hash, sizeof *index,
					   NULL));
		*index = (uint32_t)profiles->stacks.count - 1;
	}
	*ret_index = *index;
	return NULL;
}

/* The last place is for all that find none. */
static uint32_t find_thread(struct fs_profile *profile, const char *name)
{
	uint32_t at = 0;
	while (at < profile->thread_count &&
	       strncmp(profile->threads[at], name, FS_THREAD_NAME_SIZE - 1) != 0)
		at++;
	if (at == profile->thread_count && at < FS_PROFILE_THREADS_MAX) {
		name = at + 1 < FS_PROFILE_THREADS_MAX ? name : FS_OTHER_THREADS;
		memcpy(profile->threads[profile->thread_count++], name,
		       strnlen(name, FS_THREAD_NAME_SIZE - 1));
	}
	return FS_MIN(at, FS_PROFILE_THREADS_MAX - 1);
}

struct fs_error *fs_profiles_add(struct fs_profiles *profiles, struct fs_profile *profile, const char *thread,
				 const struct fs_stack *stack, uint64_t samples)
{
	struct {
		struct fs_hash hash;
		uint64_t thread;
	} key = { .thread = find_thread(profile, thread) };
	FS_TRY(fs_stack_hash(stack, &profiles->scratch, &key.hash));
	struct fs_profile_row *row = fs_map_get(&profile->rows, &key, sizeof key);
	if (!row) {
		uint32_t index = 0;
		FS_TRY(intern_stack(profiles, stack, &key.hash, &index));
		FS_NEED(row = fs_map_put(&profile->rows, &key, sizeof key,
					 sizeof *row + stack->fold_count * sizeof *row->repeats, NULL));
		row->stack = index;
		row->thread = (uint32_t)key.thread;
		row->fold_count = (uint32_t)stack->fold_count;
	}
	row->count += samples;
	profiles->last = row;
	profiles->last_stack = key.hash;
	for (size_t i = 0; i < FS_MIN(row->fold_count, stack->fold_count); i++)
		row->repeats[i] = FS_MAX(row->repeats[i], stack->folds[i].repeat);
	return NULL;
}

static double share(uint64_t used, uint64_t size)
{
	return size ? (double)used / (double)size : -1;
}

void fs_profiles_note_depth(struct fs_profiles *profiles, uint64_t used, uint64_t size)
{
	struct fs_profile_row *row = profiles->last;
	if (row && share(used, size) > share(row->used, row->size)) {
		row->used = used;
		row->size = size;
	}
}

static struct fs_error *export_deepest(struct fs_arena *arena, const struct fs_profile *profile)
{
	const struct fs_profile_row *ranked[DEEPEST_MAX + 1];
	size_t count = 0;
	FS_MAP_EACH(const struct fs_profile_row, row, &profile->rows) {
		size_t at = count;
		for (; at && share(row->used, row->size) > share(ranked[at - 1]->used, ranked[at - 1]->size);
		     at--)
			ranked[at] = ranked[at - 1];
		ranked[at] = row;
		count += row->size && count < DEEPEST_MAX;
	}
	Fs__Profile *message = profile->message;
	FS_NEED(FS_ARENA_NEW(arena, message->deepest, count));
	message->n_deepest = count;
	for (size_t i = 0; i < count; i++) {
		FS_NEED(FS_MESSAGE_NEW(arena, message->deepest[i], stack_use));
		message->deepest[i]->stack = ranked[i]->stack;
		message->deepest[i]->used_bytes = ranked[i]->used;
		message->deepest[i]->size_bytes = ranked[i]->size;
	}
	return NULL;
}

static struct fs_error *export_rows(struct fs_arena *arena, const struct fs_profile *profile)
{
	Fs__Profile *message = profile->message;
	size_t rows = fs_map_count(&profile->rows), repeats = rows;
	FS_MAP_EACH(const struct fs_profile_row, row, &profile->rows)
		repeats += row->fold_count;
	FS_NEED(FS_ARENA_NEW(arena, message->stacks, rows) && FS_ARENA_NEW(arena, message->counts, rows) &&
		FS_ARENA_NEW(arena, message->repeats, repeats));
	message->n_stacks = message->n_counts = message->n_repeats = 0;
	FS_MAP_EACH(const struct fs_profile_row, row, &profile->rows) {
		message->stacks[message->n_stacks++] = row->stack;
		message->counts[message->n_counts++] = row->count;
		message->repeats[message->n_repeats++] = row->fold_count;
		for (size_t i = 0; i < row->fold_count; i++)
			message->repeats[message->n_repeats++] = row->repeats[i];
	}
	return NULL;
}

static struct fs_error *export_threads(struct fs_arena *arena, const struct fs_profile *profile)
{
	Fs__Profile *message = profile->message;
	FS_NEED(FS_ARENA_NEW(arena, message->threads, fs_map_count(&profile->rows)) &&
		FS_ARENA_NEW(arena, message->thread_names, profile->thread_count));
	message->n_threads = 0;
	FS_MAP_EACH(const struct fs_profile_row, row, &profile->rows)
		message->threads[message->n_threads++] = row->thread;
	message->n_thread_names = profile->thread_count;
	for (size_t i = 0; i < profile->thread_count; i++)
		FS_NEED(message->thread_names[i] = fs_text_clean(arena, profile->threads[i], FS_NAME_MAX));
	return NULL;
}

struct fs_error *fs_profiles_export(struct fs_profiles *profiles, Fs__Batch *batch)
{
	FS_NEED(FS_ARENA_NEW(&profiles->arena, batch->profiles, fs_map_count(&profiles->by_workload)));
	batch->n_profiles = 0;
	FS_MAP_EACH(const struct fs_profile, profile, &profiles->by_workload) {
		if (!profile->message || !profile->message->workload)
			continue;
		FS_TRY(export_rows(&profiles->arena, profile));
		FS_TRY(export_threads(&profiles->arena, profile));
		FS_TRY(export_deepest(&profiles->arena, profile));
		batch->profiles[batch->n_profiles++] = profile->message;
	}
	batch->frames = profiles->frames.frames.items;
	batch->n_frames = profiles->frames.frames.count;
	batch->stacks = profiles->stacks.items;
	batch->n_stacks = profiles->stacks.count;
	batch->last_minutes = profiles->last_minutes.items;
	batch->n_last_minutes = profiles->last_minutes.count;
	return NULL;
}

void fs_profiles_fini(struct fs_profiles *profiles)
{
	FS_MAP_EACH(struct fs_profile, profile, &profiles->by_workload)
		fs_map_fini(&profile->rows);
	fs_map_fini(&profiles->by_workload);
	fs_map_fini(&profiles->stack_indices);
	fs_array_fini(&profiles->stacks);
	fs_array_fini(&profiles->last_minutes);
	fs_frame_table_fini(&profiles->frames);
	fs_buffer_fini(&profiles->scratch);
	fs_arena_fini(&profiles->arena);
	profiles->last = NULL;
}
