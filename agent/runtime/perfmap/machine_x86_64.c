#include "agent/runtime/perfmap/machine_x86_64.h"

#define UNKNOWN ((struct fs_term){ 0 })
#define OFFSET_MAX (1 << 24)

void fs_machine_init(struct fs_machine *machine)
{
	*machine = (struct fs_machine){ .last_base = FS_X86_REGISTERS };
	for (unsigned number = 0; number < FS_X86_REGISTERS; number++)
		machine->registers[number] = fs_term_sum(number, 0);
}

struct fs_term fs_term_add(struct fs_term term, int64_t offset)
{
	offset += term.offset;
	return term.kind == FS_TERM_SUM && llabs(offset) < OFFSET_MAX
		       ? fs_term_sum(term.base, (int32_t)offset)
		       : UNKNOWN;
}

static bool is_on_stack(struct fs_term address)
{
	return address.kind == FS_TERM_SUM &&
	       (address.base == FS_X86_SP || address.base == FS_X86_BP || address.base >= FS_X86_REGISTERS);
}

/* An epilogue may drop any number of arguments, and then push its return address again. */
static void set(struct fs_machine *machine, unsigned number, struct fs_term value)
{
	if (number == FS_X86_SP && !is_on_stack(value)) {
		machine->is_lost |= machine->last_base == UINT8_MAX;
		value = fs_term_sum(++machine->last_base, 0);
	}
	machine->registers[number] = value;
}

void fs_machine_clobber(struct fs_machine *machine, unsigned registers)
{
	for (; registers; registers &= registers - 1)
		set(machine, (unsigned)__builtin_ctz(registers), UNKNOWN);
}

/* Whether the word there is one that the frame had at its address, if nothing has been stored over it. */
static bool is_original(struct fs_term address)
{
	return address.kind == FS_TERM_SUM &&
	       (address.base == FS_X86_BP || (address.base == FS_X86_SP && address.offset >= 0));
}

struct fs_term fs_machine_load(const struct fs_machine *machine, struct fs_term base, int64_t offset)
{
	struct fs_term address = fs_term_add(base, offset);
	for (size_t i = 0; i < machine->store_count; i++)
		if (fs_term_equal(machine->stores[i].address, address))
			return machine->stores[i].value;
	return is_original(address) ? fs_term_saved(address.base, address.offset) : UNKNOWN;
}

static void store(struct fs_machine *machine, struct fs_term address, struct fs_term value)
{
	/* Below the frame pointer are a frame's locals. */
	if (!is_on_stack(address) || (address.base == FS_X86_BP && address.offset < 0))
		return;
	struct fs_store *stores = machine->stores;
	size_t at = 0;
	while (at < machine->store_count && !fs_term_equal(stores[at].address, address))
		at++;
	if (at == FS_MACHINE_STORES_MAX)
		for (at = 0; at < FS_MACHINE_STORES_MAX && is_original(stores[at].address);)
			at++;
	machine->is_lost |= at == FS_MACHINE_STORES_MAX;
	if (at == FS_MACHINE_STORES_MAX)
		return;
	stores[at] = (struct fs_store){ address, value };
	machine->store_count = FS_MAX(machine->store_count, at + 1);
}

static void push(struct fs_machine *machine, struct fs_term value)
{
	set(machine, FS_X86_SP, fs_term_add(machine->registers[FS_X86_SP], -FS_X86_WORD));
	store(machine, machine->registers[FS_X86_SP], value);
}

static struct fs_term pop(struct fs_machine *machine)
{
	struct fs_term sp = machine->registers[FS_X86_SP];
	set(machine, FS_X86_SP, fs_term_add(sp, FS_X86_WORD));
	return fs_machine_load(machine, sp, 0);
}

static struct fs_term address_of(const struct fs_machine *machine,
				 const struct fs_x86_instruction *instruction)
{
	return instruction->has_index || instruction->rm == FS_X86_NO_REGISTER
		       ? UNKNOWN
		       : fs_term_add(machine->registers[instruction->rm], instruction->displacement);
}

static struct fs_term read_operand(const struct fs_machine *machine,
				   const struct fs_x86_instruction *instruction)
{
	return instruction->in_memory ? fs_machine_load(machine, address_of(machine, instruction), 0)
				      : machine->registers[instruction->rm];
}

static void write_operand(struct fs_machine *machine, const struct fs_x86_instruction *instruction,
			  struct fs_term value)
{
	if (instruction->in_memory)
		store(machine, address_of(machine, instruction), value);
	else
		set(machine, instruction->rm, value);
}

static bool run_on_stack(struct fs_machine *machine, const struct fs_x86_instruction *instruction)
{
	unsigned opcode = instruction->opcode;
	if (opcode >> 3 == 0x50 >> 3 || (opcode == 0xff && (instruction->reg & 7) == 6)) {
		push(machine, read_operand(machine, instruction));
	} else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c) {
		push(machine, UNKNOWN);
	} else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f) {
		write_operand(machine, instruction, pop(machine));
	} else if (opcode == 0x9d) {
		pop(machine);
	} else if (opcode == 0xc9) { /* leave */
		set(machine, FS_X86_SP, machine->registers[FS_X86_BP]);
		set(machine, FS_X86_BP, pop(machine));
	} else {
		return false;
	}
	return true;
}

static bool run_on_word(struct fs_machine *machine, const struct fs_x86_instruction *instruction)
{
	unsigned opcode = instruction->opcode, member = instruction->reg & 7;
	if (opcode == 0x89)
		write_operand(machine, instruction, machine->registers[instruction->reg]);
	else if (opcode == 0x8b)
		set(machine, instruction->reg, read_operand(machine, instruction));
	else if (opcode == 0x8d && instruction->in_memory)
		set(machine, instruction->reg, address_of(machine, instruction));
	else if ((opcode == 0x81 || opcode == 0x83) && (member == 0 || member == 5)) /* add, sub */
		write_operand(machine, instruction,
			      fs_term_add(read_operand(machine, instruction),
					  member ? -instruction->immediate : instruction->immediate));
	else
		return false;
	return true;
}

void fs_machine_run(struct fs_machine *machine, const struct fs_x86_instruction *instruction)
{
	if (run_on_stack(machine, instruction) || (instruction->is_wide && run_on_word(machine, instruction)))
		return;
	if (instruction->writes_memory)
		write_operand(machine, instruction, UNKNOWN);
	fs_machine_clobber(machine, instruction->written);
}
