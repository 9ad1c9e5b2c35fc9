#include "agent/unwind/rule.h"

struct fs_rule *fs_rule_after_call(struct fs_arena *arena, unsigned pushed, bool is_32_bit)
{
	struct fs_rule *rule = fs_arena_alloc(arena, 1, sizeof *rule + sizeof *rule->recoveries);
	if (!rule)
		return NULL;
	int32_t word = (int32_t)fs_word_size(is_32_bit);
	rule->is_32_bit = is_32_bit;
	rule->cfa_register = FS_REGISTER_SP;
	rule->cfa_offset = (int32_t)pushed + word;
	rule->preserved = ~(1U << FS_REGISTER_IP);
	rule->recovery_count = 1;
	rule->recoveries[0] = (struct fs_recovery){ FS_REGISTER_IP, FS_SAVED_AT_OFFSET, -word, NULL };
	return rule;
}

static enum fs_evaluation find_cfa(const struct fs_rule *rule, const struct fs_memory *memory,
				   const struct fs_registers *registers, uint64_t *ret)
{
	if (rule->cfa_expression)
		return fs_expression_evaluate(rule->cfa_expression, registers, memory, NULL, ret);
	if (!fs_register_is_known(registers, rule->cfa_register))
		return FS_EVALUATION_INVALID;
	*ret = registers->value[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset;
	return FS_EVALUATED;
}

bool fs_rule_find_cfa(const struct fs_rule *rule, const struct fs_memory *memory,
		      const struct fs_registers *registers, uint64_t *ret)
{
	return !rule->is_root && find_cfa(rule, memory, registers, ret) == FS_EVALUATED;
}

static enum fs_evaluation copy_register(const struct fs_registers *registers, uint64_t number, uint64_t *ret)
{
	if (!fs_register_is_known(registers, number))
		return FS_EVALUATION_INVALID;
	*ret = registers->value[number];
	return FS_EVALUATED;
}

static enum fs_evaluation recover(const struct fs_recovery *recovery, uint64_t cfa,
				  const struct fs_memory *memory, const struct fs_registers *registers,
				  uint64_t *ret)
{
	uint64_t address = cfa + (uint64_t)(int64_t)recovery->offset;
	if (recovery->kind == FS_IN_REGISTER)
		return copy_register(registers, (uint64_t)recovery->offset, ret);
	if (recovery->expression) {
		uint64_t *result = recovery->kind == FS_EXPRESSION_VALUE ? ret : &address;
		enum fs_evaluation outcome =
			fs_expression_evaluate(recovery->expression, registers, memory, &cfa, result);
		if (outcome != FS_EVALUATED || result == ret)
			return outcome;
	}
	if (fs_memory_read(memory, address, ret, fs_word_size(registers->is_32_bit)))
		return FS_EVALUATED;
	/* In an epilogue the tables still point at a slot that has been popped back into the register. */
	if (address < registers->value[FS_REGISTER_SP] && recovery->number != FS_REGISTER_IP)
		return copy_register(registers, recovery->number, ret);
	return FS_EVALUATION_UNREADABLE;
}

static bool stop(enum fs_evaluation outcome, enum fs_stack_end *ret_end)
{
	*ret_end = outcome == FS_EVALUATION_UNREADABLE ? FS_END_COPY : FS_END_CORRUPT;
	return false;
}

/* Compiled once for each size of word, so that a load stays one instruction. */
static inline __attribute__((always_inline)) bool apply(const struct fs_rule *rule,
							const struct fs_memory *memory,
							struct fs_registers *registers, size_t word,
							enum fs_stack_end *ret_end)
{
	const uint64_t mask = UINT64_MAX >> (64 - 8 * word);
	uint64_t cfa = 0;
	enum fs_evaluation outcome = find_cfa(rule, memory, registers, &cfa);
	if (outcome != FS_EVALUATED)
		return stop(outcome, ret_end);

	/* Each recovery reads the callee's registers, so none is written until all are done. */
	uint64_t values[FS_REGISTER_COUNT];
	uint32_t known = (registers->known & rule->preserved) | 1U << FS_REGISTER_SP;
	for (size_t i = 0; i < rule->recovery_count; i++) {
		unsigned number = rule->recoveries[i].number;
		values[i] = 0;
		/* Nearly all are plain slots in the copied stack. */
		if (rule->recoveries[i].kind == FS_SAVED_AT_OFFSET &&
		    fs_region_read(&memory->stack, cfa + (uint64_t)(int64_t)rule->recoveries[i].offset,
				   &values[i], word)) {
			known |= 1U << number;
			continue;
		}
		outcome = recover(&rule->recoveries[i], cfa, memory, registers, &values[i]);
		if (outcome == FS_EVALUATED)
			known |= 1U << number;
		else if (number == FS_REGISTER_IP || number == FS_REGISTER_SP)
			return stop(outcome, ret_end);
	}
	registers->value[FS_REGISTER_SP] = cfa & mask;
	for (size_t i = 0; i < rule->recovery_count; i++)
		registers->value[rule->recoveries[i].number] = values[i] & mask;
	registers->known = known;
	return fs_register_is_known(registers, FS_REGISTER_IP) || stop(FS_EVALUATION_INVALID, ret_end);
}

bool fs_rule_apply(const struct fs_rule *rule, const struct fs_memory *memory, struct fs_registers *registers,
		   enum fs_stack_end *ret_end)
{
	if (rule->is_root || rule->is_32_bit != registers->is_32_bit) {
		*ret_end = rule->is_root ? FS_END_ROOT : FS_END_ARCHITECTURE;
		return false;
	}
	return rule->is_32_bit ? apply(rule, memory, registers, sizeof(uint32_t), ret_end)
			       : apply(rule, memory, registers, sizeof(uint64_t), ret_end);
}
