#include "agent/unwind/location.h"

#include <dwarf.h>

#include "agent/unwind/expression.h"

enum {
	CODE_MAX = FS_OPERATIONS_MAX * 10 /* no operation becomes more bytes than that */
};

/* For the walker's evaluator: whatever depends on the frame has become a constant. */
struct program {
	size_t starts[FS_OPERATIONS_MAX + 1];
	union {
		struct fs_expression expression;
		uint8_t room[sizeof(struct fs_expression) + CODE_MAX];
	};
};

static enum fs_finding read_register(const struct fs_frame_state *frame, uint64_t column, uint64_t offset,
				     void *out, size_t size)
{
	bool is_32_bit = frame->registers.is_32_bit;
	unsigned number = fs_register_from_dwarf(column, is_32_bit);
	struct fs_region bytes = { 0 };
	if (fs_register_is_known(&frame->registers, number))
		bytes = (struct fs_region){ 0, (const uint8_t *)&frame->registers.value[number],
					    fs_word_size(is_32_bit) };
	else if (!frame->is_interrupted &&
		 !(frame->has_cfa && (fs_registers_kept_by_calls(is_32_bit) >> number & 1)))
		return FS_OPTIMISED_OUT;
	uint64_t vector = fs_vector_from_dwarf(column, is_32_bit);
	if (!bytes.size && vector < frame->vectors.size / FS_VECTOR_SIZE)
		bytes = (struct fs_region){ 0, frame->vectors.data + vector * FS_VECTOR_SIZE,
					    FS_VECTOR_SIZE };
	if (!bytes.size)
		return FS_UNRECORDED;
	return fs_region_read(&bytes, offset, out, size) ? FS_FOUND : FS_NOT_UNDERSTOOD;
}

static enum fs_finding read_word(const struct fs_frame_state *frame, uint64_t column, uint64_t *ret)
{
	*ret = 0;
	return read_register(frame, column, 0, ret, fs_word_size(frame->registers.is_32_bit));
}

/* False if the operation does not name a register as the place of a value. */
static bool names_register(const struct fs_operation *operation, uint64_t *ret)
{
	*ret = operation->atom == DW_OP_regx ? operation->first : (uint64_t)operation->atom - DW_OP_reg0;
	return operation->atom == DW_OP_regx ||
	       (operation->atom >= DW_OP_reg0 && operation->atom <= DW_OP_reg31);
}

// NOLINTNEXTLINE(misc-no-recursion): the base of a frame is found without one
static enum fs_finding find_base(const struct fs_frame_state *frame, uint64_t *ret)
{
	uint64_t column = 0;
	if (frame->frame_base.count == 1 && names_register(frame->frame_base.operations, &column))
		return read_word(frame, column, ret);
	struct fs_frame_state without = *frame;
	without.frame_base.count = 0;
	without.find_entry_value = NULL;
	return fs_location_evaluate(&without, &frame->frame_base, ret);
}

/* FS_NOT_UNDERSTOOD if the operation is not one that only pushes a value. */
// NOLINTNEXTLINE(misc-no-recursion): see find_base
static enum fs_finding find_pushed(const struct fs_frame_state *frame, const struct fs_operation *operation,
				   uint64_t *ret)
{
	enum fs_finding finding = FS_FOUND;
	uint64_t base = 0, offset = operation->first;
	switch (operation->atom) {
	case DW_OP_const1u ... DW_OP_consts:
		break;
	case DW_OP_addr:
		/* A linker leaves 0 for what it dropped. */
		finding = offset ? FS_FOUND : FS_OPTIMISED_OUT;
		base = frame->bias;
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
		finding = read_word(frame, operation->atom - DW_OP_breg0, &base);
		break;
	case DW_OP_bregx:
		finding = read_word(frame, operation->first, &base);
		offset = operation->second;
		break;
	case DW_OP_fbreg:
		finding = find_base(frame, &base);
		break;
	case DW_OP_call_frame_cfa:
		*ret = frame->cfa;
		return frame->has_cfa ? FS_FOUND : FS_OPTIMISED_OUT;
	case DW_OP_entry_value:
		return frame->find_entry_value && frame->find_entry_value(frame, operation->first, ret)
			       ? FS_FOUND
			       : FS_OPTIMISED_OUT;
	case DW_OP_implicit_pointer:
	case DW_OP_GNU_parameter_ref:
	case DW_OP_GNU_uninit:
		return FS_OPTIMISED_OUT;
	default:
		return FS_NOT_UNDERSTOOD;
	}
	*ret = base + offset;
	return finding;
}

static void emit(struct program *program, uint8_t atom, uint64_t operand, size_t operand_size)
{
	uint8_t *end = program->room + offsetof(struct fs_expression, code) + program->expression.size;
	*end = atom;
	memcpy(end + 1, &operand, operand_size);
	program->expression.size += 1 + operand_size;
}

static void emit_operation(struct program *program, const struct fs_operation *operation, size_t word)
{
	if (operation->atom == DW_OP_plus_uconst) {
		emit(program, DW_OP_const8u, operation->first, sizeof(uint64_t));
		emit(program, DW_OP_plus, 0, 0);
	} else if (operation->atom == DW_OP_deref) {
		emit(program, DW_OP_deref_size, word, 1);
	} else if (operation->atom == DW_OP_deref_size || operation->atom == DW_OP_pick) {
		emit(program, operation->atom, operation->first, 1);
	} else { /* the evaluator refuses every other one that has operands */
		emit(program, operation->atom, 0,
		     operation->atom == DW_OP_bra || operation->atom == DW_OP_skip ? sizeof(int16_t) : 0);
	}
}

static bool link_branches(struct program *program, const struct fs_location *source)
{
	uint8_t *code = program->room + offsetof(struct fs_expression, code);
	for (size_t i = 0; i < source->count; i++) {
		const struct fs_operation *branch = &source->operations[i];
		if (branch->atom != DW_OP_bra && branch->atom != DW_OP_skip)
			continue;
		/* It may lead to the DW_OP_stack_value that was taken off the end, or past that. */
		if (branch->first > source->count + 1)
			return false;
		int16_t distance = (int16_t)(program->starts[FS_MIN(branch->first, source->count)] -
					     program->starts[i + 1]);
		memcpy(code + program->starts[i] + 1, &distance, sizeof distance);
	}
	return true;
}

// NOLINTNEXTLINE(misc-no-recursion): see find_base
static enum fs_finding compute(const struct fs_frame_state *frame, const struct fs_location *source,
			       bool may_branch, uint64_t *ret)
{
	struct program program = { .starts = { 0 } };
	for (size_t i = 0; i < source->count; i++) {
		const struct fs_operation *operation = &source->operations[i];
		uint64_t value = 0;
		enum fs_finding finding = find_pushed(frame, operation, &value);
		if (operation->atom == DW_OP_regval_type && !frame->is_interrupted &&
		    read_word(frame, operation->first, &value))
			return FS_OPTIMISED_OUT;
		if (finding == FS_FOUND)
			emit(&program, DW_OP_const8u, value, sizeof value);
		else if (finding == FS_NOT_UNDERSTOOD && operation->atom != DW_OP_fbreg &&
			 (may_branch || (operation->atom != DW_OP_bra && operation->atom != DW_OP_skip)))
			emit_operation(&program, operation, fs_word_size(frame->registers.is_32_bit));
		else
			return finding;
		program.starts[i + 1] = program.expression.size;
	}
	if (!source->count || !link_branches(&program, source))
		return source->count ? FS_NOT_UNDERSTOOD : FS_OPTIMISED_OUT;
	enum fs_evaluation outcome =
		fs_expression_evaluate(&program.expression, &frame->registers, frame->memory, NULL, ret);
	return outcome == FS_EVALUATED		     ? FS_FOUND
	       : outcome == FS_EVALUATION_UNREADABLE ? FS_UNREADABLE
						     : FS_NOT_UNDERSTOOD;
}

// NOLINTNEXTLINE(misc-no-recursion): see find_base
enum fs_finding fs_location_evaluate(const struct fs_frame_state *frame, const struct fs_location *expression,
				     uint64_t *ret)
{
	const struct fs_operation *first = expression->operations;
	if (expression->count != 1 || first->atom != DW_OP_const_type || first->first > sizeof *ret)
		return compute(frame, expression, true, ret);
	*ret = 0;
	memcpy(ret, first->bytes, first->first);
	return FS_FOUND;
}

/* `first` is the index of the piece's first operation; branches count from that of the whole location. */
static enum fs_finding read_piece(const struct fs_frame_state *frame, struct fs_location piece, size_t first,
				  uint64_t offset, void *out, size_t size)
{
	if (!piece.count)
		return FS_OPTIMISED_OUT;
	const struct fs_operation *only = piece.operations;
	bool is_value = piece.operations[piece.count - 1].atom == DW_OP_stack_value;
	uint64_t result = 0;
	piece.count -= is_value;
	if (piece.count == 1 && only->bytes && is_value == (only->atom == DW_OP_const_type))
		return fs_region_read(&(struct fs_region){ 0, only->bytes, only->first }, offset, out, size)
			       ? FS_FOUND
			       : FS_NOT_UNDERSTOOD;
	if (piece.count == 1 && is_value && only->atom == DW_OP_regval_type)
		return read_register(frame, only->first, offset, out, size);
	if (piece.count == 1 && !is_value && names_register(only, &result))
		return read_register(frame, result, offset, out, size);
	enum fs_finding finding = compute(frame, &piece, !first, &result);
	if (finding != FS_FOUND)
		return finding;
	if (!is_value)
		return fs_memory_read(frame->memory, result + offset, out, size) ? FS_FOUND : FS_UNREADABLE;
	struct fs_region bytes = { 0, (const uint8_t *)&result, fs_word_size(frame->registers.is_32_bit) };
	return fs_region_read(&bytes, offset, out, size) ? FS_FOUND : FS_NOT_UNDERSTOOD;
}

enum fs_finding fs_location_read(const struct fs_frame_state *frame, const struct fs_location *location,
				 uint64_t offset, void *out, size_t size)
{
	size_t first = 0;
	for (size_t i = 0; i < location->count && size; i++) {
		const struct fs_operation *end = &location->operations[i];
		if (end->atom != DW_OP_piece)
			continue;
		size_t part = offset < end->first ? FS_MIN(size, end->first - offset) : 0;
		enum fs_finding finding =
			part ? read_piece(frame,
					  (struct fs_location){ location->operations + first, i - first },
					  first, offset, out, part)
			     : FS_FOUND;
		if (finding != FS_FOUND)
			return finding;
		offset -= FS_MIN(offset, end->first);
		out = (char *)out + part;
		size -= part;
		first = i + 1;
	}
	if (!first)
		return read_piece(frame, *location, 0, offset, out, size);
	return size ? FS_OPTIMISED_OUT : FS_FOUND;
}
