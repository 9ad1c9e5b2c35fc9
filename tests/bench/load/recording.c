/* From a service's spool files to its stacks and their counts. */
#include <glob.h>

#include "agent/uplink/spool_file.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "tests/bench/load/service.h"

static uint32_t number_thread(struct fs_load_service *service, const char *name)
{
	uint32_t at = 0;
	while (at < service->thread_count && !fs_equal(service->threads[at], name))
		at++;
	if (at == service->thread_count && at < FS_PROFILE_THREADS_MAX)
		service->threads[service->thread_count++] = name;
	return FS_MIN(at, FS_PROFILE_THREADS_MAX - 1);
}

/* `numbers` gets the position in the service of each of the batch's stacks. */
static struct fs_error *number_stacks(const Fs__Batch *batch, struct fs_arena *arena, struct fs_map *by_hash,
				      struct fs_load_service *service, uint32_t *numbers)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	struct fs_frame *frames = NULL;
	FS_TRY(fs_frames_decode(arena, batch->frames, batch->n_frames, &frames));
	for (size_t i = 0; i < batch->n_stacks; i++) {
		struct fs_load_stack found = { 0 };
		bool added = false;
		FS_TRY(fs_stack_decode(arena, batch->stacks[i]->definition, frames, batch->n_frames,
				       &found.stack));
		FS_TRY(fs_stack_hash(&found.stack, &scratch, &found.hash));
		uint32_t *number =
			fs_map_put(by_hash, &found.hash, sizeof found.hash, sizeof *number, &added);
		FS_NEED(number && (!added || fs_array_push(&service->stacks, found)));
		if (added)
			*number = (uint32_t)service->stacks.count - 1;
		numbers[i] = *number;
	}
	return NULL;
}

static struct fs_error *add_profile(const Fs__Profile *profile, const uint32_t *numbers,
				    struct fs_load_service *service)
{
	const uint64_t *repeats = profile->repeats;
	service->workload = profile->workload;
	for (size_t i = 0; i < profile->n_stacks; i++, repeats += 1 + *repeats) {
		struct fs_load_sample sample = { numbers[profile->stacks[i]],
						 number_thread(service,
							       profile->thread_names[profile->threads[i]]) };
		struct fs_load_stack *stack = &service->stacks.items[sample.stack];
		stack->samples += profile->counts[i];
		stack->thread = sample.thread;
		for (size_t fold = 0; fold < FS_MIN(*repeats, stack->stack.fold_count); fold++)
			stack->stack.folds[fold].repeat = repeats[1 + fold];
		for (uint64_t count = 0; count < profile->counts[i]; count++)
			FS_NEED(fs_array_push(&service->samples, sample));
	}
	for (size_t i = 0; i < profile->n_deepest; i++) {
		struct fs_load_stack *stack = &service->stacks.items[numbers[profile->deepest[i]->stack]];
		stack->used = profile->deepest[i]->used_bytes;
		stack->size = profile->deepest[i]->size_bytes;
	}
	return NULL;
}

static struct fs_error *add_file(const char *path, struct fs_arena *arena, struct fs_map *by_hash,
				 struct fs_load_service *service)
{
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	Fs__Batch *batch = NULL;
	uint32_t *numbers;
	FS_TRY(fs_file_read(AT_FDCWD, path, FS_SPOOL_FILE_MAX, &file));
	FS_TRY(fs_spool_file_decode(arena, file.data, file.size, &batch));
	FS_NEED(FS_ARENA_NEW(arena, numbers, batch->n_stacks));
	FS_TRY(number_stacks(batch, arena, by_hash, service, numbers));
	for (size_t i = 0; i < batch->n_profiles; i++)
		FS_TRY(add_profile(batch->profiles[i], numbers, service));
	service->footprint = batch->n_footprints ? batch->footprints[0] : service->footprint;
	return NULL;
}

static void tally(struct fs_load_tail *tail, uint64_t samples)
{
	tail->distinct++;
	tail->once += samples == 1;
	tail->twice += samples == 2;
}

static bool add_samples(struct fs_map *counts, const struct fs_hash *hash, uint64_t samples)
{
	uint64_t *count = fs_map_put(counts, hash, sizeof *hash, sizeof *count, NULL);
	return count && (*count += samples);
}

static struct fs_hash hash_path(const struct fs_stack *stack, struct fs_buffer *scratch)
{
	fs_buffer_truncate(scratch, 0);
	for (size_t i = fs_load_kernel_depth(stack); i < stack->frame_count; i++) {
		fs_frame_put_label(scratch, stack->frames[i]);
		fs_buffer_puts(scratch, ";");
	}
	return fs_hash_bytes(scratch->data, scratch->size);
}

static struct fs_error *measure_tails(struct fs_load_service *service)
{
	FS_AUTO(map) struct fs_map frames = { 0 };
	FS_AUTO(map) struct fs_map paths = { 0 };
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	FS_ARRAY_EACH(stack, &service->stacks) {
		struct fs_hash path = hash_path(&stack->stack, &scratch);
		tally(&service->stack_tail, stack->samples);
		FS_NEED(stack->samples != 1 ||
			fs_array_push(&service->rare, (uint32_t)(stack - service->stacks.items)));
		FS_NEED(add_samples(&paths, &path, stack->samples));
		for (size_t i = 0; i < stack->stack.frame_count; i++)
			FS_NEED(add_samples(&frames, &stack->stack.frames[i]->hash, stack->samples));
	}
	FS_MAP_EACH(uint64_t, samples, &frames)
		tally(&service->frame_tail, *samples);
	FS_MAP_EACH(uint64_t, samples, &paths)
		tally(&service->path_tail, *samples);
	fs_load_tail_fit(&service->stack_tail);
	fs_load_tail_fit(&service->path_tail);
	fs_load_tail_fit(&service->frame_tail);
	return fs_buffer_check(&scratch);
}

/* A batch tells the depth of its deepest few only. The others are taken to use as much for each frame. */
static void spread_depths(struct fs_load_service *service)
{
	uint64_t per_frame = UINT64_MAX, size = 0;
	FS_ARRAY_EACH(stack, &service->stacks)
		if (stack->size) {
			per_frame = FS_MIN(per_frame, stack->used / stack->stack.frame_count);
			size = FS_MAX(size, stack->size);
		}
	FS_ARRAY_EACH(stack, &service->stacks)
		if (size && !stack->size) {
			stack->used = FS_MIN(per_frame * stack->stack.frame_count, size);
			stack->size = size;
		}
}

struct fs_error *fs_load_service_read(const char *dir, struct fs_arena *arena, struct fs_load_service *out)
{
	FS_AUTO(map) struct fs_map by_hash = { 0 };
	__attribute__((cleanup(globfree))) glob_t files = { 0 };
	const char *pattern = fs_arena_printf(arena, "%s/*" FS_PROFILE_SUFFIX, dir);
	FS_NEED(pattern && glob(pattern, 0, NULL, &files) != GLOB_NOSPACE);
	for (size_t i = 0; i < files.gl_pathc; i++)
		FS_TRY(add_file(files.gl_pathv[i], arena, &by_hash, out));
	if (!out->samples.count)
		return fs_error_remedy(fs_error_new(FS_GONE, "%s has no samples", dir),
				       "remove it, and run tests/bench/load/record.py");
	spread_depths(out);
	return measure_tails(out);
}

void fs_load_service_fini(struct fs_load_service *service)
{
	fs_array_fini(&service->stacks);
	fs_array_fini(&service->samples);
	fs_array_fini(&service->rare);
}
