/*
 * A sample is walked a moment after it was taken, and by then a dynamic method or an unloadable assembly may
 * have given its addresses to another. So such code gets its name only if it was seen both before and after
 * the sample.
 */
#include "agent/runtime/dotnet/internal.h"

#define CACHE_BYTES_MAX (8 * FS_MIB)

enum {
	ASSEMBLIES_MAX = 2048,
	STUBS_MAX = 1 << 14,
};

void fs_dotnet_forget(struct dotnet *process)
{
	fs_dotnet_close_assemblies(process);
	fs_array_fini(&process->parts);
	fs_array_fini(&process->exceptions);
	fs_map_fini(&process->stubs);
	fs_map_fini(&process->sites);
	fs_arena_fini(&process->arena);
}

void fs_dotnet_trim(struct dotnet *process)
{
	if (process->space->runs &&
	    (process->arena.used > CACHE_BYTES_MAX || process->assemblies.count > ASSEMBLIES_MAX))
		fs_dotnet_forget(process);
}

static struct part *find_known(const struct dotnet *process, uint64_t address)
{
	size_t count = fs_array_count_up_to(&process->parts, address);
	struct part *part = count ? process->parts.items[count - 1].part : NULL;
	return part && address < part->code.end ? part : NULL;
}

/* Puts `part`, which may be NULL, in place of all that overlap the range. */
static bool replace(struct dotnet *process, uint64_t start, uint64_t end, struct part *part)
{
	if (!fs_array_reserve(&process->parts, process->parts.count + 1))
		return false;
	struct span *spans = process->parts.items;
	size_t last = fs_array_count_up_to(&process->parts, end - 1), first = last, added = part != NULL;
	while (first && spans[first - 1].part->code.end > start)
		first--;
	memmove(&spans[first + added], &spans[last], (process->parts.count - last) * sizeof *spans);
	process->parts.count += added - (last - first);
	if (part)
		spans[first] = (struct span){ start, part };
	return true;
}

static const uint8_t *copy_codes(struct fs_arena *arena, const struct fs_memory *memory, uint64_t address)
{
	uint8_t header[FS_UNWIND_HEADER_SIZE], *codes;
	size_t size =
		fs_memory_read(memory, address, header, sizeof header) ? fs_unwind_codes_size(header) : 0;
	return size && FS_ARENA_NEW(arena, codes, size) && fs_memory_read(memory, address, codes, size) &&
			       memcmp(codes, header, sizeof header) == 0
		       ? codes
		       : NULL;
}

static uint64_t start_of_code(const struct fs_target *target, const struct fs_mapping *mapping)
{
	while (mapping > target->mappings.items && mapping[-1].end == mapping->start && !mapping[-1].has_bias)
		mapping--;
	return mapping->start;
}

static struct part *read_jitted(struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
				int64_t taken)
{
	const struct fs_memory *memory = &process->space->memory;
	int64_t before = fs_clock_boot();
	struct fs_jitted jitted;
	struct part *part;
	if (!fs_jitted_find(memory, address, start_of_code(process->target, mapping), &jitted) ||
	    !FS_ARENA_NEW(&process->arena, part, 1))
		return NULL;
	*part = (struct part){ .code = { jitted.start, jitted.end,
					 copy_codes(&process->arena, memory, jitted.codes) },
			       .jitted = jitted,
			       .generation = process->target->generation,
			       .last_seen = before };
	if (!fs_dotnet_name_jitted(process, part, taken))
		return NULL;
	part->first_seen = fs_clock_boot();
	return part;
}

static bool read_assembly(const void *context, uint64_t rva, void *out, size_t size)
{
	return fs_assembly_read(context, (uint32_t)rva, out, size);
}

static struct part *read_precompiled(struct dotnet *process, struct loaded *holder, uint64_t address)
{
	struct fs_assembly *assembly = holder->image->assembly;
	struct fs_precompiled code;
	struct part *part;
	uint32_t rva = 0;
	if (!fs_assembly_rva(assembly, address - holder->bias, &rva) ||
	    !fs_precompiled_find(assembly, rva, &code) || !FS_ARENA_NEW(&process->arena, part, 1))
		return NULL;
	struct fs_memory bytes = { .read = read_assembly, .context = assembly };
	*part = (struct part){ .code = { address - rva + code.part.begin, address - rva + code.part.end,
					 copy_codes(&process->arena, &bytes, code.part.unwind) },
			       .holder = holder,
			       .precompiled = code };
	return fs_dotnet_name_precompiled(process, part) ? part : NULL;
}

/* Without W^X, generated code is in writable anonymous memory. A packed assembly is unpacked into other such.
 */
static bool is_generated(const struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
			 int64_t taken)
{
	if (mapping->module)
		return fs_dotnet_is_double_mapping(mapping->module->name);
	const struct fs_proc_mapping *mapped = fs_space_find(process->space, address, taken);
	return mapped && (fs_dotnet_is_double_mapping(mapped->path) ||
			  (!process->has_double_mapping && mapped->writable && !fs_dotnet_is_file(mapped)));
}

static enum code_kind read_code(struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
				int64_t taken, struct part **ret)
{
	uint32_t word = 0;
	if (is_generated(process, mapping, address, taken)) {
		*ret = read_jitted(process, mapping, address, taken);
		/* What has been freed, or cannot be read, is no stub. */
		return *ret ? MANAGED_CODE
		       : fs_memory_read(&process->space->memory, address, &word, sizeof word) && word
			       ? STUB_CODE
			       : FOREIGN_CODE;
	}
	struct loaded *holder = fs_dotnet_assembly_at(process, address, true, taken);
	/* A dump may not say what kind of memory it was. A header proves itself anywhere. */
	*ret = holder		 ? read_precompiled(process, holder, address)
	       : mapping->module ? NULL
				 : read_jitted(process, mapping, address, taken);
	return *ret ? MANAGED_CODE : holder ? STUB_CODE : FOREIGN_CODE;
}

/* The code of an unloadable assembly goes with its mapping, whose successor has a later generation. */
static bool is_current(const struct dotnet *process, const struct fs_mapping *mapping, struct part *part,
		       int64_t taken)
{
	if (part->holder || !process->space->runs)
		return true;
	if (part->is_transient) {
		bool is_recent = part->last_seen >= taken;
		part->last_seen = is_recent ? part->last_seen : fs_clock_boot();
		return mapping->generation <= part->generation &&
		       (is_recent || (part->identity && part->identity == fs_dotnet_identify(process, part)));
	}
	if (mapping->generation > part->generation &&
	    !fs_jitted_is_in_place(&process->space->memory, &part->jitted))
		return false;
	part->generation = process->target->generation;
	return true;
}

static bool is_known_stub(struct dotnet *process, uint64_t address)
{
	if (process->stubs_generation != process->target->generation ||
	    fs_map_count(&process->stubs) > STUBS_MAX)
		fs_map_fini(&process->stubs);
	process->stubs_generation = process->target->generation;
	return fs_map_get(&process->stubs, &address, sizeof address);
}

static enum code_kind look_anew(struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
				int64_t taken, struct part **part)
{
	struct part *old = *part;
	if (!old && is_known_stub(process, address))
		return STUB_CODE;
	enum code_kind kind = read_code(process, mapping, address, taken, part);
	if (old && !replace(process, old->code.start, old->code.end, NULL))
		return FOREIGN_CODE;
	if (kind == STUB_CODE)
		return !old && fs_map_put(&process->stubs, &address, sizeof address, 0, NULL) ? kind
											      : FOREIGN_CODE;
	return *part && replace(process, (*part)->code.start, (*part)->code.end, *part) ? kind : FOREIGN_CODE;
}

struct code fs_dotnet_code_at(struct dotnet *process, const struct fs_mapping *mapping, uint64_t address,
			      int64_t taken)
{
	struct code code = { .kind = MANAGED_CODE };
	struct part *part = find_known(process, address);
	if (!mapping || mapping->has_bias)
		code.kind = FOREIGN_CODE;
	else if (!part || !is_current(process, mapping, part, taken))
		code.kind = look_anew(process, mapping, address, taken, &part);
	if (code.kind == STUB_CODE)
		code.site = fs_dotnet_stub_site();
	if (code.kind == MANAGED_CODE) {
		bool is_unsure = part->is_transient && process->space->lags && part->first_seen > taken;
		code.part = part;
		code.site = is_unsure ? part->unsure : fs_dotnet_site(process, part, address);
	}
	return code.site ? code : (struct code){ .kind = FOREIGN_CODE };
}
