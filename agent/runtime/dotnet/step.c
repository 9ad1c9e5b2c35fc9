#include "agent/runtime/dotnet/internal.h"

/* From a file where there is one: a capture or a core lacks those pages, and an ended process has none. */
static bool read_code(struct dotnet *process, uint64_t address, uint8_t *out, size_t size, int64_t taken)
{
	const struct fs_mapping *mapping = fs_target_find(process->target, address);
	if (mapping && mapping->has_bias)
		return fs_elf_read(mapping->module->elf, address - mapping->bias, out, size);
	const struct part *part = fs_dotnet_code_at(process, mapping, address, taken).part;
	if (!part || !part->holder)
		return mapping && fs_memory_read(&process->space->memory, address, out, size);
	return fs_assembly_read(part->holder->image->assembly,
				(uint32_t)(address - part->code.start) + part->precompiled.part.begin, out,
				size);
}

static bool follows_call(struct dotnet *process, uint64_t address, int64_t taken)
{
	uint8_t code[FS_CALL_SIZE_MAX] = { 0 };
	const struct fs_mapping *mapping = fs_target_find(process->target, address - 1);
	struct code caller = fs_dotnet_code_at(process, mapping, address - 1, taken);
	if (!mapping || (!mapping->has_bias && !caller.part))
		return false;
	size_t size = caller.part ? FS_MIN(sizeof code, address - caller.part->code.start) : sizeof code;
	return read_code(process, address - size, code + sizeof code - size, size, taken) &&
	       fs_code_last_call(code) != FS_NO_CALL;
}

/* A stub has no unwind codes. It calls nothing, and pushes no return address of its own. */
static bool leave_stub(struct dotnet *process, struct fs_stepping *stepping)
{
	uint64_t *values = stepping->registers->value, word = 0;
	stepping->end = FS_END_NO_RULE;
	for (size_t pushed = 0; pushed <= FS_STUB_PUSHES_MAX; pushed++) {
		uint64_t slot = values[FS_REGISTER_SP] + pushed * sizeof word;
		if (!fs_memory_read(stepping->memory, slot, &word, sizeof word)) {
			stepping->end = FS_END_COPY;
			return false;
		}
		if (!fs_target_find(process->target, word))
			continue;
		values[FS_REGISTER_IP] = word;
		values[FS_REGISTER_SP] = slot + sizeof word;
		return follows_call(process, word, stepping->taken);
	}
	return false;
}

static bool leave_part(struct dotnet *process, const struct part *part, struct fs_stepping *stepping)
{
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	uint8_t code[FS_EPILOG_SIZE_MAX] = { 0 };
	stepping->end = FS_END_NO_RULE;
	if (!part->code.codes)
		return false;
	if (!stepping->is_interrupted)
		return fs_unwind_managed(&part->code, NULL, stepping);
	return read_code(process, address, code, FS_MIN(sizeof code, part->code.end - address),
			 stepping->taken) &&
	       fs_unwind_managed(&part->code, code, stepping);
}

/* To stop a thread for a collection, the runtime swaps a return address for the start of a function of its
 * own. */
static bool is_hijacked(const struct dotnet *process, const struct fs_stepping *stepping)
{
	uint64_t address = stepping->registers->value[FS_REGISTER_IP];
	if (address - stepping->mapping->start < stepping->mapping->end - stepping->mapping->start)
		return false;
	const struct fs_mapping *mapping = fs_target_find(process->target, address);
	const struct fs_site *site = NULL;
	return mapping && mapping->module == process->runtime && mapping->has_bias &&
	       !fs_failed(fs_site_get(mapping, address, stepping->walk, &site)) &&
	       site->function_start == site->address;
}

enum fs_stepped fs_dotnet_step(void *context, struct fs_stepping *stepping)
{
	struct dotnet *process = context;
	if (!process->runtime || !stepping->mapping)
		return FS_NOT_MINE;
	if (stepping->site) {
		if (stepping->site->module != process->runtime)
			return FS_NOT_MINE;
		fs_unwind_fault(stepping->registers);
		return FS_STEPPED;
	}
	if (process->last_walk != stepping->walk)
		fs_dotnet_trim(process);
	process->last_walk = stepping->walk;

	uint64_t inside = stepping->registers->value[FS_REGISTER_IP] - !stepping->is_interrupted;
	struct code code = fs_dotnet_code_at(process, stepping->mapping, inside, stepping->taken);
	if (code.kind == FOREIGN_CODE || (code.kind == STUB_CODE && !stepping->is_interrupted))
		return FS_NOT_MINE;
	stepping->site = code.site;
	if (!(code.part ? leave_part(process, code.part, stepping) : leave_stub(process, stepping)))
		return FS_STOPPED;
	stepping->end = FS_END_CORRUPT;
	return is_hijacked(process, stepping) ? FS_STOPPED : FS_STEPPED;
}
