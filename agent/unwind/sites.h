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
/* Whether fs_site_get gave it for an address of a file, and no plug-in made it. */
static inline bool fs_site_is_its_files(const struct fs_site *site)
{
	return site->self == site;
}
