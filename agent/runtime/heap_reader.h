/*
 * How a plug-in reads its runtime's heap. All that can be done before or after the pause is, so each function
 * says when it is called. For a core there is no pause, and the order is the same.
 */
#pragma once

#include "agent/heap/heap.h"
#include "agent/target/space.h"
#include "agent/unwind/walker.h"

struct fs_heap_thread {
	pid_t tid, inner_tid;
	const struct user_regs_struct *registers; /* NULL if it would not stop */
	uint64_t sp, stack_end;			  /* the part of its stack that is in use; else both 0 */
};

/* The process. It keeps its address, but its content changes with each pause. */
struct fs_heap_subject {
	void *state; /* the plug-in's own, as `detect` left it */
	const struct fs_target *target;
	const struct fs_space *space;
	/* Fast for large reads. After the pause it still has the stacks as they were, for FS_HEAP_GRAPH. */
	struct fs_memory memory;
	int proc; /* its directory in /proc; -1 for a core */
	const char *const *debug_dirs;
	size_t debug_dir_count;

	const struct fs_heap_thread *threads; /* none before `read` */
	size_t thread_count;
	int64_t deadline; /* of the pause; FS_NEVER outside one */
	bool may_retry;	  /* another pause could find it at a better moment */
};

/* A field, an element, an argument or a local. The texts may hold any bytes, and live in the heap's arena. */
struct fs_heap_value {
	const char *name, *type, *text;
	uint64_t object, object_bytes; /* that it refers to; or 0 */
	const char *object_type;
	uint32_t object_mark, object_arrangement; /* as in a HeapObject */
	uint64_t offset;			  /* of a field or an element */
	uint64_t ip, sp;			  /* of a variable's frame */
	bool is_argument;
};
typedef FS_ARRAY(struct fs_heap_value) fs_heap_values;

/* What holds a root. Each text is NULL if it does not apply, and lives as those above. */
struct fs_heap_holding {
	const char *name;	 /* "static Shop.Cache.items", "a strong handle"; in a frame, "variable b" */
	const char *variable;	 /* only the name, if a variable owns the slot */
	const char *place;	 /* "rbp-0x20", "rbx" */
	const char *explanation; /* whole sentences */
	bool is_temporary;	 /* the compiler made the slot, and no variable owns it */
	bool is_optimised, is_unoptimised; /* the frame's code; neither if that is not known */
};

/* A function that is suspended. */
struct fs_heap_await {
	uint64_t object;
	const struct fs_frame *frame; /* sealed; it has the line of the await, if that is known */
	const char *awaited;	      /* the type of what it waits for; may be NULL */
	uint64_t waiter;	      /* the object of the one that waits for it; or 0 */
};
typedef FS_ARRAY(struct fs_heap_await) fs_heap_awaits;

struct fs_findings;

/* A function that takes long checks the subject's deadline, and gives FS_TIMEOUT. */
struct fs_heap_ops {
	bool is_conservative; /* any word that looks like a reference counts as one */
	/* A process of its own that the reader may start. Both may be NULL. */
	const char *helper_name;
	struct fs_error *(*serve)(int socket);

	/* Before. The reader borrows both. FS_UNSUPPORTED: the message names what cannot be read. */
	struct fs_error *(*open)(const struct fs_heap_subject *subject, struct fs_heap *heap, void **ret);
	void (*close)(void *reader); /* it may not use the subject */
	/* Before each pause: gets ready, and tries a sample of the reading to tell how long all will take. */
	struct fs_error *(*rehearse)(void *reader, int64_t *ret_duration);

	/* During, first. FS_UNAVAILABLE, only if it may retry: the heap cannot be walked now. May be NULL. */
	struct fs_error *(*check_moment)(void *reader);
	/* Fills the heap, which is clear, to its depth. Fails as the one above. */
	struct fs_error *(*read)(void *reader);

	/* During, after that. Each may be NULL. An object is a position among the heap's. */
	/* At most `limit` elements, of `*ret_total`. */
	struct fs_error *(*show)(void *reader, uint32_t object, size_t limit, fs_heap_values *out,
				 uint64_t *ret_total);
	/* It lasts until the next call; its texts and traces until the next walk. None, if it is no failure.
	 */
	void (*read_exception)(void *reader, uint32_t object, struct fs_findings *ret);
	/* Of the innermost frames first, and of at most `depth` of them. */
	struct fs_error *(*read_variables)(void *reader, size_t thread, size_t depth, fs_heap_values *out);
	/* From the objects with FS_TRAIT_TASK, in their order. */
	struct fs_error *(*read_awaits)(void *reader, fs_heap_awaits *out);

	/* At any time. Sets its name, if the plug-in has not yet. May be NULL. */
	struct fs_error *(*name_type)(void *reader, uint32_t type);
	/* After. Appends how the object refers to another, as "next" or "[3]". `word` may be FS_NO_FIELD. */
	void (*put_field)(void *reader, uint32_t object, uint32_t word, struct fs_buffer *out);
	/* After. `walk` is that of the root's thread, with registers, and `step` its frame; else both NULL.
	 */
	struct fs_error *(*explain)(void *reader, const struct fs_heap_root *root, const struct fs_walk *walk,
				    const struct fs_step *step, struct fs_heap_holding *ret);
	/* Appends the name as the types have it, for one that a user has written otherwise. May be NULL. */
	void (*respell)(const char *pattern, struct fs_buffer *out);
};
