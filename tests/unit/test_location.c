#include <dwarf.h>

#include "agent/unwind/location.h"
#include "tests/unit/support.h"

enum {
	RAX = 0,
	RBX = 3,
	R12 = 12,
	STACK = 0x1000
};

#define AT(...)                                                                                              \
	(&(struct fs_location){ (const struct fs_operation[]){ __VA_ARGS__ },                                \
				FS_COUNT(((const struct fs_operation[]){ __VA_ARGS__ })) })
#define OP(name, operand)                                                                                    \
	{                                                                                                    \
		DW_OP_##name, (uint64_t)(operand), 0, NULL                                                   \
	}

static const uint64_t stack[] = { 0x1111111122222222, 7 };
static const struct fs_memory memory = { .stack = { STACK, (const uint8_t *)stack, sizeof stack } };

/* One that is in a call, and of which only rbx was recovered. */
static struct fs_frame_state outer_frame(void)
{
	return (struct fs_frame_state){ .memory = &memory,
					.registers = { .value = { [RAX] = 1, [RBX] = (uint32_t)-6 },
						       .known = 1 << RBX },
					.has_cfa = true,
					.cfa = STACK + sizeof stack };
}

static uint64_t found(const struct fs_frame_state *frame, const struct fs_location *location, size_t size)
{
	uint64_t value = 0;
	assert_int_equal(fs_location_read(frame, location, 0, &value, size), FS_FOUND);
	return value;
}

static enum fs_finding finding(const struct fs_frame_state *frame, const struct fs_location *location)
{
	uint64_t value = 0;
	return fs_location_read(frame, location, 0, &value, sizeof value);
}

TEST(a_register_that_was_not_recovered_gives_no_value)
{
	struct fs_frame_state frame = outer_frame();
	assert_int_equal(found(&frame, AT(OP(reg3, 0)), 4), (uint32_t)-6);
	assert_int_equal(finding(&frame, AT(OP(reg0, 0))), FS_OPTIMISED_OUT);
	assert_int_equal(finding(&frame, AT(OP(breg0, 8), OP(stack_value, 0))), FS_OPTIMISED_OUT);
	assert_int_equal(finding(&frame, AT(OP(regx, UINT64_MAX))), FS_OPTIMISED_OUT);
	assert_int_equal(finding(&frame, AT(OP(regx, R12))), FS_UNRECORDED);
	assert_int_equal(finding(&frame, AT(OP(entry_value, RBX), OP(stack_value, 0))), FS_OPTIMISED_OUT);
}

TEST(a_value_is_put_together_from_its_pieces)
{
	struct fs_frame_state frame = outer_frame();
	frame.frame_base = *AT(OP(call_frame_cfa, 0));
	assert_int_equal(
		found(&frame, AT(OP(fbreg, -16), OP(piece, 4), OP(lit5, 0), OP(stack_value, 0), OP(piece, 4)),
		      8),
		0x522222222);
	assert_int_equal(finding(&frame, AT(OP(piece, 4), OP(reg3, 0), OP(piece, 4))), FS_OPTIMISED_OUT);
	assert_int_equal(finding(&frame, AT(OP(reg3, 0), OP(piece, 4))), FS_OPTIMISED_OUT);
	assert_int_equal(finding(&frame, AT(OP(fbreg, -4))), FS_UNREADABLE);
}

TEST(arithmetic_has_the_width_of_the_code)
{
	struct fs_frame_state frame = outer_frame();
	const struct fs_location *halved = AT(OP(breg3, 0), OP(lit2, 0), OP(div, 0), OP(stack_value, 0));
	assert_int_equal(found(&frame, halved, 4), (uint32_t)-6 / 2);
	frame.registers.is_32_bit = true;
	assert_int_equal(found(&frame, halved, 4), (uint32_t)-3);
	assert_int_equal(found(&frame,
			       AT(OP(lit1, 0), OP(breg3, 0), OP(bra, 4), OP(neg, 0), OP(plus_uconst, 300),
				  OP(stack_value, 0)),
			       4),
			 301);
}

TEST(a_hostile_location_ends)
{
	struct fs_frame_state frame = outer_frame();
	assert_int_equal(finding(&frame, AT(OP(skip, 0))), FS_NOT_UNDERSTOOD);
	assert_int_equal(finding(&frame, AT(OP(lit1, 0), OP(skip, UINT64_MAX))), FS_NOT_UNDERSTOOD);
	assert_int_equal(finding(&frame, AT(OP(lit1, 0), OP(lit0, 0), OP(mod, 0))), FS_NOT_UNDERSTOOD);
	assert_int_equal(finding(&frame, AT(OP(lit1, 0), OP(convert, 9), OP(stack_value, 0))),
			 FS_NOT_UNDERSTOOD);
	frame.frame_base = *AT(OP(fbreg, 0));
	assert_int_equal(finding(&frame, AT(OP(fbreg, 0))), FS_OPTIMISED_OUT);
}

RUN_CASES(CASE(a_register_that_was_not_recovered_gives_no_value),
	  CASE(a_value_is_put_together_from_its_pieces), CASE(arithmetic_has_the_width_of_the_code),
	  CASE(a_hostile_location_ends))
