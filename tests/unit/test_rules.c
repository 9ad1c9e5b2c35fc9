/* Rules and plug-ins, on a stack that is an array. */
#include <dwarf.h>
#include <signal.h>

#include "agent/runtime/native/native.h"
#include "agent/runtime/runtimes.h"
#include "tests/unit/support.h"

enum {
	BASE = 0x7000
};

static const uint64_t words[] = { 0x1010, 0x1020, 0x9999, 40 };
static const struct fs_memory memory = { .stack = { BASE, (const uint8_t *)words, sizeof words } };

static struct fs_registers registers_at(uint64_t ip, uint64_t sp)
{
	return (struct fs_registers){
		.value = { [FS_REGISTER_IP] = ip, [FS_REGISTER_SP] = sp, [FS_REGISTER_FP] = 77 },
		.known = 1 << FS_REGISTER_IP | 1 << FS_REGISTER_SP | 1 << FS_REGISTER_FP
	};
}

static enum fs_evaluation evaluate(const uint8_t *code, size_t size, uint64_t ip, uint64_t *ret)
{
	struct fs_expression *expression = fs_arena_alloc(&arena, 1, sizeof *expression + size);
	expression->size = size;
	memcpy(expression->code, code, size);
	struct fs_registers registers = registers_at(ip, BASE + 8);
	return fs_expression_evaluate(expression, &registers, &memory, NULL, ret);
}

#define EVALUATE(ip, ret, ...)                                                                               \
	evaluate((uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }), ip, ret)

TEST(the_expressions_of_real_files_evaluate)
{
	uint64_t value = 0;
	for (uint64_t ip = 10; ip <= 11; ip++) { /* GNU ld's PLT */
		assert_int_equal(EVALUATE(ip, &value, DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
					  DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
				 FS_EVALUATED);
		assert_int_equal(value, BASE + 16 + (ip == 11 ? 8 : 0));
	}
	assert_int_equal(EVALUATE(0, &value, DW_OP_breg7, 0x78, DW_OP_deref, DW_OP_plus_uconst, 8),
			 FS_EVALUATED);
	assert_int_equal(value, 0x1018);
	assert_int_equal(
		EVALUATE(0, &value, DW_OP_const1s, 0xfe, DW_OP_const2u, 5, 1, DW_OP_swap, DW_OP_minus),
		FS_EVALUATED);
	assert_int_equal(value, 263);
}

TEST(a_hostile_expression_ends)
{
	uint64_t value = 0;
	assert_int_equal(EVALUATE(0, &value, DW_OP_skip, 0xfd, 0xff), FS_EVALUATION_INVALID);
	assert_int_equal(EVALUATE(0, &value, DW_OP_lit0, DW_OP_skip, 0xfc, 0xff), FS_EVALUATION_INVALID);
	assert_int_equal(EVALUATE(0, &value, DW_OP_lit1, DW_OP_lit0, DW_OP_div), FS_EVALUATION_INVALID);
	assert_int_equal(EVALUATE(0, &value, DW_OP_plus), FS_EVALUATION_INVALID);
	assert_int_equal(EVALUATE(0, &value, DW_OP_breg3, 0), FS_EVALUATION_INVALID);
	assert_int_equal(EVALUATE(0, &value, DW_OP_lit0, DW_OP_deref), FS_EVALUATION_UNREADABLE);
}

TEST(a_slot_below_the_stack_pointer_has_been_popped_and_one_above_the_copy_is_missing)
{
	struct fs_rule *rule = fs_arena_alloc(&arena, 1, sizeof *rule + 2 * sizeof *rule->recoveries);
	*rule = (struct fs_rule){ .cfa_register = FS_REGISTER_SP, .cfa_offset = 8, .recovery_count = 2 };
	rule->recoveries[0] = (struct fs_recovery){ FS_REGISTER_FP, FS_SAVED_AT_OFFSET, -16, NULL };
	rule->recoveries[1] = (struct fs_recovery){ FS_REGISTER_IP, FS_SAVED_AT_OFFSET, -8, NULL };
	enum fs_stack_end end = FS_END_ROOT;
	struct fs_registers registers = registers_at(0, BASE);
	assert_true(fs_rule_apply(rule, &memory, &registers, &end));
	assert_true(registers.value[FS_REGISTER_FP] == 77 && registers.value[FS_REGISTER_IP] == 0x1010);
	assert_true(fs_rule_apply(rule, &memory, &registers, &end));
	assert_true(registers.value[FS_REGISTER_FP] == 0x1010 &&
		    registers.value[FS_REGISTER_SP] == BASE + 16);
	registers = registers_at(0, BASE + sizeof words);
	assert_true(!fs_rule_apply(rule, &memory, &registers, &end) && end == FS_END_COPY);
}

/* A runtime whose code lies at 0x1000, and whose frames are one word each. */
static struct fs_error *toy_detect(const struct fs_target *target, const struct fs_space *space FS_UNUSED,
				   void **state, bool *ret_found)
{
	*ret_found = fs_target_find(target, 0x1000);
	*state = *state ?: calloc(1, sizeof(struct fs_site));
	return NULL;
}

static enum fs_stepped toy_step(void *context, struct fs_stepping *stepping)
{
	if (stepping->registers->value[FS_REGISTER_IP] >> 12 != 1)
		return FS_NOT_MINE;
	struct fs_site *site = context;
	site->frame = make_stack("toy").frames[0];
	stepping->site = site;
	return fs_rule_apply(fs_rule_after_call(&arena, 0, false), stepping->memory, stepping->registers,
			     &stepping->end)
		       ? FS_STEPPED
		       : FS_STOPPED;
}

static void toy_describe(void *state FS_UNUSED, const struct fs_target *target FS_UNUSED,
			 struct fs_application *application)
{
	snprintf(application->name, sizeof application->name, "toy-app");
}

static const char *toy_classify(void *state FS_UNUSED, const struct fs_death *death)
{
	return death->signal == SIGABRT ? "panic" : NULL;
}

TEST(a_plug_in_steps_names_and_classifies_once_its_code_is_mapped)
{
	const struct fs_runtime_ops toy = {
		"toy", toy_detect, free, toy_step, .describe = toy_describe, .classify = toy_classify
	};
	const struct fs_runtime_ops *const table[] = { &toy, &fs_native_runtime, NULL };
	FS_AUTO(target) struct fs_target target = { 0 };
	FS_AUTO(runtimes) struct fs_runtimes runtimes = { 0 };
	FS_AUTO(walk) struct fs_walk walk = { 0 };
	struct fs_walk_input input = { &target,
				       &memory,
				       registers_at(0x1000, BASE),
				       100,
				       .step = fs_runtimes_step,
				       .step_context = &runtimes };
	assert_ok(fs_runtimes_update(&runtimes, table, &target, NULL));
	assert_ok(fs_walk(&walk, &input));
	assert_true(walk.steps.count == 1 && walk.end == FS_END_UNKNOWN_CODE);

	assert_ok(fs_target_map(&target, NULL,
				&(struct fs_proc_mapping){ .start = 0x1000, .end = 0x2000, .path = "" }, NULL,
				false));
	assert_ok(fs_runtimes_update(&runtimes, table, &target, NULL));
	assert_ok(fs_walk(&walk, &input));
	/* 0x9999 is in no code, so it is not shown. */
	assert_true(walk.steps.count == 3 && walk.end == FS_END_CORRUPT);
	input.depth_max = 2;
	assert_ok(fs_walk(&walk, &input));
	assert_true(walk.steps.count == 2 && walk.end == FS_END_DEPTH);

	struct fs_application application;
	fs_runtimes_describe(&runtimes, &target, &application);
	assert_string_equal(application.name, "toy-app");
	assert_string_equal(fs_runtimes_classify(&runtimes, &(struct fs_death){ .signal = SIGABRT }),
			    "panic");
	assert_string_equal(fs_runtimes_classify(&runtimes, &(struct fs_death){ .signal = SIGBUS }),
			    "bus-error");
}

#define NO_ADDRESS UINT64_MAX

static const char *classify_fault(uint64_t sp, uint64_t fault, uint64_t caller_sp)
{
	/* A guard page, the stack above it, and a gap before the next mapping. */
	const struct fs_proc_mapping mappings[] = { { .start = 0x10000, .end = 0x11000 },
						    { .start = 0x11000, .end = 0x20000, .writable = true },
						    { .start = 0x30000, .end = 0x40000, .writable = true } };
	FS_AUTO(runtimes) struct fs_runtimes runtimes = { 0 };
	assert_ok(fs_runtimes_update(&runtimes, fs_runtime_table, &(struct fs_target){ 0 }, NULL));
	struct fs_registers registers = registers_at(0, sp);
	return fs_runtimes_classify(
		&runtimes,
		&(struct fs_death){
			SIGSEGV, .has_fault_address = fault != NO_ADDRESS, fault, &registers,
			&(struct fs_walk){
				.steps = { .items = (struct fs_step[]){ { .sp = sp }, { .sp = caller_sp } },
					   .count = 2 } },
			.mappings = mappings, .mapping_count = 3 });
}

TEST(only_leaving_the_stack_by_its_low_end_is_an_overflow)
{
	assert_string_equal(classify_fault(0x11000, 0x10ff8, 0x12000), "stack-overflow");
	assert_string_equal(classify_fault(0x8000, 0x9000, 0x12000), "stack-overflow");
	assert_string_equal(classify_fault(0x8000, 0x9000, 0), "segfault"); /* a stack that was freed */
	assert_string_equal(classify_fault(0x10800, 0x10800, 0), "stack-overflow");
	assert_string_equal(classify_fault(0x1f000, 0x20000, 0x12000), "segfault");
	assert_string_equal(classify_fault(0x1f000, 0x10ff8, 0x12000), "segfault");
	assert_string_equal(classify_fault(0x11000, 0, 0x12000), "segfault");
	assert_string_equal(classify_fault(0x11000, NO_ADDRESS, 0x12000), "stack-overflow");
	assert_string_equal(classify_fault(0x11040, NO_ADDRESS, 0x12000), "segfault");
}

RUN_CASES(CASE(the_expressions_of_real_files_evaluate), CASE(a_hostile_expression_ends),
	  CASE(a_slot_below_the_stack_pointer_has_been_popped_and_one_above_the_copy_is_missing),
	  CASE(a_plug_in_steps_names_and_classifies_once_its_code_is_mapped),
	  CASE(only_leaving_the_stack_by_its_low_end_is_an_overflow))
