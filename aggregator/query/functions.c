#include "aggregator/query/functions.h"

#include "common/base/text.h"

static struct fs_error *add_frame(struct fs_functions *functions, const struct fs_frame *frame, uint32_t *ret)
{
	struct fs_frame bare = *frame;
	bool added = false;
	bare.file = "";
	bare.line = bare.flags = 0;
	FS_TRY(fs_frame_seal(&bare));
	uint32_t *number =
		fs_map_put(&functions->by_function, &bare.hash, sizeof bare.hash, sizeof *number, &added);
	FS_NEED(number);
	if (added) {
		*number = (uint32_t)functions->frames.count;
		bare.file = frame->file;
		bare.flags = frame->flags & (FS_FRAME_MACHINERY | FS_FRAME_SIGNAL);
		FS_NEED(fs_array_push(&functions->frames, bare));
	}
	struct fs_frame *shown = &functions->frames.items[*number];
	shown->file = fs_equal(shown->file, frame->file) ? shown->file : "";
	*ret = *number;
	return NULL;
}

struct fs_error *fs_functions_number(struct fs_functions *functions, const struct fs_frame *frame,
				     uint32_t *ret)
{
	bool added = false;
	uint32_t *number =
		fs_map_put(&functions->by_frame, &frame->hash, sizeof frame->hash, sizeof *number, &added);
	FS_NEED(number);
	if (added)
		FS_TRY(add_frame(functions, frame, number));
	*ret = *number;
	return NULL;
}

int fs_functions_compare(const struct fs_functions *functions, size_t left, size_t right)
{
	const struct fs_frame *a = &functions->frames.items[left], *b = &functions->frames.items[right];
	return strcmp(a->function, b->function) ?: memcmp(&a->hash, &b->hash, sizeof a->hash);
}

void fs_functions_fini(struct fs_functions *functions)
{
	fs_array_fini(&functions->frames);
	fs_map_fini(&functions->by_function);
	fs_map_fini(&functions->by_frame);
}

struct module {
	unsigned sides;
	const uint8_t *build_id; /* of its first unnamed code */
	size_t build_id_size;
	bool has_several_builds;
};

static struct module *find_module(struct fs_alignment *alignment, const struct fs_frame *frame)
{
	return fs_map_put(&alignment->modules, frame->module, strlen(frame->module) + 1,
			  sizeof(struct module), NULL);
}

struct fs_error *fs_alignment_note(struct fs_alignment *alignment, const struct fs_functions *functions,
				   enum fs_sides sides)
{
	FS_ARRAY_EACH(frame, &functions->frames) {
		struct module *module = find_module(alignment, frame);
		FS_NEED(module);
		module->sides |= sides;
		if (fs_frame_is_named(frame) || !frame->build_id_size)
			continue;
		if (!module->build_id) {
			module->build_id = frame->build_id;
			module->build_id_size = frame->build_id_size;
		}
		module->has_several_builds |=
			module->build_id_size != frame->build_id_size ||
			memcmp(module->build_id, frame->build_id, frame->build_id_size) != 0;
	}
	return NULL;
}

struct fs_error *fs_alignment_map(struct fs_alignment *alignment, const struct fs_functions *functions,
				  struct fs_arena *arena, uint32_t **ret)
{
	bool *is_met; /* by number in the result */
	FS_NEED(FS_ARENA_NEW(arena, *ret, functions->frames.count) &&
		FS_ARENA_NEW(arena, is_met, alignment->functions.frames.count + functions->frames.count));
	for (size_t i = 0; i < functions->frames.count; i++) {
		struct fs_frame frame = functions->frames.items[i];
		const struct module *module = find_module(alignment, &frame);
		FS_NEED(module);
		const char *name = frame.module;
		bool is_lone = module->sides != FS_SIDES_BOTH;
		if (!fs_frame_is_named(&frame) &&
		    (module->has_several_builds || is_lone || !frame.build_id_size))
			frame = (struct fs_frame){ .function = FS_UNNAMED_CODE,
						   .module = name,
						   .runtime = frame.runtime,
						   .file = "" };
		frame.module = is_lone ? "" : name;
		FS_TRY(fs_frame_seal(&frame)
			       ?: fs_functions_number(&alignment->functions, &frame, &(*ret)[i]));
		struct fs_frame *shown = &alignment->functions.frames.items[(*ret)[i]];
		shown->module = !is_met[(*ret)[i]] || fs_equal(shown->module, name) ? name : "";
		is_met[(*ret)[i]] = true;
	}
	return NULL;
}

void fs_alignment_fini(struct fs_alignment *alignment)
{
	fs_map_fini(&alignment->modules);
	fs_functions_fini(&alignment->functions);
}
