/*
 * What is known of one process's heap, whatever its runtime. A plug-in fills it while the process is paused,
 * and keeps no more than the question needs. graph.h works on it afterwards.
 */
#pragma once

#include <sys/types.h>

#include "agent/heap/column.h"
#include "common/base/arena.h"
#include "common/base/array.h"

#define FS_NO_OBJECT UINT32_MAX
#define FS_NO_THREAD UINT32_MAX
/* The offset of a reference that lies in no field. */
#define FS_NO_FIELD UINT32_MAX

enum fs_heap_depth {
	FS_HEAP_NOTHING, /* the process is paused for another reason */
	FS_HEAP_COUNTS,
	FS_HEAP_OBJECTS, /* also those objects that pass the sieve */
	FS_HEAP_GRAPH,	 /* every object, its references, and the roots */
};

enum fs_heap_trait {
	FS_TRAIT_EXCEPTION = 1,
	FS_TRAIT_TASK = 2, /* it may be a suspended function */
};

/* For FS_HEAP_OBJECTS. Zeroed, it passes everything. */
struct fs_heap_sieve {
	uint64_t min_size;
	/* With either of these, an object must have the trait or be sought. */
	unsigned trait;
	bool seeks;
	/* Addresses in the objects, in order. Where nothing else is wanted, the counts leave out much. */
	const uint64_t *sought;
	size_t sought_count;
};

struct fs_heap_type {
	uint64_t count, bytes;
	bool is_sifted_out;
	unsigned traits;
	uint64_t key; /* the address of the runtime's record, such as a method table; 0 if there is none */
	const char *name; /* any bytes; NULL until it is named */
};

/* A part of the heap, such as a generation or an arena. */
struct fs_heap_area {
	const char *name;
	bool compacts;	      /* its objects may move */
	uint32_t arrangement; /* then a hash that changes when they have */
	uint64_t count, bytes, free_count, free_bytes;
};

struct fs_heap_range {
	uint64_t start;
	uint32_t area;
};

struct fs_heap_object {
	uint64_t address : 48;
	uint64_t mark : 16; /* a hash of its first bytes, where objects move */
	uint32_t type;
	uint32_t size; /* see fs_heap_size */
};

struct fs_heap_root {
	uint64_t target;  /* an address in the object */
	uint64_t slot;	  /* where the reference is kept; 0 for a register */
	const char *kind; /* static text: "stack", "register", "static", "handle", ... */
	uint32_t thread;  /* a position among the subject's, or FS_NO_THREAD */
	uint32_t object;  /* set by fs_graph_seal */
	uint64_t sp;	  /* an address in the frame that holds it; 0 if no frame does */
	bool is_guess;	  /* it only looks like a reference */
	uint8_t rank;	  /* of equally near roots, the lowest is shown */
	uint32_t order;	  /* likewise among those of one rank and thread; then the innermost is */
	uint64_t own[2];  /* for the plug-in */
};

/* One object keeps another alive without a field. */
struct fs_heap_link {
	uint64_t from, to;
};

typedef FS_ARRAY(const char *) fs_heap_texts;

/* Zeroed, with the first group set, it is empty. It must not move. */
struct fs_heap {
	enum fs_heap_depth depth;
	struct fs_heap_sieve sieve;
	struct fs_allowance allowance;

	/* These outlast fs_heap_clear. */
	struct fs_arena arena;
	FS_ARRAY(struct fs_heap_type) types;

	const char *description; /* such as ".NET 10, server GC" */
	FS_ARRAY(struct fs_heap_area) areas;
	FS_ARRAY(struct fs_heap_range) ranges;
	FS_ARRAY(struct fs_heap_root) roots;
	FS_ARRAY(struct fs_heap_link) links; /* in order, and all there before the first object */
	fs_heap_texts notes;
	fs_heap_texts gaps; /* sources of roots that could not be read */
	bool is_partial;    /* objects are missing, and a note says why */
	bool is_full;	    /* the allowance is spent, and the walk should end */

	FS_COLUMN(struct fs_heap_object) objects; /* in order */
	fs_indexes first_edges;			  /* for each object */
	fs_words targets;			  /* for each reference */
	fs_indexes offsets;			  /* likewise, in words from its object's start */

	/* Private. */
	struct fs_heap_area *area;
	size_t expected_objects, expected_edges;
	size_t next_sought, next_link;
	FS_ARRAY(uint64_t) huge_sizes;
};

/* Forgets a reading, but not the types or their names. */
void fs_heap_clear(struct fs_heap *heap);
/* Forgets only the objects, their references and their counts, for another walk in the same pause. */
void fs_heap_clear_objects(struct fs_heap *heap);
void fs_heap_fini(struct fs_heap *heap);
#define fs_cleanup_heap fs_heap_fini

/* In a rehearsal: the reading will have `scale` times what the heap has now, besides what is expected
 * already. */
void fs_heap_expect(struct fs_heap *heap, double scale);
/* Takes the memory for what is expected, which is much of the time, ahead of the pause. False if it is not to
 * be had. */
bool fs_heap_prepare(struct fs_heap *heap);

/* The new type's number is the count before the call. `name` may be NULL; it is copied. */
FS_MUST_CHECK struct fs_error *fs_heap_add_type(struct fs_heap *heap, uint64_t key, unsigned traits,
						const char *name);
/* The objects that follow lie from `start` on, in the area of that name, which is static text. */
FS_MUST_CHECK struct fs_error *fs_heap_enter(struct fs_heap *heap, uint64_t start, const char *area,
					     bool compacts);
/* False if nothing in that range is wanted. */
bool fs_heap_wants(const struct fs_heap *heap, uint64_t start, uint64_t end);
/* Each adds a sentence, unless it is there. */
FS_MUST_CHECK FS_PRINTF(3, 4) struct fs_error *fs_heap_say(struct fs_heap *heap, fs_heap_texts *list,
							   const char *format, ...);

bool fs_heap_keep(struct fs_heap *heap, struct fs_heap_object object, uint64_t size);

static inline void fs_heap_count(struct fs_heap *heap, uint64_t size, uint32_t type)
{
	struct fs_heap_type *tally = &heap->types.items[type];
	tally->count++;
	tally->bytes += size;
	heap->area->count++;
	heap->area->bytes += size;
}

/* Counts an object, which lies above the one before. True if its references are wanted next. */
static inline bool fs_heap_add(struct fs_heap *heap, uint64_t address, uint64_t size, uint32_t type,
			       uint16_t mark)
{
	fs_heap_count(heap, size, type);
	return heap->depth > FS_HEAP_COUNTS &&
	       fs_heap_keep(heap, (struct fs_heap_object){ address, mark, type, 0 }, size);
}

static inline void fs_heap_add_free(struct fs_heap *heap, uint64_t size)
{
	heap->area->free_count++;
	heap->area->free_bytes += size;
}

/* A reference of the last object. `target` may be any address; `word` is FS_NO_FIELD or an offset. */
static inline void fs_heap_add_edge(struct fs_heap *heap, uint64_t target, uint32_t word)
{
	heap->is_full |= !fs_column_push(&heap->targets, &heap->allowance, target) ||
			 !fs_column_push(&heap->offsets, &heap->allowance, word);
}

enum {
	FS_HUGE_SIZE_BIT = 31
};

static inline uint64_t fs_heap_size(const struct fs_heap *heap, uint32_t object)
{
	uint32_t size = heap->objects.items[object].size;
	return size >> FS_HUGE_SIZE_BIT ? heap->huge_sizes.items[size ^ 1U << FS_HUGE_SIZE_BIT] : size;
}

/* Whether the address lies in the object. */
static inline bool fs_heap_holds(const struct fs_heap *heap, uint32_t object, uint64_t address)
{
	return address - heap->objects.items[object].address < fs_heap_size(heap, object);
}

/* Among the objects from `low` up to `high`, the one that holds the address; else FS_NO_OBJECT. */
uint32_t fs_heap_search(const struct fs_heap *heap, uint64_t address, size_t low, size_t high);

static inline uint32_t fs_heap_find(const struct fs_heap *heap, uint64_t address)
{
	return fs_heap_search(heap, address, 0, heap->objects.count);
}

const struct fs_heap_area *fs_heap_area_of(const struct fs_heap *heap, uint32_t object);
