#include "agent/runtime/go/code_x86_64.h"

#include <cpuid.h>
#include <signal.h>
#include <ucontext.h>

#include "agent/unwind/decoder_x86_64.h"

enum {
	CODE_MAX = 1024,
	STORE = 0x89,
	LOAD = 0x8b,
	COMPARE = 0x3b,
	SET = 0xc7,
	FS_PREFIX = 0x64,
	R12 = 12,
	WORD = sizeof(uint64_t),
};

/* The instructions of one function, in their order. */
struct listing {
	uint8_t code[CODE_MAX + 2 * FS_X86_SIZE_MAX];
	size_t size, at; /* `at` is where the current one starts */
	struct fs_x86_instruction now;
};

static void open_listing(struct fs_go_binary *binary, const struct fs_go_function *function,
			 struct listing *ret)
{
	*ret = (struct listing){ .size = FS_MIN(function->end - function->entry, CODE_MAX) };
	if (!fs_go_read(binary, function->entry, ret->code, ret->size))
		ret->size = 0;
}

static bool advance(struct listing *listing)
{
	listing->at += listing->now.size;
	return listing->at < listing->size && fs_x86_decode(listing->code + listing->at, &listing->now);
}

static bool accesses(const struct fs_x86_instruction *instruction, unsigned opcode, unsigned base)
{
	return instruction->opcode == opcode && instruction->is_wide && instruction->in_memory &&
	       !instruction->has_index && instruction->rm == base;
}

/* It loads g, then its m into rbx, compares g with gsignal and with curg, and takes g0's stack pointer. */
static bool read_switcher(struct listing *listing, struct fs_go_layout *out)
{
	bool has_m = false, has_sp = false;
	int32_t constant = 0; /* position-independent code has the offset in a register */
	for (const struct fs_x86_instruction *now = &listing->now; advance(listing);) {
		if (now->opcode == SET && !now->in_memory)
			constant = (int32_t)now->immediate;
		else if (!out->g && listing->code[listing->at] == FS_PREFIX && now->opcode == LOAD)
			out->g = now->rm == FS_X86_NO_REGISTER ? now->displacement : constant;
		else if (accesses(now, COMPARE, FS_X86_BX) && !out->curg)
			*(out->gsignal ? &out->curg : &out->gsignal) = now->displacement;
		has_m |= accesses(now, LOAD, FS_X86_AX) && now->reg == FS_X86_BX &&
			 now->displacement == FS_GO_G_M;
		has_sp |= accesses(now, LOAD, FS_X86_DX) && now->displacement == FS_GO_G_SP;
	}
	return has_m && has_sp && out->g < 0 && out->curg > 0 && out->gsignal > 0;
}

bool fs_go_find_layout(struct fs_go_binary *binary, const struct fs_go_function *switcher,
		       const struct fs_go_function *clock, struct fs_go_layout *ret)
{
	struct listing listing;
	*ret = (struct fs_go_layout){ 0 };
	open_listing(binary, clock, &listing);
	while (!ret->vdso_sp && advance(&listing))
		if (accesses(&listing.now, LOAD, FS_X86_BX) && listing.now.reg == FS_X86_DX)
			ret->vdso_sp = listing.now.displacement;
	open_listing(binary, switcher, &listing);
	return read_switcher(&listing, ret);
}

/* It loads the slice's address, and then its length. */
uint64_t fs_go_find_goroutines(struct fs_go_binary *binary, const struct fs_go_function *lister)
{
	struct listing listing;
	open_listing(binary, lister, &listing);
	for (uint64_t last = 0; advance(&listing);) {
		if (!accesses(&listing.now, LOAD, FS_X86_NO_REGISTER))
			continue;
		uint64_t address = lister->entry + listing.at + listing.now.size +
				   (uint64_t)(int64_t)listing.now.displacement;
		if (address == last + WORD || address == last - WORD)
			return FS_MIN(address, last);
		last = address;
	}
	return 0;
}

/* The frame's size was `before` and is `after`. Where that changes, the table has followed the stack pointer.
 */
static void follow(const struct fs_x86_instruction *now, int32_t before, int32_t after,
		   struct fs_go_stance *stance, unsigned *keeper)
{
	bool moves = now->opcode == STORE || now->opcode == LOAD;
	if (now->written >> FS_X86_SP & 1 && before == after) {
		if (moves)
			stance->footing = stance->footing == FS_GO_AT_HOME ? FS_GO_SWITCHED : FS_GO_AT_HOME;
		else if (stance->footing == FS_GO_AT_HOME)
			stance->footing = FS_GO_SHIFTED;
		stance->has_slot = false;
	} else if (now->opcode == STORE && !now->in_memory && now->reg == FS_X86_SP &&
		   (now->rm == FS_X86_BX || now->rm == FS_X86_BP || now->rm == R12)) {
		*keeper = now->rm;
		stance->keeper_size = before;
	} else if (stance->footing == FS_GO_SHIFTED && accesses(now, STORE, FS_X86_SP) &&
		   now->reg == FS_X86_DX) {
		stance->has_slot = true;
		stance->slot = now->displacement;
	} else if (now->written >> *keeper & 1) {
		*keeper = FS_X86_NO_REGISTER;
	}
}

bool fs_go_find_stance(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		       struct fs_go_stance *ret)
{
	struct listing listing;
	unsigned keeper = FS_X86_NO_REGISTER;
	*ret = (struct fs_go_stance){ .footing = FS_GO_AT_HOME };
	open_listing(binary, function, &listing);
	for (int32_t before = 0, after = 0; advance(&listing); before = after) {
		uint64_t end = function->entry + listing.at + listing.now.size;
		if (end > address) {
			ret->has_keeper = keeper != FS_X86_NO_REGISTER;
			ret->keeper = keeper == FS_X86_BP ? FS_REGISTER_FP
							  : (uint8_t)keeper; /* the others' numbers agree */
			return true;
		}
		if (!fs_go_frame_size(binary, function, end, &after))
			return false;
		follow(&listing.now, before, after, ret, &keeper);
	}
	return false;
}

static void restore(const struct fs_memory *memory, uint64_t address, unsigned number,
		    struct fs_registers *registers)
{
	if (fs_memory_read(memory, address, &registers->value[number], WORD))
		registers->known |= 1U << number;
}

void fs_go_restore_for_c(const struct fs_memory *memory, uint64_t top, struct fs_registers *registers)
{
	static const uint8_t downwards[] = { FS_REGISTER_FP, 15, 14, 13, 12, 3 };
	for (size_t i = 0; i < FS_COUNT(downwards); i++)
		restore(memory, top - (i + 1) * WORD, downwards[i], registers);
}

void fs_go_restore_frame_pointer(const struct fs_memory *memory, uint64_t top, struct fs_registers *registers)
{
	restore(memory, top - WORD, FS_REGISTER_FP, registers);
}

struct signal_frame {
	uint64_t flags, link, stack[3];
	mcontext_t machine;
	uint64_t blocked;
	siginfo_t info;
};

/* The extended state lies above the frame. It lacks the matrix registers, unless a thread has used them. */
static unsigned extended_state_size(void)
{
	enum {
		STATE_LEAF = 13,
		TILES = 18,
		LEGACY_SIZE = 512,
		END_MARK_SIZE = 4
	};
	unsigned whole = 0, tiles_at = 0, unused = 0;
	if (!__get_cpuid_count(STATE_LEAF, 0, &unused, &whole, &unused, &unused) || !whole)
		return LEGACY_SIZE;
	__get_cpuid_count(STATE_LEAF, TILES, &unused, &tiles_at, &unused, &unused);
	return (tiles_at ? FS_MIN(tiles_at, whole) : whole) + END_MARK_SIZE;
}

int32_t fs_go_interrupted_sp_offset(void)
{
	static int32_t offset; /* in a virtual machine each question is slow */
	if (!offset) {
		int32_t state = -(int32_t)extended_state_size() & -64;
		int32_t frame = (state - (int32_t)sizeof(struct signal_frame) - WORD) & -16;
		offset = frame + (int32_t)offsetof(struct signal_frame, machine.gregs[REG_RSP]);
	}
	return offset;
}

bool fs_go_read_signal(const struct fs_memory *memory, uint64_t sp, struct fs_go_signal *ret)
{
	static const uint8_t places[FS_REGISTER_COUNT] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
							   REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
							   REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
							   REG_R15, REG_RIP };
	struct signal_frame frame;
	if (!fs_memory_read(memory, sp, &frame, sizeof frame))
		return false;
	*ret = (struct fs_go_signal){ .registers.known = (1U << FS_REGISTER_COUNT) - 1,
				      .number = frame.info.si_signo,
				      .code = frame.info.si_code,
				      .address = (uintptr_t)frame.info.si_addr,
				      .sender = frame.info.si_pid };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		ret->registers.value[i] = (uint64_t)frame.machine.gregs[places[i]];
	return true;
}
