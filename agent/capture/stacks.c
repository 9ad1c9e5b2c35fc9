#include "agent/capture/stacks.h"

#include "agent/capture/registers_x86_64.h"
#include "common/base/file.h"
#include "common/base/text.h"

/* A signal or coroutine stack may lie in a heap of any size, with nothing to mark its end. */
#define OTHER_STACK_MAX (1 * FS_MIB)

static const struct fs_proc_mapping *writable_mapping_at(const fs_proc_mappings *mappings, uint64_t address)
{
	return fs_proc_writable_mapping(mappings->items, mappings->count, address);
}

/*
 * A C library's starts with its own address. A runtime that starts threads by itself may keep their pointers
 * in its heap, far from any stack.
 */
static bool is_control_block(int memory, const struct user_regs_struct *registers)
{
	uint64_t pointer = fs_held_thread_pointer(registers), first = 0;
	return !fs_read_at(memory, &first, fs_word_size(fs_held_is_32_bit(registers)), pointer) ||
	       first == pointer;
}

/* The stack on which the thread began; empty if it cannot be told. */
static struct fs_span home_stack(const fs_proc_mappings *mappings, const struct user_regs_struct *registers,
				 bool is_first, int memory)
{
	uint64_t top = fs_held_thread_pointer(registers);
	const struct fs_proc_mapping *own =
		is_control_block(memory, registers) ? writable_mapping_at(mappings, top) : NULL;
	bool runs_on_own = own && fs_held_sp(registers) - own->start < top - own->start;
	/* After a fork from another thread, the first thread's stack is not "[stack]". */
	if (is_first && !runs_on_own) {
		FS_ARRAY_EACH(mapping, mappings)
			if (fs_equal(mapping->path, "[stack]"))
				return (struct fs_span){ mapping->start, mapping->end };
	}
	return own ? (struct fs_span){ own->start, top } : (struct fs_span){ 0 };
}

void fs_stack_spans(const fs_proc_mappings *mappings, const struct user_regs_struct *registers, bool is_first,
		    int memory, struct fs_span ret[static FS_STACK_SPANS])
{
	uint64_t sp = fs_held_sp(registers), low = sp - FS_RED_ZONE;
	struct fs_span home = home_stack(mappings, registers, is_first, memory);
	ret[0] = (struct fs_span){ 0 };
	ret[1] = home;
	if (sp >= home.start && sp < home.end) {
		ret[1].start = FS_MAX(low, home.start);
		return;
	}
	/* It is in a signal handler or a coroutine, or has overflowed: its callers may be anywhere at home.
	 */
	const struct fs_proc_mapping *other = writable_mapping_at(mappings, sp);
	if (other)
		ret[0] = (struct fs_span){ FS_MAX(low, other->start),
					   FS_MIN(other->end, sp + OTHER_STACK_MAX) };
}
