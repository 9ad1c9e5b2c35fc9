/*
 * The rule cache. All that the walker needs of one address of one file, its rule and its name, is worked out
 * once and found again with one hash look-up. It belongs to the module, so all processes share it.
 */
#pragma once

#include "agent/target/target.h"
#include "agent/unwind/rule.h"

#define FS_RUNTIME_NATIVE "native"

struct fs_site {
	const struct fs_frame *frame; /* sealed */
	const struct fs_rule *rule;   /* NULL if there is none */
	struct fs_module *module;     /* NULL outside any file */
	uint64_t address;	      /* the file's own */
	uint64_t function_start;      /* the file's own address; 0 if unknown */
	const char *variant;	      /* the compiler's suffix on the symbol, such as "cold"; or "" */
	/* Set only by a plug-in, for code whose two addresses above are the process's. False if it has no
	 * line. */
	bool (*find_line)(const struct fs_site *site, struct fs_buffer *file, uint32_t *ret_line);
	const struct fs_rule *derived_rule; /* see derived.h: the last resort, after the plug-ins */
	const struct fs_site *self;	    /* set by fs_site_get, so that a copy can be told */
	/* The rest only once the module has its source table, which only a profile's has. */
	const struct fs_frame *with_line; /* `frame` with its file and line; may be NULL */
	const struct fs_site *inlined;	  /* innermost first */
	size_t inlined_count;
};

/* Whether the file's DWARF may be asked about it. A plug-in that names code in a file gives all there is. */
static inline bool fs_site_is_native(const struct fs_site *site)
{
	return site->module && strcmp(site->frame->runtime, FS_RUNTIME_NATIVE) == 0;
}

/*
 * The site for `address` of the process, which lies in `mapping` (NULL if in none). It stays valid while the
 * module lives, until a call with another `walk` number: only then does a cache that has grown too large
 * reset.
 */
FS_MUST_CHECK struct fs_error *fs_site_get(const struct fs_mapping *mapping, uint64_t address, uint64_t walk,
					   const struct fs_site **ret);
/* How a site's rule leads to the caller, where that is plain enough for trail.h. */
enum fs_hop_kind {
	FS_HOP_OTHER,
	FS_HOP_ROOT,
	FS_HOP_FROM_SP, /* the CFA is that register plus the offset, and the return address lies just below it
			 */
	FS_HOP_FROM_FP,
};

/* A place in the cache. */
struct fs_hop {
	uint64_t address;
	const struct fs_site *site; /* NULL if the place is free */
	uint64_t key;		    /* a hash of all the site's frames */
	int32_t cfa_offset;
	int16_t fp_offset; /* of the caller's frame pointer from the CFA; 0 if it is still in its register */
	uint8_t kind;
};

struct fs_hop fs_hop_make(const struct fs_site *site);

/* Open addressing, at most half full: this look-up is most of the cost of a sample. */
struct fs_hops {
	struct fs_hop *slots;
	size_t capacity;
};

/* The module's cache, as fs_site_get sees it in that walk. NULL when memory runs out. */
const struct fs_hops *fs_hops_open(struct fs_module *module, uint64_t walk);

/* The place of the file's `address`, or a free one. Lent until the next site is made. */
static inline struct fs_hop *fs_hops_find(const struct fs_hops *hops, uint64_t address)
{
	size_t at = (address * UINT64_C(0x9e3779b97f4a7c15)) >> 32 & (hops->capacity - 1);
	while (hops->slots[at].address != address && hops->slots[at].site)
		at = (at + 1) & (hops->capacity - 1);
	return &hops->slots[at];
}

/* Whether fs_site_get gave it for an address of a file, and no plug-in made it. */
static inline bool fs_site_is_its_files(const struct fs_site *site)
{
	return site->self == site;
}
