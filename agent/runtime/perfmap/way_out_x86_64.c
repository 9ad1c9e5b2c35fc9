#include "agent/runtime/perfmap/way_out_x86_64.h"

bool fs_code_read(const struct fs_code_source *source, uint64_t address, void *out, size_t size)
{
	const struct fs_mapping *mapping = fs_target_find(source->target, address);
	if (mapping && mapping->has_bias)
		return fs_module_is_readable(mapping->module) &&
		       fs_elf_read(mapping->module->elf, address - mapping->bias, out, size);
	return mapping && fs_memory_read(&source->space->memory, address, out, size);
}

struct fs_way_out fs_way_out_framed(void)
{
	return (struct fs_way_out){ .ip = fs_term_saved(FS_X86_BP, FS_X86_WORD),
				    .sp = fs_term_sum(FS_X86_BP, 2 * FS_X86_WORD),
				    .fp = fs_term_saved(FS_X86_BP, 0),
				    .is_framed = true };
}

struct fs_way_out fs_way_out_bare(void)
{
	return (struct fs_way_out){ .ip = fs_term_saved(FS_X86_SP, 0),
				    .sp = fs_term_sum(FS_X86_SP, FS_X86_WORD),
				    .fp = fs_term_sum(FS_X86_BP, 0) };
}

static bool evaluate(struct fs_term term, struct fs_stepping *stepping, uint64_t *ret)
{
	const struct fs_registers *registers = stepping->registers;
	stepping->end = FS_END_NO_RULE;
	if (term.kind == FS_TERM_UNKNOWN || term.base >= FS_X86_REGISTERS ||
	    !fs_register_is_known(registers, fs_x86_dwarf_number(term.base)))
		return false;
	*ret = registers->value[fs_x86_dwarf_number(term.base)] + (uint64_t)(int64_t)term.offset;
	if (term.kind == FS_TERM_SUM)
		return true;
	stepping->end = *ret < registers->value[FS_REGISTER_SP] ? FS_END_CORRUPT : FS_END_COPY;
	return stepping->end == FS_END_COPY && fs_memory_read(stepping->memory, *ret, ret, FS_X86_WORD);
}

static bool may_be_return_address(const struct fs_code_source *source, uint64_t address, bool needs_call)
{
	const struct fs_mapping *mapping = fs_target_find(source->target, address - 1);
	if (!mapping || !needs_call)
		return mapping;
	uint8_t code[FS_CALL_SIZE_MAX] = { 0 };
	size_t size = FS_MIN(sizeof code, address - mapping->start);
	if (!fs_code_read(source, address - size, code + sizeof code - size, size))
		return !mapping->has_bias;
	return fs_code_last_call(code) != FS_NO_CALL;
}

bool fs_way_out_take(const struct fs_way_out *way, const struct fs_code_source *source, bool needs_call,
		     struct fs_stepping *stepping)
{
	struct fs_registers *registers = stepping->registers;
	uint64_t ip = 0, sp = 0, fp = 0;
	uint32_t known = 1U << FS_REGISTER_IP | 1U << FS_REGISTER_SP;
	if (evaluate(way->fp, stepping, &fp))
		known |= 1U << FS_REGISTER_FP;
	if (!evaluate(way->ip, stepping, &ip) || !evaluate(way->sp, stepping, &sp))
		return false;
	stepping->end = FS_END_CORRUPT;
	if (!may_be_return_address(source, ip, needs_call))
		return false;
	for (unsigned number = 0; way->kept && number < FS_X86_REGISTERS; number++)
		known |= registers->known & (way->kept >> number & 1U) << fs_x86_dwarf_number(number);
	registers->value[FS_REGISTER_IP] = ip;
	registers->value[FS_REGISTER_SP] = sp;
	registers->value[FS_REGISTER_FP] = fp;
	registers->known = known;
	return true;
}

bool fs_may_lack_frame(const struct fs_target *target, const struct fs_stepping *stepping)
{
	const uint64_t *values = stepping->registers->value;
	uint64_t sp = values[FS_REGISTER_SP];
	if (fs_target_find(target, fs_memory_word(stepping->memory, sp, FS_X86_WORD)))
		return true;
	if (!stepping->is_interrupted)
		return false;
	return fs_target_find(target, fs_memory_word(stepping->memory, sp + FS_X86_WORD, FS_X86_WORD)) ||
	       fs_target_find(target, values[fs_x86_dwarf_number(FS_X86_CX)]) ||
	       fs_target_find(target, values[fs_x86_dwarf_number(FS_X86_R10)]);
}
