/* A capture has the stack that each thread is on. A thread of Go's has up to two more. */
#include "agent/runtime/go/internal.h"
#include "agent/runtime/go/messages.h"
#include "common/base/text.h"

/* A goroutine's stack overflows at 1 GB. Its innermost part shows the cycle. */
#define OFFENDER_BYTES_MAX (4 * FS_MIB)
#define OTHER_BYTES_MAX (256 * FS_KIB)
#define SIGNAL_STACK_BYTES_MAX (64 * FS_KIB)
#define PAGE (4 * FS_KIB)

enum {
	WORD = sizeof(uint64_t),
	G_BYTES = 512,
};

static struct fs_span keep_goroutine(const struct fs_memory *memory, uint64_t g, uint64_t *ret_sp)
{
	uint64_t words[G_BYTES / WORD] = { 0 };
	fs_memory_read(memory, g, words, sizeof words);
	*ret_sp = words[FS_GO_G_SP / WORD];
	return (struct fs_span){ words[FS_GO_G_LOW / WORD], words[FS_GO_G_HIGH / WORD] };
}

static uint64_t lower_within(struct fs_span stack, uint64_t lowest, uint64_t address)
{
	return address >= stack.start && address < lowest ? address : lowest;
}

/* Where a running goroutine stands is told only by its thread's registers, or by those in a signal's frame.
 */
static void keep_stack(const struct fs_keeping *keeping, uint64_t g, struct fs_span handler, size_t limit)
{
	const struct fs_memory *memory = &keeping->space->memory;
	uint64_t sp = 0;
	struct fs_span stack = keep_goroutine(memory, g, &sp);
	uint64_t lowest = stack.start;
	if (stack.end - stack.start > limit) {
		lowest = lower_within(stack, stack.end, sp);
		for (size_t i = 0; i < keeping->stack_count; i++)
			lowest = lower_within(stack, lowest, keeping->stacks[i].start);
		for (uint64_t at = handler.start; at < handler.end; at += WORD)
			lowest = lower_within(stack, lowest, fs_memory_word(memory, at, WORD));
	}
	for (uint64_t at = lowest / PAGE * PAGE; at < stack.end && at < lowest + limit; at += PAGE)
		fs_memory_word(memory, at, 1);
}

/* The part of the signal stack that is in use; empty if the thread is in no handler. */
static struct fs_span find_handler(const struct fs_keeping *keeping, uint64_t gsignal)
{
	uint64_t sp = 0;
	struct fs_span stack = keep_goroutine(&keeping->space->memory, gsignal, &sp),
		       used = { stack.end, stack.end };
	for (size_t i = 0; i < keeping->stack_count; i++)
		used.start = lower_within(stack, used.start, keeping->stacks[i].start / WORD * WORD);
	return used.end - used.start <= SIGNAL_STACK_BYTES_MAX ? used : (struct fs_span){ 0 };
}

static void keep_threads(const struct fs_go_process *process, const struct fs_go_layout *layout,
			 const struct fs_keeping *keeping)
{
	struct fs_chain_plan plan;
	fs_go_plan(process->binary, layout, &plan);
	FS_AUTO(array) fs_chain_words words = { 0 };
	FS_AUTO(buffer) struct fs_buffer message = { 0 };
	for (size_t i = 0;
	     i < keeping->address_count &&
	     !fs_failed(fs_chain_follow(&plan, process->memory, keeping->thread_pointers[i], 0, &words));
	     i++) {
		const uint64_t *head = words.items;
		if (!head[FS_GO_M])
			continue;
		struct fs_span handler = find_handler(keeping, head[FS_GO_GSIGNAL]);
		keep_stack(keeping, head[FS_GO_G0], handler, OTHER_BYTES_MAX);
		keep_stack(keeping, head[FS_GO_CURG], handler, i ? OTHER_BYTES_MAX : OFFENDER_BYTES_MAX);
		if (!i)
			fs_go_put_panic(process, head[FS_GO_CURG], &message);
	}
}

uint64_t fs_go_first_goroutine(const struct fs_memory *memory, const struct fs_go_landmarks *landmarks,
			       uint64_t bias)
{
	return landmarks->goroutines
		       ? fs_memory_word(memory, fs_memory_word(memory, landmarks->goroutines + bias, WORD),
					WORD)
		       : 0;
}

void fs_go_preserve(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	const struct fs_proc_mapping *code = dying->mappings, *end = code + dying->mapping_count;
	while (code < end && !(code->executable && fs_equal(code->path, dying->executable)))
		code++;
	int fd = code < end ? dying->open_file(dying, code) : -1;
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	struct fs_go_binary binary;
	struct fs_go_process process = { &binary, .memory = &keeping->space->memory };
	if (fd < 0 || fs_failed(fs_elf_open(fd, &elf)) || !fs_go_binary_open(&binary, elf) ||
	    !fs_elf_load_bias(elf, code->start, code->offset, &process.bias))
		return;
	struct fs_go_landmarks landmarks;
	fs_go_find_landmarks(&binary, &landmarks);
	if (landmarks.has_layout)
		keep_threads(&process, &landmarks.layout, keeping);
	keep_stack(keeping, fs_go_first_goroutine(process.memory, &landmarks, process.bias),
		   (struct fs_span){ 0 }, OTHER_BYTES_MAX);
}
