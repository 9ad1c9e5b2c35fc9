/*
 * A runtime may keep frames outside the thread's stack, where the copy of a sample does not reach: an
 * interpreter's frames, or a goroutine's while its thread is on the system stack. Read later, they would be
 * those of another moment. So a plug-in states a plan, which is followed in the instant in which the
 * registers are taken: by the kernel for a sample, and otherwise while the thread is held. 64-bit processes
 * only.
 */
#pragma once

#include "agent/target/memory.h"
#include "common/base/array.h"
#include "common/base/error.h"

enum {
	FS_CHAIN_WORDS_MAX = 17,
	/* The words that are given. Each read adds the next. */
	FS_HEAD_THREAD_POINTER = 0,
	FS_HEAD_ANCHOR = 1,
	FS_HEAD_GIVEN = 2,
	FS_LINK_ADDRESS = 0,
	FS_LINK_GIVEN = 1,
	FS_CHAIN_STACKS_MAX = 5,
	FS_CHAIN_BLOCK = 512, /* bytes; aligned, so it lies in one page */
};

/* The 8 bytes at an earlier word plus `offset`; 0 if that word is 0, or they cannot be read. */
struct fs_chain_read {
	uint32_t from;
	int32_t offset;
};

/*
 * Another stack of the thread's, as three words of the head. If `sp` lies from `low` up to `high`, the stack
 * is copied from the word below `sp` to `beyond` bytes past `high`.
 */
struct fs_chain_stack {
	uint32_t low, sp, high, beyond;
};

/* Plain data without padding: it is compared, and sent to the tracer and the kernel. */
struct fs_chain_plan {
	uint64_t anchor;
	/* The head is read once, and its last word is the address of the first link. */
	uint32_t head_reads;
	/* The first read of a link gives the address of the next. The chain ends at 0. */
	uint32_t link_reads;
	/*
	 * If not 0, this word of the head is a list's first node. It is replaced by the first node that holds
	 * the thread pointer at `search_key`, or by 0.
	 */
	uint32_t search_word;
	int32_t search_next, search_key;
	uint32_t links_must_rise; /* if not 0, the chain also ends where the next address is no higher */
	struct fs_chain_read head[FS_CHAIN_WORDS_MAX - FS_HEAD_GIVEN];
	struct fs_chain_read link[FS_CHAIN_WORDS_MAX - FS_LINK_GIVEN];
	/*
	 * If there are any, `link_reads` is 0, and a link is an address and the block that lies there. The
	 * walker reads these stacks as it does the thread's own. Where room is short, the first are served.
	 */
	uint64_t stack_count;
	struct fs_chain_stack stacks[FS_CHAIN_STACKS_MAX];
};

/* Borrows its words. */
struct fs_chain {
	const uint64_t *head;
	const uint64_t *links; /* `link_words` for each, innermost first */
	size_t link_words, link_count;
	bool is_cut; /* there were more links than room */
	bool has_stacks;
};

static inline const uint64_t *fs_chain_link(const struct fs_chain *chain, size_t position)
{
	return chain->links + position * chain->link_words;
}

/* A thread's memory, with the stacks of its chain laid over it. It must not move once it is in use. */
struct fs_chain_overlay {
	struct fs_memory memory;
	const struct fs_memory *under;
	const struct fs_chain *chain;
	size_t starts[FS_CHAIN_STACKS_MAX +
		      1]; /* the first link of each run of blocks, and then their number */
};

/* FS_CHAIN_WORDS_MAX words for the head, and then the links. */
typedef FS_ARRAY(uint64_t) fs_chain_words;

/* Whether its counts and references are in range. Nothing else here takes a plan that is not. */
bool fs_chain_plan_is_sound(const struct fs_chain_plan *plan);
/* Replaces `out`. Stops after `links_max` links, and at a cycle. */
FS_MUST_CHECK struct fs_error *fs_chain_follow(const struct fs_chain_plan *plan,
					       const struct fs_memory *memory, uint64_t thread_pointer,
					       size_t links_max, fs_chain_words *out);
/* False if there are too few words for a head. */
bool fs_chain_view(const struct fs_chain_plan *plan, const uint64_t *words, size_t count,
		   struct fs_chain *ret);
/* Gives `under` itself if the chain is NULL or has no stacks. */
const struct fs_memory *fs_chain_overlay(struct fs_chain_overlay *overlay, const struct fs_chain *chain,
					 const struct fs_memory *under);
