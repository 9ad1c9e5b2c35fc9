#include "agent/target/target.h"

#include <limits.h>

#include "common/base/hash.h"
#include "common/base/text.h"

/* Needs room for two more mappings: the new one, and the tail of one that it splits. */
static void insert(struct fs_target *target, const struct fs_mapping *added)
{
	struct fs_mapping *items = target->mappings.items;
	size_t last = fs_array_count_up_to(&target->mappings, added->end - 1), first = last;
	while (first && items[first - 1].end > added->start)
		first--;

	struct fs_mapping pieces[3];
	size_t count = 0;
	if (first < last && items[first].start < added->start) {
		pieces[count] = items[first];
		pieces[count++].end = added->start;
	}
	pieces[count++] = *added;
	if (first < last && items[last - 1].end > added->end) {
		pieces[count] = items[last - 1];
		pieces[count++].start = added->end;
	}
	for (size_t i = 0; i < count; i++)
		fs_module_ref(pieces[i].module);
	for (size_t i = first; i < last; i++)
		fs_module_unref(items[i].module);
	memmove(&items[first + count], &items[last], (target->mappings.count - last) * sizeof *items);
	memcpy(&items[first], pieces, count * sizeof *items);
	target->mappings.count += count - (last - first);
	target->generation++;
}

struct fs_error *fs_target_map(struct fs_target *target, struct fs_modules *modules,
			       const struct fs_proc_mapping *mapping, const struct fs_file_source *source,
			       bool is_executable)
{
	FS_NEED(fs_array_reserve(&target->mappings, target->mappings.count + 2));
	FS_AUTO(module) struct fs_module *module = NULL;
	/* Even on failure the range is recorded, so that what was there before names nothing more. */
	struct fs_error *error = fs_modules_get(modules, mapping, source, &module);
	struct fs_mapping added = { .start = mapping->start,
				    .end = mapping->end,
				    .module = module,
				    .generation = target->generation + 1 };
	added.has_bias = module && module->elf &&
			 fs_elf_load_bias(module->elf, mapping->start, mapping->offset, &added.bias);
	insert(target, &added);
	if (error || !is_executable || !module || target->executable)
		return error;

	/* Not the module's name: one file may run under several. */
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	const char *name = fs_text_clean(&arena, fs_path_name(mapping->path), sizeof target->program - 1);
	FS_NEED(name);
	snprintf(target->program, sizeof target->program, "%s", name);
	target->executable = fs_module_ref(module);
	return NULL;
}

struct fs_error *fs_target_load(struct fs_target *target, struct fs_modules *modules, pid_t pid)
{
	struct fs_file_source source = { .fd = -1, .root = -1, .pid = fs_proc_live_thread(pid) };
	char executable[PATH_MAX];
	fs_proc_executable(source.pid, executable, sizeof executable);
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	FS_TRY(fs_proc_read(source.pid, "maps", &text));
	if (!text.size)
		return fs_error_new(FS_GONE, "process %d has ended", pid);

	FS_AUTO(target) struct fs_target loaded = { 0 };
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)text.data; fs_proc_next_mapping(&rest, &mapping);)
		if (mapping.executable)
			FS_TRY(fs_target_map(&loaded, modules, &mapping, &source,
					     fs_equal(mapping.path, executable)));
	return fs_target_copy(target, &loaded);
}

struct fs_error *fs_target_copy(struct fs_target *target, const struct fs_target *parent)
{
	fs_target_fini(target);
	FS_NEED(fs_array_reserve(&target->mappings, parent->mappings.count));
	FS_ARRAY_EACH(mapping, &parent->mappings) {
		FS_NEED(fs_array_push(&target->mappings, *mapping));
		fs_module_ref(mapping->module);
		target->mappings.items[target->mappings.count - 1].generation = target->generation;
	}
	target->executable = fs_module_ref(parent->executable);
	memcpy(target->program, parent->program, sizeof target->program);
	return NULL;
}

void fs_target_fini(struct fs_target *target)
{
	FS_ARRAY_EACH(mapping, &target->mappings)
		fs_module_unref(mapping->module);
	fs_array_fini(&target->mappings);
	fs_module_unref(target->executable);
	*target = (struct fs_target){ .generation = target->generation + 1 };
}

uint64_t fs_target_mix(uint64_t key, const struct fs_proc_mapping *mapping)
{
	if (!mapping->executable)
		return key;
	const uint64_t parts[] = {
		key, mapping->start, mapping->end, mapping->offset, mapping->device, mapping->inode
	};
	struct fs_hash hash = fs_hash_bytes(parts, sizeof parts);
	return fs_hash_short(&hash);
}
