/* What the files of this folder share. Each section names the file that owns it. */
#pragma once

#include "agent/heap/window.h"
#include "agent/runtime/dotnet/assembly/primitives.h"
#include "agent/runtime/dotnet/dac/client.h"
#include "agent/runtime/dotnet/internal.h"

enum {
	WORD = sizeof(uint64_t),
	/* Without its elements, and of one dimension. An object's size takes in the header of the next. */
	PLAIN_ARRAY_SIZE = 3 * WORD,
	STRUCT_TEXT_MAX = 600,
	RECENT_SHAPES = 1024,
};

/* A run of references in an object. */
struct series {
	uint64_t offset;
	int64_t size; /* in bytes; for a class or an array of references, less the object's size */
};

/* What a method table says of its objects. */
struct shape {
	uint64_t table;
	uint32_t type; /* its number in the heap */
	uint32_t base_size;
	uint16_t element_size;
	bool is_free, is_collectible, has_references;
	/* An array of structs: the series are those of one element, and count from the first reference. */
	bool repeats;
	uint64_t first_reference;
	const struct series *series; /* in order; only where references are read */
	size_t series_count;
	uint64_t loader; /* the object that keeps a collectible type loaded */
};

struct field {
	uint64_t offset; /* from the first */
	uint64_t type;	 /* 0 if the runtime has not loaded it */
	uint32_t element;
	const char *name;
};

struct fields {
	const struct field *items; /* in order */
	size_t count;
};

struct reader {
	const struct fs_heap_subject *subject;
	struct fs_heap *heap;
	struct fs_memory memory; /* the subject's, and for a core also its assemblies' files */
	struct fs_map files;	 /* those files' descriptors, by path */
	struct fs_dac dac;
	struct fs_dac_globals globals;
	FS_ARRAY(struct fs_dac_segment) segments, holes; /* in order */
	unsigned bad_moments, bad_walks;
	FS_ARRAY(struct fs_dac_root) roots;
	unsigned starts_at_roots; /* the helper that has seen the process as it was then */

	struct fs_map shapes, names, fields; /* by method table */
	const struct shape *recent[RECENT_SHAPES];
	struct fs_window window;
};

static inline struct dotnet *process_of(const struct reader *reader)
{
	return reader->subject->state;
}

static inline uint64_t word_at(const struct reader *reader, uint64_t address)
{
	return fs_memory_word(&reader->memory, address, WORD);
}

/* NULL if the address is not in the heap. */
static inline const struct fs_dac_segment *segment_at(const struct reader *reader, uint64_t address)
{
	size_t count = fs_array_count_up_to(&reader->segments, address);
	return count && address < reader->segments.items[count - 1].end ? &reader->segments.items[count - 1]
									: NULL;
}

/* reader.c */

/* For what can be done without: false if the DAC fails in any way. What it did give is in its answer. */
bool fs_reader_try(struct reader *reader, const struct fs_dac_request *request);
FS_MUST_CHECK struct fs_error *fs_reader_check_time(const struct reader *reader);
/* A request about one of the subject's threads, which must have registers. */
struct fs_dac_request fs_reader_thread_request(const struct reader *reader, enum fs_dac_verb verb,
					       size_t thread);

/* library.c: the DAC that fits the runtime, as a file in memory; and the runtime's lowest address. */
FS_MUST_CHECK struct fs_error *fs_dac_find(const struct fs_heap_subject *subject, int *ret_fd,
					   uint64_t *ret_runtime);

/* shapes.c */

/* NULL unless that is a method table. */
const struct shape *fs_shape_load(struct reader *reader, uint64_t table);
/* Call when the process has run. */
void fs_shapes_forget_collectible(struct reader *reader);

/* `first_word` is an object's. */
static inline const struct shape *shape_of(struct reader *reader, uint64_t first_word)
{
	uint64_t table = first_word & ~(uint64_t)(WORD - 1);
	const struct shape **recent = &reader->recent[table / WORD % RECENT_SHAPES];
	if (!*recent || (*recent)->table != table)
		*recent = fs_shape_load(reader, table);
	return *recent;
}

/* `words` are the object's first two. */
static inline uint64_t size_of(const struct shape *shape, const uint64_t *words)
{
	return shape->base_size + (uint64_t)shape->element_size * (uint32_t)words[1];
}

/* walk.c */

FS_MUST_CHECK struct fs_error *fs_walk_rehearse(void *state, int64_t *ret_duration);
FS_MUST_CHECK struct fs_error *fs_walk_check_moment(void *state);
FS_MUST_CHECK struct fs_error *fs_walk_heap(struct reader *reader);
/* Adds the mark and the arrangement of its object. */
void fs_walk_mark(struct reader *reader, struct fs_heap_value *value);

/* roots.c: the first comes before the walk, and the second after it. */
FS_MUST_CHECK struct fs_error *fs_roots_read(struct reader *reader);
FS_MUST_CHECK struct fs_error *fs_roots_add_frozen(struct reader *reader);

/* holding.c */
FS_MUST_CHECK struct fs_error *fs_roots_explain(void *state, const struct fs_heap_root *root,
						const struct fs_walk *walk, const struct fs_step *step,
						struct fs_heap_holding *ret);

/* type_names.c: "System.Collections.Generic.List<System.String>.Enumerator". */

/* In the heap's arena; never NULL. */
const char *fs_type_name(struct reader *reader, uint64_t table);
/* From a name as the runtime writes it. */
void fs_type_put_name(struct fs_buffer *out, const char *raw);
void fs_type_respell(const char *pattern, struct fs_buffer *out);

/* fields.c */

/* Empty if they cannot be read. */
struct fields fs_fields_of(struct reader *reader, uint64_t table);
/* NULL if there is none. */
const struct field *fs_field_named(struct reader *reader, uint64_t table, const char *name);
void fs_field_put_name(struct reader *reader, uint64_t owner, uint32_t token, struct fs_buffer *out);
/* For an array's type: its elements, as a field without a name. */
struct field fs_element_of(struct reader *reader, uint64_t table);
void fs_fields_put_path(void *state, uint32_t object, uint32_t word, struct fs_buffer *out);

/* values.c */

void fs_value_put_number(struct fs_buffer *out, const struct fs_primitive *primitive, uint64_t bits);
/* `value`, unless it is NULL, gets the object. */
void fs_value_put_reference(struct reader *reader, struct fs_buffer *out, uint64_t object,
			    struct fs_heap_value *value);
FS_MUST_CHECK struct fs_error *fs_values_show(void *state, uint32_t object, size_t limit, fs_heap_values *out,
					      uint64_t *ret_total);

/* variables.c */

typedef FS_ARRAY(struct fs_dac_variable) dac_variables;

enum naming {
	NAMED,
	OUT_OF_SCOPE, /* it has a name */
	COMPILERS_OWN,
	NO_PDB,
};

/* Appends the name of an argument, a local or a field of one, if it has one. */
enum naming fs_variable_put_name(struct reader *reader, const struct fs_dac_variable *variable,
				 bool is_interrupted, struct fs_buffer *out);
FS_MUST_CHECK struct fs_error *fs_variables_read(void *state, size_t thread, size_t depth,
						 fs_heap_values *out);

/* awaits.c */

bool fs_awaits_is_box(struct reader *reader, uint64_t table);
FS_MUST_CHECK struct fs_error *fs_awaits_read(void *state, fs_heap_awaits *out);
