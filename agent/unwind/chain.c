#include "agent/unwind/chain.h"

enum {
	NODES_MAX = 1 << 16,
	BLOCK = 512,
	BLOCKS = 64,
	BLOCK_LINK_WORDS = FS_LINK_GIVEN + FS_CHAIN_BLOCK / sizeof(uint64_t),
	STACK_BLOCKS_MAX = 1 << 15,
};

/* Each read of a live process is a system call, and the thread is held meanwhile. */
struct cache {
	const struct fs_memory *memory;
	uint64_t addresses[BLOCKS];
	uint8_t bytes[BLOCKS][BLOCK];
};

static bool reads_are_sound(const struct fs_chain_read *reads, size_t count, size_t given)
{
	if (!count || count > FS_CHAIN_WORDS_MAX - given)
		return false;
	for (size_t i = 0; i < count; i++)
		if (reads[i].from >= given + i)
			return false;
	return true;
}

static bool stacks_are_sound(const struct fs_chain_plan *plan)
{
	if (plan->link_reads || plan->stack_count > FS_CHAIN_STACKS_MAX)
		return false;
	for (const struct fs_chain_stack *stack = plan->stacks; stack < plan->stacks + plan->stack_count;
	     stack++)
		if (stack->low >= FS_CHAIN_WORDS_MAX || stack->sp >= FS_CHAIN_WORDS_MAX ||
		    stack->high >= FS_CHAIN_WORDS_MAX || stack->beyond > INT32_MAX)
			return false;
	return true;
}

bool fs_chain_plan_is_sound(const struct fs_chain_plan *plan)
{
	return reads_are_sound(plan->head, plan->head_reads, FS_HEAD_GIVEN) &&
	       (plan->stack_count ? stacks_are_sound(plan)
				  : reads_are_sound(plan->link, plan->link_reads, FS_LINK_GIVEN)) &&
	       (!plan->search_word ||
		(plan->search_word >= FS_HEAD_GIVEN && plan->search_word < FS_HEAD_GIVEN + plan->head_reads));
}

static uint64_t read_word(struct cache *cache, uint64_t base, int32_t offset)
{
	uint64_t address = base + (uint64_t)(int64_t)offset, start = address - address % BLOCK, word = 0;
	size_t slot = start / BLOCK % BLOCKS;
	if (!base || !start)
		return 0;
	if (cache->addresses[slot] != start)
		cache->addresses[slot] =
			fs_memory_read(cache->memory, start, cache->bytes[slot], BLOCK) ? start : 0;
	bool is_cached = cache->addresses[slot] &&
			 fs_region_read(&(struct fs_region){ start, cache->bytes[slot], BLOCK }, address,
					&word, sizeof word);
	return is_cached ? word : fs_memory_word(cache->memory, address, sizeof word);
}

static uint64_t search(const struct fs_chain_plan *plan, struct cache *cache, uint64_t node, uint64_t key)
{
	for (size_t i = 0; key && node && i < NODES_MAX;
	     i++, node = read_word(cache, node, plan->search_next))
		if (read_word(cache, node, plan->search_key) == key)
			return node;
	return 0;
}

/* 0 at the end. */
static uint64_t next_address(const struct fs_chain_plan *plan, const uint64_t *link)
{
	return plan->links_must_rise && link[FS_LINK_GIVEN] <= link[FS_LINK_ADDRESS] ? 0
										     : link[FS_LINK_GIVEN];
}

static struct fs_error *copy_stacks(const struct fs_chain_plan *plan, const struct fs_memory *memory,
				    size_t room, fs_chain_words *out)
{
	for (const struct fs_chain_stack *stack = plan->stacks; stack < plan->stacks + plan->stack_count;
	     stack++) {
		uint64_t sp = out->items[stack->sp], high = out->items[stack->high];
		if (sp < out->items[stack->low] || sp >= high)
			continue;
		for (uint64_t at = (sp - sizeof sp) & -(uint64_t)FS_CHAIN_BLOCK;
		     room && at < high + stack->beyond; at += FS_CHAIN_BLOCK, room--) {
			FS_NEED(fs_array_reserve(out, out->count + BLOCK_LINK_WORDS));
			uint64_t *link = out->items + out->count;
			link[FS_LINK_ADDRESS] = at;
			if (!fs_memory_read(memory, at, link + FS_LINK_GIVEN, FS_CHAIN_BLOCK))
				break;
			out->count += BLOCK_LINK_WORDS;
		}
	}
	return NULL;
}

struct fs_error *fs_chain_follow(const struct fs_chain_plan *plan, const struct fs_memory *memory,
				 uint64_t thread_pointer, size_t links_max, fs_chain_words *out)
{
	struct cache *cache = &(struct cache){ .memory = memory };
	FS_NEED(fs_array_reserve(out, FS_CHAIN_WORDS_MAX));
	uint64_t *head = memset(out->items, 0, FS_CHAIN_WORDS_MAX * sizeof *head);
	out->count = FS_CHAIN_WORDS_MAX;
	head[FS_HEAD_THREAD_POINTER] = thread_pointer;
	head[FS_HEAD_ANCHOR] = plan->anchor;
	uint64_t address = 0;
	for (size_t i = 0; i < plan->head_reads; i++) {
		address = read_word(cache, head[plan->head[i].from], plan->head[i].offset);
		if (FS_HEAD_GIVEN + i == plan->search_word)
			address = search(plan, cache, address, thread_pointer);
		head[FS_HEAD_GIVEN + i] = address;
	}
	if (plan->stack_count)
		return copy_stacks(plan, memory, FS_MIN(links_max, STACK_BLOCKS_MAX), out);

	uint64_t milestone = 0; /* Brent's way to find a cycle */
	for (size_t count = 0; address && address != milestone && count < links_max; count++) {
		uint64_t link[FS_CHAIN_WORDS_MAX] = { address };
		for (size_t i = 0; i < plan->link_reads; i++)
			link[FS_LINK_GIVEN + i] =
				read_word(cache, link[plan->link[i].from], plan->link[i].offset);
		for (size_t i = 0; i < FS_LINK_GIVEN + plan->link_reads; i++)
			FS_NEED(fs_array_push(out, link[i]));
		milestone = count & (count - 1) ? milestone : address;
		address = next_address(plan, link);
	}
	return NULL;
}

bool fs_chain_view(const struct fs_chain_plan *plan, const uint64_t *words, size_t count,
		   struct fs_chain *ret)
{
	if (count < FS_CHAIN_WORDS_MAX)
		return false;
	*ret = (struct fs_chain){ .head = words,
				  .links = words + FS_CHAIN_WORDS_MAX,
				  .link_words = plan->stack_count ? BLOCK_LINK_WORDS
								  : FS_LINK_GIVEN + plan->link_reads,
				  .has_stacks = plan->stack_count };
	ret->link_count = (count - FS_CHAIN_WORDS_MAX) / ret->link_words;
	if (ret->has_stacks)
		return true;
	ret->is_cut = ret->link_count ? next_address(plan, fs_chain_link(ret, ret->link_count - 1))
				      : words[FS_HEAD_GIVEN + plan->head_reads - 1];
	return true;
}

/* NULL if it was not copied. */
static const uint8_t *find_block(const struct fs_chain_overlay *overlay, uint64_t address)
{
	for (const size_t *start = overlay->starts;
	     start < overlay->starts + FS_CHAIN_STACKS_MAX && start[0] < start[1]; start++) {
		uint64_t position =
			(address - fs_chain_link(overlay->chain, *start)[FS_LINK_ADDRESS]) / FS_CHAIN_BLOCK;
		if (position < start[1] - start[0])
			return (const uint8_t *)(fs_chain_link(overlay->chain, *start + position) +
						 FS_LINK_GIVEN);
	}
	return NULL;
}

/* The blocks come first: what lies under them may be a copy of another moment, made for another thread. */
static bool read_overlay(const void *context, uint64_t address, void *out, size_t size)
{
	const struct fs_chain_overlay *overlay = context;
	for (size_t done = 0, part = 0; done < size; done += part) {
		const uint8_t *block = find_block(overlay, address + done);
		size_t offset = (address + done) % FS_CHAIN_BLOCK;
		part = FS_MIN(size - done, FS_CHAIN_BLOCK - offset);
		if (block)
			memcpy((uint8_t *)out + done, block + offset, part);
		else if (!fs_memory_read(overlay->under, address + done, (uint8_t *)out + done, part))
			return false;
	}
	return true;
}

const struct fs_memory *fs_chain_overlay(struct fs_chain_overlay *overlay, const struct fs_chain *chain,
					 const struct fs_memory *under)
{
	if (!chain || !chain->has_stacks)
		return under;
	*overlay = (struct fs_chain_overlay){ { under->stack, read_overlay, overlay }, under, chain, { 0 } };
	for (size_t run = 1, at = 0; run <= FS_CHAIN_STACKS_MAX; overlay->starts[run++] = at) {
		uint64_t next = at < chain->link_count ? fs_chain_link(chain, at)[FS_LINK_ADDRESS] : 0;
		for (; at < chain->link_count && fs_chain_link(chain, at)[FS_LINK_ADDRESS] == next; at++)
			next += FS_CHAIN_BLOCK;
	}
	return &overlay->memory;
}
