/*
 * Runs the readers of this folder over a held process, so that the capture keeps the pages that they touch.
 * Nothing is unwound and no file is read meanwhile: any word of a stack that points into generated code is
 * looked up, by the layout of each version in turn.
 */
#include "agent/runtime/dotnet/assembly/il_map.h"
#include "agent/runtime/dotnet/internal.h"
#include "common/base/text.h"

#define CHUNK (64 * FS_KIB)
/* Of the offending thread: FailFast's frame lies within this. */
#define INNER_STACK (64 * FS_KIB)

enum {
	ADDRESSES_MAX = 1 << 14
};

struct keeper {
	const struct fs_dying *dying;
	const struct fs_keeping *keeping;
	struct fs_target generated; /* the code that is in no file */
	struct fs_map addresses;    /* into that */
};

static void fs_cleanup_keeper(struct keeper *keeper)
{
	fs_target_fini(&keeper->generated);
	fs_map_fini(&keeper->addresses);
}

/* 0 if the process is not .NET. A program's symbols are searched only if it has generated code. */
static uint64_t find_globals(const struct fs_dying *dying)
{
	const struct fs_proc_mapping *program = NULL;
	bool generates = false;
	for (const struct fs_proc_mapping *code = dying->mappings;
	     code < dying->mappings + dying->mapping_count; code++) {
		if (!code->executable)
			continue;
		if (fs_equal(fs_path_name(code->path), FS_DOTNET_LIBRARY))
			return dying->find_symbol(dying, code, FS_DOTNET_GLOBALS);
		/* The assemblies in a single-file program follow its own code. */
		if (fs_equal(code->path, dying->executable) && (!program || code->offset < program->offset))
			program = code;
		generates |= fs_dotnet_is_double_mapping(code->path) || (code->writable && !code->inode);
	}
	return program && generates && dying->word_size == sizeof(uint64_t)
		       ? dying->find_symbol(dying, program, FS_DOTNET_GLOBALS)
		       : 0;
}

static void note_address(struct keeper *keeper, uint64_t address)
{
	if (fs_target_find(&keeper->generated, address) && fs_map_count(&keeper->addresses) < ADDRESSES_MAX) {
		uint64_t *entry =
			fs_map_put(&keeper->addresses, &address, sizeof address, sizeof address, NULL);
		if (entry)
			*entry = address;
	}
}

static void scan_stack(struct keeper *keeper, struct fs_span span)
{
	static uint64_t words[CHUNK / sizeof(uint64_t)];
	uint64_t recent[64] = { 0 }; /* an overflow repeats a few, many thousand times */
	const struct fs_mapping *all = keeper->generated.mappings.items;
	uint64_t lowest = all->start, extent = all[keeper->generated.mappings.count - 1].end - lowest;
	for (uint64_t at = span.start - span.start % sizeof *words; at < span.end; at += CHUNK) {
		size_t size = FS_MIN(CHUNK, span.end - at);
		if (!fs_memory_read(&keeper->dying->memory, at, words, size))
			return;
		for (size_t i = 0; i < size / sizeof *words; i++) {
			uint64_t *last = &recent[(words[i] ^ words[i] >> 6) % FS_COUNT(recent)];
			if (words[i] - lowest >= extent || *last == words[i])
				continue;
			*last = words[i];
			note_address(keeper, words[i] - 1);
		}
	}
}

static void keep_range(const struct fs_memory *memory, uint64_t start, uint64_t end)
{
	for (uint64_t at = start; at < end; at += 4 * FS_KIB)
		fs_memory_word(memory, at, 1);
	fs_memory_word(memory, end - 1, 1);
}

/* The table of lines is read up to the place that is asked for. */
static void keep_details(struct dotnet *process)
{
	const struct fs_memory *memory = &process->space->memory;
	FS_ARRAY_EACH(span, &process->parts) {
		const struct part *part = span->part;
		uint32_t offset = 0;
		keep_range(memory, part->code.start, part->code.end);
		if (!part->holder)
			fs_il_offset_of_jitted(memory, part->jitted.debug_info, process->layout->version,
					       (uint32_t)(part->code.end - 1 - part->jitted.body), &offset);
	}
	/* One that is in no file may carry its PDB. */
	FS_ARRAY_EACH(loaded, &process->assemblies)
		if ((*loaded)->image)
			fs_dotnet_pdb(process, *loaded);
}

static void keep_by_layout(const struct keeper *keeper, const struct fs_dotnet_layout *layout,
			   uint64_t globals)
{
	const struct fs_keeping *keeping = keeper->keeping;
	struct dotnet process = { .target = &keeper->generated, .space = keeping->space, .layout = layout };
	FS_MAP_EACH(const uint64_t, address, &keeper->addresses)
		fs_dotnet_code_at(&process, fs_target_find(process.target, *address), *address, 0);
	process.threads = fs_threads_find_entry(&keeper->dying->memory, layout, globals, keeping->inner_tid);
	if (process.threads)
		fs_dotnet_read_exceptions(&process,
					  fs_dotnet_current_exception(&process, keeping->inner_tid));
	fs_dotnet_entry_assembly(&process, fs_path_name(keeper->dying->executable), 0);
	keep_details(&process);
	fs_dotnet_forget(&process);
}

static void keep_strings(const struct keeper *keeper, struct fs_span span)
{
	const struct fs_dying *dying = keeper->dying;
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	static uint64_t words[INNER_STACK / sizeof(uint64_t)];
	size_t size = FS_MIN(sizeof words, span.end - span.start);
	FS_AUTO(map) struct fs_map seen = { 0 };
	bool is_read = fs_memory_read(&dying->memory, span.start - span.start % sizeof *words, words, size);
	for (size_t i = 0; is_read && i < size / sizeof *words; i++) {
		const struct fs_proc_mapping *home =
			fs_proc_writable_mapping(dying->mappings, dying->mapping_count, words[i]);
		bool added = false;
		if (home && !home->inode && (words[i] < span.start || words[i] >= span.end) &&
		    fs_map_put(&seen, &words[i], sizeof *words, 0, &added) && added &&
		    fs_object_is_string(&dying->memory, words[i]))
			fs_object_put_string(&keeper->keeping->space->memory, words[i], &text);
	}
}

/* The mounts of a container go with its last process. The framework has no PDBs. */
static void keep_pdbs(const struct fs_dying *dying, const struct fs_space *space)
{
	fs_dotnet_open_pdb(space, dying->executable, fs_path_name(dying->executable));
	for (const struct fs_proc_mapping *file = dying->mappings;
	     file < dying->mappings + dying->mapping_count; file++)
		if (!file->offset && !file->executable && fs_ends_with(file->path, ".dll") &&
		    !strstr(file->path, "/shared/Microsoft."))
			fs_dotnet_open_pdb(space, file->path, fs_path_name(file->path));
}

void fs_dotnet_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	uint64_t globals = find_globals(dying);
	if (!globals)
		return;
	keeping->space->claim(keeping->space->context);
	FS_AUTO(keeper) struct keeper keeper = { .dying = dying, .keeping = keeping };
	for (const struct fs_proc_mapping *code = dying->mappings;
	     code < dying->mappings + dying->mapping_count; code++)
		if (code->executable && !fs_dotnet_is_file(code) && *code->path != '[' &&
		    !fs_array_push(&keeper.generated.mappings,
				   (struct fs_mapping){ .start = code->start, .end = code->end }))
			return;
	for (size_t i = 0; i < keeping->address_count; i++)
		note_address(&keeper, keeping->addresses[i]);
	for (size_t i = 0; keeper.generated.mappings.count && i < keeping->stack_count; i++)
		scan_stack(&keeper, keeping->stacks[i]);
	for (const struct fs_dotnet_layout *layout = fs_dotnet_layouts; layout->version; layout++)
		keep_by_layout(&keeper, layout, globals);
	keep_pdbs(dying, keeping->space);
	if (keeping->stack_count)
		keep_strings(&keeper, keeping->stacks[0]);
}
