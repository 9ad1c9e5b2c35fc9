/* One reader of malloc's heap, as the files of this folder share it. Each section names the file that owns
 * it. */
#pragma once

#include "agent/heap/window.h"
#include "agent/runtime/native/malloc/layout.h"
#include "agent/runtime/native/malloc/pages.h"
#include "agent/runtime/native/malloc/spans.h"
#include "common/base/map.h"

/* A loaded ELF file. Addresses are the process's. */
struct fs_malloc_image {
	uint64_t start, end, bias;
	struct fs_module *module;
	struct fs_span data; /* from its first writable segment to its last */
	uint64_t filled_end; /* of what comes from the file */
	uint64_t tls_size;   /* with its padding */
};

enum fs_region_kind {
	FS_REGION_MAIN,
	FS_REGION_PIECE,  /* of another arena */
	FS_REGION_MAPPED, /* one block */
};

/* Memory that malloc has from the kernel. */
struct fs_malloc_region {
	uint64_t start, end;
	enum fs_region_kind kind;
	uint64_t first, last; /* chunks; the last is the arena's top, or only marks the end */
	bool has_top;
	uint64_t first_bit, cached_count; /* see `cached` */
};

struct fs_malloc_arena {
	uint64_t address;
	uint64_t fast_bins[FS_FAST_BINS];
};

enum fs_linking {
	FS_LINKING_UNKNOWN,
	FS_LINKING_PLAIN,
	FS_LINKING_SAFE, /* from 2.32 on, a link is mixed with its own address */
};

enum {
	FS_EXACT_CLASSES = 65,
	FS_RECENT_VTABLES = 4096,
};

struct fs_malloc {
	const struct fs_heap_subject *subject;
	struct fs_heap *heap;
	struct fs_pages pages;
	struct fs_window window; /* on `pages` */

	/* Found once. */
	uint64_t main_arena, parameters; /* addresses; the second is 0 if it was not found */
	uint64_t malloc_function;	 /* 0 without a symbol */
	char version[8];		 /* "" if unknown */
	fs_heap_texts standing_notes;
	enum fs_linking linking;

	/* Of one reading. */
	const fs_proc_mappings *mappings; /* only until it ends */
	FS_ARRAY(struct fs_malloc_image) images;
	struct fs_spans anonymous, constants;
	FS_ARRAY(struct fs_malloc_arena) arenas;
	FS_ARRAY(struct fs_malloc_region) regions; /* in order */
	struct fs_spans owned;			   /* the same */
	struct fs_spans strays; /* parts of those that could not be walked, or are not malloc's */
	fs_words cached; /* a bit for every FS_CHUNK_MIN bytes: a chunk there only looks as if it were in use
			  */
	FS_ARRAY(uint64_t) tcaches; /* their chunks, in order */
	uint64_t search_steps;	    /* that may still be spent on finding where chunks begin */
	uint64_t unread_bytes;
	uint64_t fault; /* the address of the first; or 0 */
	bool is_locked;

	/* Over the pauses of one reading. */
	unsigned shy_tries, faulty_tries, same_faults;
	uint64_t last_fault;

	struct fs_map vtables; /* any address in `constants`, to its type plus one, or to 0 */
	uint64_t images_key;
	struct {
		uint64_t address;
		uint32_t type; /* as above */
	} recent_vtables[FS_RECENT_VTABLES];
	uint32_t first_class;
};

/* survey.c */

/* Forgets the last reading, and finds all that the walk needs. The process need not stand still. */
FS_MUST_CHECK struct fs_error *fs_malloc_survey(struct fs_malloc *reader);
/* Makes the result partial, with that sentence as the reason. */
FS_MUST_CHECK FS_PRINTF(3, 4) struct fs_error *fs_malloc_fault(struct fs_malloc *reader, uint64_t address,
							       const char *format, ...);
/* FS_TIMEOUT or FS_LIMIT if a long loop must end. */
FS_MUST_CHECK struct fs_error *fs_malloc_may_go_on(const struct fs_malloc *reader);
/* Each gives NULL if none holds the address. */
struct fs_malloc_region *fs_malloc_region_at(const struct fs_malloc *reader, uint64_t address);
const struct fs_proc_mapping *fs_malloc_mapping_at(const struct fs_malloc *reader, uint64_t address);

/* images.c */

/* Sets the mappings, the images, and the two sets that follow from them. */
FS_MUST_CHECK struct fs_error *fs_malloc_list_images(struct fs_malloc *reader);
const struct fs_malloc_image *fs_malloc_image_at(const struct fs_malloc *reader, uint64_t address);
bool fs_malloc_is_anonymous(const struct fs_proc_mapping *mapping);
/* Appends "shop::cache+0x8" and returns true; or else "libshop.so+0x4018". */
bool fs_malloc_put_global(const struct fs_malloc_image *image, uint64_t address, struct fs_buffer *out);
/* Likewise for the program's own thread-local variable that far below the thread pointer; or nothing. */
bool fs_malloc_put_thread_local(const struct fs_malloc *reader, uint64_t distance, struct fs_buffer *out);

/* discovery.c: fills the first group. FS_UNSUPPORTED: the process has no heap of glibc's. */
FS_MUST_CHECK struct fs_error *fs_malloc_discover(struct fs_malloc *reader);

/* others.c: names other allocators and runtimes, in standing notes; or, without `is_used`, in the error. */
FS_MUST_CHECK struct fs_error *fs_malloc_name_others(struct fs_malloc *reader, bool is_used);

/* arenas.c */

/* Adds the arenas and their regions. *ret_scattered: bytes of the main one that lie in unknown places. */
FS_MUST_CHECK struct fs_error *fs_malloc_list_arenas(struct fs_malloc *reader, uint64_t *ret_scattered);
bool fs_malloc_is_locked(const struct fs_malloc *reader);

/* search.c: regions to which nothing of malloc's points. */

FS_MUST_CHECK struct fs_error *fs_malloc_find_mapped(struct fs_malloc *reader);
FS_MUST_CHECK struct fs_error *fs_malloc_find_scattered(struct fs_malloc *reader, uint64_t bytes);
/* Where the main arena's chunks go on after memory that the program took with sbrk; 0 if nowhere. */
FS_MUST_CHECK struct fs_error *fs_malloc_find_sequel(struct fs_malloc *reader,
						     const struct fs_malloc_region *region, uint64_t from,
						     uint64_t *ret);

/* Two or three chunks without a block end a stretch of the main arena, at the end of a page. */
static inline bool fs_malloc_is_fence(uint64_t chunk, uint64_t head)
{
	uint64_t rest = -chunk % FS_PAGE;
	return fs_chunk_size(head) == FS_CHUNK_HEADER &&
	       (rest == FS_CHUNK_MIN || rest == FS_CHUNK_MIN + FS_CHUNK_HEADER);
}

/* caches.c: fills `cached` and `tcaches`. */
FS_MUST_CHECK struct fs_error *fs_malloc_mark_cached(struct fs_malloc *reader);

/* threads.c: both need the thread's registers, and give what is empty or 0 if they find nothing. */

/* Its thread-local variables that are in no block, and glibc's record of it. */
struct fs_span fs_malloc_thread_storage(const struct fs_malloc *reader, const struct fs_heap_thread *thread);
/* The low end of the stack that it was created with. */
uint64_t fs_malloc_stack_floor(const struct fs_malloc *reader, const struct fs_heap_thread *thread);

/* types.c */

FS_MUST_CHECK struct fs_error *fs_malloc_add_classes(struct fs_malloc *reader);
/* Puts an address in `constants` among the recent vtables. */
FS_MUST_CHECK struct fs_error *fs_malloc_learn_vtable(struct fs_malloc *reader, uint64_t address);

/* Of a block that has `size` usable bytes and begins with `word`. */
FS_MUST_CHECK static inline struct fs_error *fs_malloc_type(struct fs_malloc *reader, uint64_t word,
							    uint64_t size, uint32_t *ret)
{
	uint64_t exact = size / FS_CHUNK_HEADER;
	*ret = reader->first_class + (uint32_t)(exact < FS_EXACT_CLASSES
							? exact
							: FS_EXACT_CLASSES + (uint64_t)__builtin_clzll(size));
	if (word % FS_WORD || !fs_spans_has(&reader->constants, word))
		return NULL;
	size_t place = word / FS_WORD % FS_RECENT_VTABLES;
	if (reader->recent_vtables[place].address != word)
		FS_TRY(fs_malloc_learn_vtable(reader, word));
	if (reader->recent_vtables[place].type)
		*ret = reader->recent_vtables[place].type - 1;
	return NULL;
}

/* scan.c */

/* `slot` holds `target`, which lies in memory of malloc's. */
typedef struct fs_error *fs_pointer_fn(struct fs_malloc *reader, void *context, uint64_t slot,
				       uint64_t target);
/* Goes through the words of all touched pages. What cannot be read is added to `unread_bytes`. */
FS_MUST_CHECK struct fs_error *fs_malloc_scan(struct fs_malloc *reader, struct fs_span span,
					      fs_pointer_fn *found, void *context);
/* Gives the heap those words as the references of its last object. */
FS_MUST_CHECK struct fs_error *fs_malloc_scan_block(struct fs_malloc *reader, struct fs_span block);

/* walk.c */

FS_MUST_CHECK struct fs_error *fs_malloc_walk(struct fs_malloc *reader,
					      const struct fs_malloc_region *region);
/* For a sample: only the chunks from `span.start` that begin before `span.end`. It reports no fault. */
FS_MUST_CHECK struct fs_error *fs_malloc_walk_some(struct fs_malloc *reader,
						   const struct fs_malloc_region *region,
						   struct fs_span span);

/* roots.c */

/* A root's rank. That of a register has its number in own[0]. */
enum fs_malloc_source {
	FS_SOURCE_GLOBAL,
	FS_SOURCE_THREAD_LOCAL,
	FS_SOURCE_STACK,
	FS_SOURCE_REGISTER,
	FS_SOURCE_OTHER_STACK,
	FS_SOURCE_MEMORY,
};

/* After the walk. */
FS_MUST_CHECK struct fs_error *fs_malloc_add_roots(struct fs_malloc *reader);
/* Whether roots are looked for in the parts of a mapping that nothing else accounts for. */
bool fs_malloc_is_plain_memory(const struct fs_proc_mapping *mapping);

/* The members of struct fs_heap_ops with these names, in files of their own. */

struct fs_error *fs_malloc_rehearse(void *state, int64_t *ret_duration);
struct fs_error *fs_malloc_show(void *state, uint32_t object, size_t limit, fs_heap_values *out,
				uint64_t *ret_total);
struct fs_error *fs_malloc_explain(void *state, const struct fs_heap_root *root, const struct fs_walk *walk,
				   const struct fs_step *step, struct fs_heap_holding *ret);
