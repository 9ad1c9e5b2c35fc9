#include <dwarf.h>
#include <elfutils/libdw.h>

#include "agent/unwind/cfi_readers.h"
#include "agent/unwind/fde_excerpt.h"

enum {
	WORD = 4,
	COLUMNS = 9,
	RETURN_COLUMN = 8,
	OPERATIONS_MAX = 64,
};

static void put_operation(struct fs_buffer *code, uint8_t operation)
{
	fs_buffer_append(code, &operation, 1);
}

static void put_with_operand(struct fs_buffer *code, uint8_t operation, uint64_t operand)
{
	put_operation(code, operation);
	fs_buffer_put_varint(code, operand);
}

static void put_register_plus(struct fs_buffer *code, uint64_t column, uint64_t offset)
{
	put_with_operand(code, DW_OP_bregx, fs_register_from_dwarf(column, true));
	fs_buffer_put_varint(code, 0);
	put_with_operand(code, DW_OP_plus_uconst, offset);
}

static void translate_operation(struct fs_buffer *code, const Dwarf_Op *operation)
{
	switch (operation->atom) {
	case DW_OP_breg0 ... DW_OP_breg31:
		put_register_plus(code, operation->atom - DW_OP_breg0, operation->number);
		break;
	case DW_OP_bregx:
		put_register_plus(code, operation->number, operation->number2);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		put_with_operand(code, DW_OP_constu, operation->number);
		break;
	case DW_OP_deref:
		put_with_operand(code, DW_OP_deref_size, WORD);
		break;
	case DW_OP_deref_size:
	case DW_OP_pick:
	case DW_OP_plus_uconst:
		put_with_operand(code, operation->atom, operation->number);
		break;
	case DW_OP_skip: /* its distance is in the old bytes, so it becomes an invalid operation */
	case DW_OP_bra:
		put_operation(code, 0);
		break;
	default:
		put_operation(code, operation->atom);
	}
}

/* Back to bytes, with our registers and the width spelled out. NULL when memory runs out. */
static struct fs_expression *translate_expression(const Dwarf_Op *operations, size_t count,
						  struct fs_arena *arena)
{
	FS_AUTO(buffer) struct fs_buffer code = { 0 };
	for (size_t i = 0; i < FS_MIN(count, OPERATIONS_MAX); i++)
		translate_operation(&code, &operations[i]);
	put_operation(&code, count > OPERATIONS_MAX ? 0 : DW_OP_nop);
	struct fs_expression *expression =
		code.failed ? NULL : fs_arena_alloc(arena, 1, sizeof *expression + code.size);
	if (expression) {
		expression->size = code.size;
		memcpy(expression->code, code.data, code.size);
	}
	return expression;
}

static struct fs_error *add_recovery(struct fs_rule *rule, uint8_t number, const Dwarf_Op *operations,
				     size_t count, struct fs_arena *arena)
{
	/* libdw spells out the CFA that every expression starts with, and marks a value as such. */
	bool from_cfa = operations[0].atom == DW_OP_call_frame_cfa;
	bool is_value = operations[count - 1].atom == DW_OP_stack_value;
	operations += from_cfa;
	count -= from_cfa + is_value;
	if (number == FS_REGISTER_SP && is_value && !count)
		return NULL;

	struct fs_recovery *recovery = &rule->recoveries[rule->recovery_count++];
	recovery->number = number;
	if (!from_cfa && count == 1 && operations->atom == DW_OP_regx) {
		recovery->kind = FS_IN_REGISTER;
		recovery->offset = fs_register_from_dwarf(operations->number, true);
	} else if (!is_value && (!count || (count == 1 && operations->atom == DW_OP_plus_uconst))) {
		recovery->kind = FS_SAVED_AT_OFFSET;
		recovery->offset = count ? (int32_t)operations->number : 0;
	} else {
		recovery->kind = is_value ? FS_EXPRESSION_VALUE : FS_SAVED_AT_EXPRESSION;
		FS_NEED(recovery->expression = translate_expression(operations, count, arena));
	}
	return NULL;
}

/* Leaves *ret alone if the row is of no use. */
static struct fs_error *make_rule(Dwarf_Frame *row, struct fs_arena *arena, const struct fs_rule **ret)
{
	Dwarf_Op *operations = NULL, room[3];
	size_t count = 0;
	bool is_signal_frame = false;
	if (dwarf_frame_info(row, NULL, NULL, &is_signal_frame) != RETURN_COLUMN ||
	    dwarf_frame_cfa(row, &operations, &count) != 0 || !count)
		return NULL;
	struct fs_rule *rule = fs_arena_alloc(arena, 1, sizeof *rule + COLUMNS * sizeof *rule->recoveries);
	FS_NEED(rule);
	rule->is_32_bit = true;
	rule->is_signal_frame = is_signal_frame;
	if (count == 1 && operations->atom == DW_OP_bregx) {
		rule->cfa_register = fs_register_from_dwarf(operations->number, true);
		rule->cfa_offset = (int32_t)operations->number2;
	} else {
		FS_NEED(rule->cfa_expression = translate_expression(operations, count, arena));
	}
	for (int column = 0; column < COLUMNS; column++) {
		if (dwarf_frame_register(row, column, room, &operations, &count) != 0)
			return NULL;
		if (count)
			FS_TRY(add_recovery(rule, fs_register_from_dwarf(column, true), operations, count,
					    arena));
		else if (column == RETURN_COLUMN)
			rule->is_root = operations != NULL;
		else /* libdw calls an untouched scratch register undefined, but main keeps its CFA in one */
			rule->preserved |= 1U << fs_register_from_dwarf(column, true);
	}
	*ret = rule;
	return NULL;
}

#define SECTION_NAMES "\0.eh_frame\0.shstrtab"

/* The least ELF file that has an .eh_frame, which follows it. */
struct wrapping {
	Elf32_Ehdr file;
	Elf32_Shdr none, frames, names;
	char text[32];
};

static void wrap(struct fs_buffer *image, uint64_t address)
{
	struct wrapping wrapping = {
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_type = ET_DYN,
			  .e_machine = EM_386,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct wrapping, none),
			  .e_shentsize = sizeof(Elf32_Shdr),
			  .e_shnum = 3,
			  .e_shstrndx = 2 },
		.frames = { .sh_name = 1,
			    .sh_type = SHT_PROGBITS,
			    .sh_addr = (Elf32_Addr)address,
			    .sh_offset = sizeof wrapping,
			    .sh_size = (Elf32_Word)(image->size - sizeof wrapping) },
		.names = { .sh_name = sizeof "\0.eh_frame",
			   .sh_type = SHT_STRTAB,
			   .sh_offset = offsetof(struct wrapping, text),
			   .sh_size = sizeof SECTION_NAMES },
		.text = SECTION_NAMES,
	};
	memcpy(image->data, &wrapping, sizeof wrapping);
}

static struct fs_error *read_fde(const struct fs_cfi *cfi, const struct fs_fde_entry *entry, uint64_t address,
				 struct fs_arena *arena, struct fs_cfi_answer *ret)
{
	FS_AUTO(buffer) struct fs_buffer image = { 0 };
	uint64_t section = 0;
	FS_NEED(fs_buffer_extend(&image, sizeof(struct wrapping)));
	if (!fs_fde_excerpt(cfi->elf, fs_fde_index_address(&cfi->index, entry->fde), &image, &section))
		return fs_buffer_check(&image);
	wrap(&image, section);

	Elf *file = elf_memory((char *)image.data, image.size);
	Dwarf_CFI *table = file ? dwarf_getcfi_elf(file) : NULL;
	Dwarf_Frame *row = NULL;
	struct fs_error *error = NULL;
	if (table && dwarf_cfi_addrframe(table, address, &row) == 0) {
		ret->function_start = fs_fde_index_address(&cfi->index, entry->start);
		error = make_rule(row, arena, &ret->rule);
		free(row);
	}
	dwarf_cfi_end(table);
	elf_end(file);
	return error;
}

/* __x86.get_pc_thunk is "mov (%esp), REGISTER; ret". The copy in the C library's start files has no FDE. */
static bool is_thunk(const struct fs_elf *elf, uint64_t start)
{
	uint8_t code[4];
	return fs_elf_read(elf, start, code, sizeof code) && code[0] == 0x8b && (code[1] & 0xc7) == 0x04 &&
	       code[2] == 0x24 && code[3] == 0xc3;
}

/* While the kernel returns from a signal, the thread stands behind the "int $0x80" that ends the trampoline.
 */
static struct fs_error *read_trampoline_end(const struct fs_cfi *cfi, const struct fs_fde_entry *entry,
					    uint64_t address, struct fs_arena *arena,
					    struct fs_cfi_answer *ret)
{
	uint8_t code[2];
	struct fs_cfi_answer before = { 0 };
	if (fs_elf_read(cfi->elf, address - sizeof code, code, sizeof code) && code[0] == 0xcd &&
	    code[1] == 0x80)
		FS_TRY(read_fde(cfi, entry, address - 1, arena, &before));
	if (before.rule && before.rule->is_signal_frame)
		*ret = before;
	return NULL;
}

struct fs_error *fs_cfi_read_i386(const struct fs_cfi *cfi, const struct fs_fde_entry *entry,
				  uint64_t address, struct fs_arena *arena, struct fs_cfi_answer *ret)
{
	if (entry)
		FS_TRY(read_fde(cfi, entry, address, arena, ret));
	if (entry && !ret->function_start)
		FS_TRY(read_trampoline_end(cfi, entry, address, arena, ret));
	const uint64_t starts[] = { address, address - 3 };
	for (size_t i = 0; i < FS_COUNT(starts) && !ret->function_start; i++) {
		if (is_thunk(cfi->elf, starts[i])) {
			ret->function_start = starts[i];
			FS_NEED(ret->rule = fs_rule_after_call(arena, 0, true));
		}
	}
	return NULL;
}
