#include <stdlib.h>

#include "agent/runtime/jvm/loops.h"
#include "agent/unwind/decoder_x86_64.h"

enum {
	INSTRUCTIONS_MAX = 1024,
	TARGETS_MAX = 128,
	POLLS_MAX = 8,
	WINDOW_BYTES = 512,
	TEST = 0x85,
};

struct search {
	const struct fs_jvm_body *body;
	uint64_t goal;
	bool has_met_goal;
	uint64_t targets[TARGETS_MAX];
	size_t polls[POLLS_MAX];
	size_t target_count, poll_count, steps;
	uint64_t window_start;
	uint8_t window[WINDOW_BYTES + 2 * FS_X86_SIZE_MAX];
};

static bool decode(struct search *search, uint64_t address, struct fs_x86_instruction *ret)
{
	const struct fs_jvm_body *body = search->body;
	if (address < body->start || address >= body->end)
		return false;
	if (!search->window_start || address - search->window_start >= WINDOW_BYTES) {
		size_t size = FS_MIN(sizeof search->window, body->end - address);
		memset(search->window, 0, sizeof search->window);
		search->window_start =
			fs_memory_read(body->memory, address, search->window, size) ? address : 0;
	}
	return search->window_start && fs_x86_decode(search->window + (address - search->window_start), ret);
}

static int compare_offsets(const void *a, const void *b)
{
	int32_t left = *(const int32_t *)a, right = *(const int32_t *)b;
	return (left > right) - (left < right);
}

static void add_target(struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == address)
			return;
	if (search->target_count < TARGETS_MAX)
		search->targets[search->target_count++] = address;
}

/* Up to a jump or a record. That of a call is at its return. */
static void follow(struct search *search, uint64_t at, bool passes_record)
{
	const struct fs_jvm_body *body = search->body;
	struct fs_x86_instruction instruction;
	for (; search->steps++ < INSTRUCTIONS_MAX && decode(search, at, &instruction);
	     passes_record = false) {
		int32_t offset = (int32_t)(at - body->start);
		const int32_t *record =
			bsearch(&offset, body->records, body->record_count, sizeof offset, compare_offsets);
		if (record && !passes_record) {
			if (instruction.opcode == TEST && instruction.in_memory &&
			    search->poll_count < POLLS_MAX)
				search->polls[search->poll_count++] = (size_t)(record - body->records);
			return;
		}
		search->has_met_goal |= at == search->goal;
		at += instruction.size;
		enum fs_x86_flow flow = fs_x86_flow_of(&instruction);
		if (flow == FS_X86_BRANCH || flow == FS_X86_JUMP)
			add_target(search, at + (uint64_t)instruction.immediate);
		if (flow == FS_X86_JUMP || flow == FS_X86_INDIRECT_JUMP || flow == FS_X86_RETURN)
			return;
	}
}

static void explore(struct search *search, uint64_t from)
{
	follow(search, from, true);
	for (size_t i = 0; i < search->target_count && !search->has_met_goal; i++)
		follow(search, search->targets[i], false);
}

/* Between the polls of nested loops there are two answers, of which neither is taken. */
size_t fs_jvm_find_loop(const struct fs_jvm_body *body, uint64_t address)
{
	size_t found = body->record_count;
	struct search ahead = { .body = body };
	explore(&ahead, address);
	for (size_t i = 0; i < ahead.poll_count; i++) {
		if (ahead.polls[i] == found)
			continue;
		struct search back = { .body = body, .goal = address };
		explore(&back, body->start + (uint64_t)body->records[ahead.polls[i]]);
		if (back.has_met_goal && found != body->record_count)
			return body->record_count;
		found = back.has_met_goal ? ahead.polls[i] : found;
	}
	return ahead.steps < INSTRUCTIONS_MAX ? found : body->record_count;
}
