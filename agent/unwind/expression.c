#include "agent/unwind/expression.h"

#include <dwarf.h>

#include "common/base/reader.h"

enum {
	DEPTH_MAX = 32,
	STEPS_MAX = 256
};

struct machine {
	struct fs_reader code; /* its `failed` stands for every kind of invalid */
	uint64_t stack[DEPTH_MAX];
	size_t depth;
	const struct fs_registers *registers;
	const struct fs_memory *memory;
	bool unreadable;
};

static void push(struct machine *machine, uint64_t value)
{
	machine->code.failed |= machine->depth == DEPTH_MAX;
	if (!machine->code.failed)
		machine->stack[machine->depth++] = machine->registers->is_32_bit ? (uint32_t)value : value;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
	machine->code.failed |= below_top >= machine->depth;
	return machine->code.failed ? 0 : machine->stack[machine->depth - 1 - below_top];
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth -= !machine->code.failed;
	return value;
}

static uint64_t sign_extend(uint64_t value, size_t bits)
{
	return bits && bits < 64 && (value >> (bits - 1) & 1) ? value | UINT64_MAX << bits : value;
}

static uint64_t read_fixed(struct machine *machine, size_t size, bool is_signed)
{
	uint64_t value = 0;
	fs_reader_copy(&machine->code, &value, size);
	return is_signed ? sign_extend(value, 8 * size) : value;
}

static uint64_t read_signed_varint(struct machine *machine)
{
	size_t start = machine->code.pos;
	uint64_t value = fs_reader_varint(&machine->code);
	return sign_extend(value, 7 * (machine->code.pos - start));
}

static void push_register(struct machine *machine, uint64_t number)
{
	machine->code.failed |= !fs_register_is_known(machine->registers, number);
	if (!machine->code.failed)
		push(machine, machine->registers->value[number] + read_signed_varint(machine));
}

static void dereference(struct machine *machine, uint64_t size)
{
	uint64_t address = pop(machine), value = 0;
	machine->code.failed |= size > sizeof value;
	machine->unreadable =
		!machine->code.failed && !fs_memory_read(machine->memory, address, &value, size);
	machine->code.failed |= machine->unreadable;
	push(machine, value);
}

static void jump_if(struct machine *machine, bool taken)
{
	uint64_t distance = read_fixed(machine, 2, true);
	uint64_t to = machine->code.pos + (taken ? distance : 0);
	machine->code.failed |= to > machine->code.size;
	if (!machine->code.failed)
		machine->code.pos = to;
}

/* False if `operation` is not a binary one, or has no result. The operands have `bits` bits. */
static bool combine(uint8_t operation, uint64_t a, uint64_t b, size_t bits, uint64_t *ret)
{
	int64_t signed_a = (int64_t)sign_extend(a, bits), signed_b = (int64_t)sign_extend(b, bits);
	int order = FS_COMPARE(signed_a, signed_b);
	if (!b && (operation == DW_OP_div || operation == DW_OP_mod))
		return false;
	switch (operation) {
	// clang-format off
	case DW_OP_and:   *ret = a & b; break;
	case DW_OP_or:    *ret = a | b; break;
	case DW_OP_xor:   *ret = a ^ b; break;
	case DW_OP_plus:  *ret = a + b; break;
	case DW_OP_minus: *ret = a - b; break;
	case DW_OP_mul:   *ret = a * b; break;
	case DW_OP_shl:   *ret = b < 64 ? a << b : 0; break;
	case DW_OP_shr:   *ret = b < 64 ? a >> b : 0; break;
	case DW_OP_shra:  *ret = (uint64_t)(signed_a >> FS_MIN(b, 63)); break;
	case DW_OP_div:   *ret = signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b); break;
	case DW_OP_mod:   *ret = a % b; break;
	case DW_OP_eq:    *ret = order == 0; break;
	case DW_OP_ne:    *ret = order != 0; break;
	case DW_OP_lt:    *ret = order < 0; break;
	case DW_OP_le:    *ret = order <= 0; break;
	case DW_OP_gt:    *ret = order > 0; break;
	case DW_OP_ge:    *ret = order >= 0; break;
	default:          return false;
		// clang-format on
	}
	return true;
}

static void run_on_two(struct machine *machine, uint8_t operation)
{
	uint64_t b = pop(machine), a = pop(machine);
	if (operation == DW_OP_swap)
		push(machine, b);
	else
		machine->code.failed |=
			!combine(operation, a, b, 8 * fs_word_size(machine->registers->is_32_bit), &a);
	push(machine, a);
}

static void run(struct machine *machine, uint8_t operation)
{
	switch (operation) {
	// clang-format off
	case DW_OP_lit0 ... DW_OP_lit31:   push(machine, operation - DW_OP_lit0); break;
	case DW_OP_breg0 ... DW_OP_breg31: push_register(machine, operation - DW_OP_breg0); break;
	case DW_OP_bregx:       push_register(machine, fs_reader_varint(&machine->code)); break;
	case DW_OP_constu:      push(machine, fs_reader_varint(&machine->code)); break;
	case DW_OP_consts:      push(machine, read_signed_varint(machine)); break;
	case DW_OP_plus_uconst: push(machine, pop(machine) + fs_reader_varint(&machine->code)); break;
	case DW_OP_neg:         push(machine, -pop(machine)); break;
	case DW_OP_not:         push(machine, ~pop(machine)); break;
	case DW_OP_dup:         push(machine, peek(machine, 0)); break;
	case DW_OP_over:        push(machine, peek(machine, 1)); break;
	case DW_OP_pick:        push(machine, peek(machine, read_fixed(machine, 1, false))); break;
	case DW_OP_drop:        pop(machine); break;
	case DW_OP_deref:       dereference(machine, sizeof(uint64_t)); break;
	case DW_OP_deref_size:  dereference(machine, read_fixed(machine, 1, false)); break;
	case DW_OP_skip:        jump_if(machine, true); break;
	case DW_OP_bra:         jump_if(machine, pop(machine)); break;
	case DW_OP_nop:         break;
	// clang-format on
	case DW_OP_const1u ... DW_OP_const8s: /* pairs of unsigned and signed, for 1, 2, 4 and 8 bytes */
		push(machine, read_fixed(machine, 1U << (operation - DW_OP_const1u) / 2,
					 (operation - DW_OP_const1u) % 2));
		break;
	default:
		run_on_two(machine, operation);
	}
}

enum fs_evaluation fs_expression_evaluate(const struct fs_expression *expression,
					  const struct fs_registers *registers,
					  const struct fs_memory *memory, const uint64_t *first,
					  uint64_t *ret)
{
	struct machine machine = {
		.code = { .data = expression->code, .size = expression->size },
		.registers = registers,
		.memory = memory,
	};
	if (first)
		push(&machine, *first);
	for (int steps = 0; fs_reader_left(&machine.code); steps++) {
		run(&machine, (uint8_t)read_fixed(&machine, 1, false));
		machine.code.failed |= steps == STEPS_MAX;
	}
	*ret = pop(&machine);
	if (machine.unreadable)
		return FS_EVALUATION_UNREADABLE;
	return machine.code.failed ? FS_EVALUATION_INVALID : FS_EVALUATED;
}
