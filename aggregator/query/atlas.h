/*
 * A store's stacks as people see them, in one tree of calls that queries hand on to one another. To read and
 * name a stack costs far more than to count it, and most that a query meets were met by the one before.
 */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/sums.h"
#include "aggregator/symbols/namer.h"

/* Each `mark` is for the query that has the atlas, which leaves it 0. */

/* The frames that have one row in `top`. */
struct fs_term {
	struct fs_frame frame; /* without a file, a line or flags */
	uint32_t mark;
	uint64_t last_stack; /* the last that was learnt with it */
};

/* The frames of a term that differ only in their line or address. */
struct fs_spot {
	const struct fs_frame *frame;
	uint32_t term;
	bool is_kernel, is_named;
};

/* Node 0 is the root, and has no spot. A node follows its parent. */
struct fs_node {
	uint32_t parent;
	uint32_t spot : 31;
	uint32_t counts : 1; /* its stacks have no outer frame of the same term */
	uint32_t mark;
};

enum fs_trait {
	FS_TRAIT_CUT = 1,
	FS_TRAIT_LATE = 2,
	FS_TRAIT_UNNAMED = 4, /* its innermost frame */
	FS_TRAIT_PARTLY_UNNAMED = 8,
	FS_TRAITS_END = 16,
};

/* Any call into the kernel can follow any stack, so each part has its own way from the root. */
struct fs_known_stack {
	uint32_t program;     /* a node; 0 if the stack is not known yet */
	uint32_t kernel : 28; /* likewise, for the frames inside that; 0 if there are none */
	uint32_t traits : 4;
};

struct fs_known_frame {
	uint32_t spot;	  /* plus one; 0 if the frame is not known yet */
	uint32_t inlined; /* where `inlinings` has the count and the spots that symbols put inside it; 0 if
			     none */
};

/* Entries by a store's numbers, which may be few and far apart. */
union fs_known {
	struct fs_known_stack stack;
	struct fs_known_frame frame;
};

typedef FS_ARRAY(union fs_known *) fs_known_pages;

enum {
	FS_KNOWN_PAGE = 512
};

struct fs_atlas {
	FS_ARRAY(struct fs_term) terms;
	FS_ARRAY(struct fs_spot) spots;
	FS_ARRAY(struct fs_node) nodes;
	fs_known_pages stacks, frames;

	struct fs_arena arena;
	FS_ARRAY(uint32_t) inlinings;
	struct fs_map terms_by_hash, spots_by_hash;
	uint32_t *slots; /* an open table of the nodes that do not stand right behind their parent */
	size_t slot_count, slots_taken;
	uint64_t learnt;
	struct fs_map builds; /* what their files of symbols were when their frames were named */
};

/* Holds the atlas of one store between queries. Zeroed, it is empty. Thread-safe. */
struct fs_shelf {
	_Atomic(struct fs_atlas *) atlas;
	size_t stacks_max; /* it keeps the memory of about so many; 0 for the default */
};

/*
 * The caller has it to itself. It is a new one if another has the shelf's, or if symbols have changed.
 * `shelf` and `library` may be NULL.
 */
FS_MUST_CHECK struct fs_error *fs_atlas_borrow(struct fs_shelf *shelf, const struct fs_library *library,
					       struct fs_atlas **ret);
/* Frees one that has grown too large to keep. Accepts NULL. */
void fs_atlas_return(struct fs_shelf *shelf, struct fs_atlas *atlas);
void fs_cleanup_shelf(struct fs_shelf *shelf);

/* What one query needs to add to an atlas. Zeroed, with the first two fields set, it is ready for use. */
struct fs_learner {
	struct fs_atlas *atlas;
	struct fs_namer namer;

	struct fs_numbered_stack read;
	FS_ARRAY(uint32_t) spots;
};

void fs_cleanup_learner(struct fs_learner *learner);
/* A failure leaves the atlas fit for use. */
FS_MUST_CHECK struct fs_error *fs_atlas_learn(struct fs_learner *learner, struct fs_definitions *definitions,
					      uint32_t number, struct fs_known_stack *ret);

static inline const struct fs_known_stack *fs_atlas_look_up(const struct fs_atlas *atlas, uint32_t number)
{
	static const struct fs_known_stack unknown;
	size_t at = number / FS_KNOWN_PAGE;
	const union fs_known *page = at < atlas->stacks.count ? atlas->stacks.items[at] : NULL;
	return page ? &page[number % FS_KNOWN_PAGE].stack : &unknown;
}
