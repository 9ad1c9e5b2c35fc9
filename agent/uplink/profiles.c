#include "agent/uplink/profiles.h"

#include "common/base/text.h"

#define KEPT_BYTES_MAX (2 * FS_MIB)

enum {
	DEEPEST_MAX = 8, /* in one profile */
	/* The dictionary stays with this many stacks, or while a batch uses this part of it. */
	KEPT_STACKS = 1024,
	USED_PART = 4,
};

struct fs_profile_row {
	const struct fs_profile *profile;
	struct fs_profile_row *next; /* with the same stack */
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

static struct fs_error *add_row(struct fs_profiles *profiles, struct fs_profile *profile, uint32_t thread,
				struct fs_dictionary_stack *stack)
{
	size_t fold_count = stack->definition->n_folds;
	struct fs_profile_row *row =
		fs_arena_alloc(&profiles->arena, 1, sizeof *row + fold_count * sizeof *row->repeats);
	FS_NEED(row && fs_array_reserve(&profiles->stacks, profiles->stacks.count + 1) &&
		fs_array_push(&profile->rows, row));
	if (!stack->rows) {
		stack->position = (uint32_t)profiles->stacks.count;
		profiles->stacks.items[profiles->stacks.count++] = stack;
	}
	*row = (struct fs_profile_row){ profile, stack->rows, stack->position, thread,
					.fold_count = (uint32_t)fold_count };
	stack->rows = row;
	return NULL;
}

struct fs_error *fs_profiles_add_known(struct fs_profiles *profiles, struct fs_profile *profile,
				       const char *thread, const struct fs_dictionary_alias *known,
				       uint64_t samples)
{
	uint32_t place = find_thread(profile, thread);
	struct fs_profile_row *row = known->stack->rows;
	while (row && (row->profile != profile || row->thread != place))
		row = row->next;
	if (!row) {
		FS_TRY(add_row(profiles, profile, place, known->stack));
		row = known->stack->rows;
	}
	row->count += samples;
	profiles->last = row;
	profiles->last_stack = known->stack->hash;
	for (size_t i = 0; i < row->fold_count; i++)
		row->repeats[i] = FS_MAX(row->repeats[i], known->folds[i].repeat);
	return NULL;
}

struct fs_error *fs_profiles_add(struct fs_profiles *profiles, struct fs_profile *profile, const char *thread,
				 const struct fs_stack *stack, uint64_t samples)
{
	struct fs_dictionary_alias known = { .folds = stack->folds };
	FS_TRY(fs_dictionary_intern(&profiles->dictionary, stack, &known.stack));
	return fs_profiles_add_known(profiles, profile, thread, &known, samples);
}

void fs_profiles_note_key(struct fs_profiles *profiles, uint64_t key, const struct fs_stack *stack)
{
	fs_dictionary_add_alias(&profiles->dictionary, key, profiles->stacks.items[profiles->last->stack],
				stack);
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
	FS_ARRAY_EACH(entry, &profile->rows) {
		const struct fs_profile_row *row = *entry;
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
	size_t rows = profile->rows.count, repeats = rows;
	FS_ARRAY_EACH(row, &profile->rows)
		repeats += (*row)->fold_count;
	FS_NEED(FS_ARENA_NEW(arena, message->stacks, rows) && FS_ARENA_NEW(arena, message->counts, rows) &&
		FS_ARENA_NEW(arena, message->repeats, repeats));
	message->n_stacks = message->n_counts = message->n_repeats = 0;
	FS_ARRAY_EACH(entry, &profile->rows) {
		const struct fs_profile_row *row = *entry;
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
	FS_NEED(FS_ARENA_NEW(arena, message->threads, profile->rows.count) &&
		FS_ARENA_NEW(arena, message->thread_names, profile->thread_count));
	message->n_threads = 0;
	FS_ARRAY_EACH(row, &profile->rows)
		message->threads[message->n_threads++] = (*row)->thread;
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
	batch->last_minutes = profiles->last_minutes.items;
	batch->n_last_minutes = profiles->last_minutes.count;
	return fs_dictionary_export(&profiles->dictionary, profiles->stacks.items, profiles->stacks.count,
				    &profiles->arena, batch);
}

void fs_profiles_restart(struct fs_profiles *profiles)
{
	struct fs_dictionary *dictionary = &profiles->dictionary;
	FS_ARRAY_EACH(stack, &profiles->stacks)
		(*stack)->rows = NULL;
	if (dictionary->arena.used > KEPT_BYTES_MAX ||
	    fs_map_count(&dictionary->stacks) >
		    FS_MAX((size_t)KEPT_STACKS, USED_PART * profiles->stacks.count))
		fs_dictionary_fini(dictionary);
	FS_MAP_EACH(struct fs_profile, profile, &profiles->by_workload)
		fs_array_fini(&profile->rows);
	fs_map_fini(&profiles->by_workload);
	fs_array_fini(&profiles->stacks);
	fs_array_fini(&profiles->last_minutes);
	fs_arena_fini(&profiles->arena);
	profiles->last = NULL;
}

void fs_profiles_fini(struct fs_profiles *profiles)
{
	fs_profiles_restart(profiles);
	fs_dictionary_fini(&profiles->dictionary);
}
