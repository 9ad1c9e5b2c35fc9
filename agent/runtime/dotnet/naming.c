#include <ctype.h>
#include <limits.h>

#include "agent/runtime/dotnet/assembly/il_map.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/internal.h"
#include "common/base/text.h"

#define DYNAMIC_MODULE "[dynamic]"
#define COMPILED_EXPRESSION "lambda_method"

enum {
	IDENTIFYING_BYTES = 256
};

/* A site that knows its line. */
struct exact_site {
	struct fs_site site;
	struct dotnet *process;
	const struct part *part;
};

static struct fs_frame frame_of(const char *function, const char *module, uint32_t flags)
{
	return (struct fs_frame){ .function = function,
				  .module = module,
				  .runtime = FS_RUNTIME_DOTNET,
				  .file = "",
				  .flags = flags };
}

static const struct fs_site *fixed_site(struct fs_site *site, struct fs_frame *frame)
{
	*site = (struct fs_site){ .frame = frame, .variant = "" };
	return fs_failed(fs_frame_seal(frame)) ? NULL : site;
}

const struct fs_site *fs_dotnet_stub_site(void)
{
	static struct fs_frame frame;
	static struct fs_site site;
	static const struct fs_site *sealed;
	if (!sealed) {
		frame = frame_of("[stub]", DYNAMIC_MODULE, FS_FRAME_MACHINERY);
		sealed = fixed_site(&site, &frame);
	}
	return sealed;
}

static const struct fs_site *unsure_site(bool is_dynamic)
{
	static struct fs_frame frames[2];
	static struct fs_site sites[2];
	static const struct fs_site *sealed[2];
	if (!sealed[is_dynamic]) {
		frames[is_dynamic] = frame_of("", is_dynamic ? "[dynamic method]" : "[unloadable method]", 0);
		sealed[is_dynamic] = fixed_site(&sites[is_dynamic], &frames[is_dynamic]);
	}
	return sealed[is_dynamic];
}

static bool set_frame(struct dotnet *process, struct part *part, struct fs_frame frame)
{
	struct fs_arena *arena = &process->arena;
	part->site.variant = "";
	return (frame.function = fs_text_clean(arena, frame.function, FS_FUNCTION_MAX)) &&
	       (frame.module = fs_text_clean(arena, frame.module, FS_MODULE_MAX)) &&
	       !fs_failed(fs_frame_seal(&frame)) &&
	       (part->site.frame = fs_arena_copy(arena, &frame, sizeof frame));
}

static struct fs_frame defined_frame(const struct part *part, const struct fs_buffer *name)
{
	struct fs_assembly *assembly = part->home->image->assembly;
	return frame_of(fs_buffer_text(name), fs_assembly_file_name(assembly),
			fs_assembly_method_is_hidden(assembly, part->row) ? FS_FRAME_MACHINERY : 0);
}

/* The runtime numbers compiled expressions in the order in which a process happens to make them. */
static struct fs_frame dynamic_frame(char *name, bool is_stub)
{
	if (fs_starts_with(name, "InvokeStub_"))
		return frame_of("[reflection stub]", DYNAMIC_MODULE, FS_FRAME_MACHINERY);
	if (is_stub)
		return frame_of(fs_equal(name, "IL_STUB_PInvoke") ? "[P/Invoke stub]" : "[stub]",
				DYNAMIC_MODULE, FS_FRAME_MACHINERY);
	if (fs_starts_with(name, COMPILED_EXPRESSION) &&
	    isdigit((unsigned char)name[strlen(COMPILED_EXPRESSION)]))
		name[strlen(COMPILED_EXPRESSION)] = '\0';
	return frame_of(name, *name ? DYNAMIC_MODULE : "[dynamic method]", 0);
}

/* The type must declare the method. That fails if a record or the file is not what we take it for. */
static bool put_defined(struct dotnet *process, struct part *part, const struct fs_method_record *method,
			int64_t since, struct fs_buffer *name)
{
	struct loaded *home = fs_dotnet_assembly_of(process, &method->type, since);
	uint32_t owner = home ? fs_assembly_method_owner(home->image->assembly, method->row) : 0;
	if (!owner || (method->type.row && owner != method->type.row) ||
	    !fs_assembly_put_method(home->image->assembly, method->row, name))
		return false;
	part->home = home;
	part->row = method->row;
	return true;
}

uint64_t fs_dotnet_identify(const struct dotnet *process, const struct part *part)
{
	const struct fs_memory *memory = &process->space->memory;
	struct fs_method_record method;
	char bytes[2][IDENTIFYING_BYTES] = { { 0 } };
	if (!fs_jitted_is_in_place(memory, &part->jitted) ||
	    !fs_method_record_read(memory, process->layout, part->jitted.method, &method))
		return 0;
	fs_memory_read(memory, part->code.start, bytes[0],
		       FS_MIN(sizeof *bytes, part->code.end - part->code.start));
	if (method.is_dynamic)
		fs_memory_text(memory, method.name_address, bytes[1], sizeof *bytes);
	struct fs_hash hash = fs_hash_bytes(bytes, sizeof *bytes + strlen(bytes[1]));
	return fs_fold_mix(fs_fold_mix(fs_hash_short(&hash), method.row),
			   method.name_address ^ method.type.name_address);
}

bool fs_dotnet_name_jitted(struct dotnet *process, struct part *part, int64_t since)
{
	const struct fs_memory *memory = &process->space->memory;
	struct fs_method_record method = { 0 };
	struct fs_frame frame = frame_of("", "[jitted code]", 0);
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	char own_name[FS_FUNCTION_MAX] = "";
	bool is_read = process->layout &&
		       fs_method_record_read(memory, process->layout, part->jitted.method, &method);
	if (method.is_dynamic)
		fs_memory_text(memory, method.name_address, own_name, sizeof own_name);
	part->is_transient = method.type.is_collectible || (method.is_dynamic && !method.is_stub);
	if (part->is_transient) {
		part->identity = fs_dotnet_identify(process, part);
		part->unsure = unsure_site(method.is_dynamic);
	}
	if (method.is_dynamic)
		frame = dynamic_frame(own_name, method.is_stub);
	else if (is_read && put_defined(process, part, &method, since, &name))
		frame = defined_frame(part, &name);
	part->site.function_start = part->jitted.body;
	return !name.failed && set_frame(process, part, frame);
}

static struct fs_assembly *find_sibling(void *context, const char *name)
{
	char file[NAME_MAX + 1];
	snprintf(file, sizeof file, "%s.dll", name);
	struct loaded *loaded = fs_dotnet_assembly_named(context, file, 0);
	return loaded ? loaded->image->assembly : NULL;
}

bool fs_dotnet_name_precompiled(struct dotnet *process, struct part *part)
{
	struct fs_assembly *assembly = part->holder->image->assembly;
	const struct fs_precompiled *code = &part->precompiled;
	struct fs_frame frame = frame_of("", fs_assembly_file_name(assembly), 0);
	struct fs_definition definition = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	uint32_t begin = code->method_begin ?: code->part.begin;
	part->site.function_start = part->code.start - code->part.begin + begin;
	if (!fs_precompiled_put_method(assembly, code, find_sibling, process, &name, &definition)) {
		frame.address = frame.function_start = begin;
		return set_frame(process, part, frame);
	}
	frame.function = fs_buffer_text(&name);
	FS_ARRAY_EACH(entry, &process->assemblies)
		if ((*entry)->image && (*entry)->image->assembly == definition.assembly)
			part->home = *entry;
	part->row = definition.method_row;
	return !name.failed && set_frame(process, part, part->home ? defined_frame(part, &name) : frame);
}

bool fs_dotnet_il_offset(const struct dotnet *process, const struct part *part, uint64_t address,
			 uint32_t *ret)
{
	if (part->holder)
		return fs_precompiled_il_offset(
			part->holder->image->assembly, &part->precompiled,
			(uint32_t)(address - part->code.start) + part->precompiled.part.begin, ret);
	return process->layout &&
	       fs_il_offset_of_jitted(&process->space->memory, part->jitted.debug_info,
				      process->layout->version, (uint32_t)(address - part->jitted.body), ret);
}

static bool find_line(const struct fs_site *site, struct fs_buffer *file, uint32_t *ret_line)
{
	const struct exact_site *exact = (const struct exact_site *)site;
	const struct part *part = exact->part;
	uint32_t offset = 0;
	struct fs_pdb *pdb = part->home ? fs_dotnet_pdb(exact->process, part->home) : NULL;
	return pdb && fs_dotnet_il_offset(exact->process, part, site->address, &offset) &&
	       fs_pdb_find_line(pdb, part->row, offset, file, ret_line) && !file->failed;
}

const struct fs_site *fs_dotnet_site(struct dotnet *process, const struct part *part, uint64_t address)
{
	if (!process->wants_lines)
		return &part->site;
	uint64_t key[] = { address, (uintptr_t)part };
	struct exact_site *exact = fs_map_put(&process->sites, key, sizeof key, sizeof *exact, NULL);
	if (!exact)
		return NULL;
	*exact = (struct exact_site){ part->site, process, part };
	exact->site.address = address;
	exact->site.find_line = find_line;
	return &exact->site;
}
