/*
 * Finds a frame's caller in code that has no unwind information, by reading on from the frame's address to
 * where the code leaves. So a prologue, an epilogue and code without a frame are told apart, and a frame
 * pointer is followed only where the code itself will follow it.
 */
#pragma once

#include "agent/target/space.h"
#include "agent/unwind/walker.h"

/* What the code is known to keep to. */
enum fs_convention {
	FS_CONVENTION_C,	    /* only that calls keep the stack pointer and the registers that C's do */
	FS_CONVENTION_V8_BUILTIN,   /* a frame is linked by the frame pointer; some calls are made without one
				     */
	FS_CONVENTION_V8_GENERATED, /* and all its calls are made with one, but for two that can be told */
};

/* A value in terms of the frame's registers. */
struct fs_term {
	enum __attribute__((packed)) {
		FS_TERM_UNKNOWN,
		FS_TERM_SUM,   /* the register plus the offset */
		FS_TERM_SAVED, /* the word at that address */
	} kind;
	uint8_t base; /* private to the architecture */
	int32_t offset;
};

/* The caller's registers. Zeroed, it says that there is no way out. */
struct fs_way_out {
	struct fs_term ip, sp, fp;
	uint16_t kept;	     /* the other registers that are the caller's too; private likewise */
	bool is_framed;	     /* the frame pointer is at the frame's own link */
	bool caller_is_bare; /* the caller has yet to get its frame, which this code builds for it */
	bool was_unreadable; /* there is none because the code is not there to read */
};

/* A process's code. What lies in a file is read there, as a capture lacks it. */
struct fs_code_source {
	const struct fs_target *target;
	const struct fs_space *space;
};

/* Reads all `size` bytes, which lie in one mapping of code, or fails. */
bool fs_code_read(const struct fs_code_source *source, uint64_t address, void *out, size_t size);

struct fs_lookahead {
	struct fs_code_source source;
	enum fs_convention convention;
	uint64_t address;
	bool is_interrupted; /* else `address` is a return address */
	struct fs_code_bounds {
		uint64_t start, end; /* of the function if that is known, else of the mapping */
	} bounds;
};

/* Ends in bounded time on any code. */
struct fs_way_out fs_look_ahead(const struct fs_lookahead *lookahead);
/* Of a frame that is linked by the frame pointer, and of one that has only its return address. */
struct fs_way_out fs_way_out_framed(void);
struct fs_way_out fs_way_out_bare(void);

/*
 * Turns the registers into the caller's, or sets the end. The caller's address must lie in code and, with
 * `needs_call`, follow a call, unless that code is gone.
 */
bool fs_way_out_take(const struct fs_way_out *way, const struct fs_code_source *source, bool needs_call,
		     struct fs_stepping *stepping);
/* For V8's generated code: false if no return address lies where a prologue or an epilogue would have it. */
bool fs_may_lack_frame(const struct fs_target *target, const struct fs_stepping *stepping);

/* Remembers ways out by address and a tag that changes with the code. A zeroed one is empty. */
struct fs_ways {
	struct fs_known_way *slots;
};

/* As fs_look_ahead. */
struct fs_way_out fs_ways_find(struct fs_ways *ways, const struct fs_lookahead *lookahead, uint64_t tag);
void fs_ways_fini(struct fs_ways *ways);
