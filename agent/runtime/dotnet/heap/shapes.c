/* Method tables. The DAC is not asked, as it may crash on an address that is none. */
#include "agent/runtime/dotnet/heap/reader.h"

#define HAS_ELEMENTS 0x80000000U
#define HAS_REFERENCES 0x01000000U

enum {
	TABLE_PARENT = 16,
	TABLE_CLASS = 40, /* or, with a tag, the table that has the class */
	TAGS = 3,
	CLASS_WORDS = 4,
	SERIES_MAX = 1 << 16,
	ANCESTORS_MAX = 256,
};

/* A class's record points back to its table. */
static bool is_table(const struct reader *reader, uint64_t table)
{
	uint64_t class = word_at(reader, table + TABLE_CLASS), words[CLASS_WORDS];
	if (class & TAGS) {
		table = class & ~(uint64_t)TAGS;
		class = word_at(reader, table + TABLE_CLASS);
	}
	if (!class || !fs_memory_read(&reader->memory, class, words, sizeof words))
		return false;
	for (size_t i = 0; i < CLASS_WORDS; i++)
		if (words[i] == table)
			return true;
	return false;
}

/* The collector's description of the references lies below the table. */
static bool read_series(struct reader *reader, struct shape *shape)
{
	int64_t stated = (int64_t)word_at(reader, shape->table - WORD);
	if (stated < -SERIES_MAX || stated > SERIES_MAX)
		return false;
	shape->repeats = stated < 0;
	size_t count = (size_t)labs(stated), size = (shape->repeats ? count + 1 : 2 * count) * WORD;
	FS_AUTO(free) uint64_t *words = malloc(size + WORD);
	struct series *series;
	if (!words || !fs_memory_read(&reader->memory, shape->table - WORD - size, words, size) ||
	    !FS_ARENA_NEW(&reader->heap->arena, series, count))
		return false;
	shape->series = series;
	shape->series_count = count;
	if (!shape->repeats) {
		for (size_t i = 0; i < count; i++)
			series[i] = (struct series){ words[2 * i + 1], (int64_t)words[2 * i] };
		qsort(series, count, sizeof *series, fs_compare_leading_u64);
		return true;
	}
	shape->first_reference = words[count];
	for (size_t i = 0, offset = 0; i < count; i++) {
		uint64_t references = (uint32_t)words[count - 1 - i], gap = words[count - 1 - i] >> 32;
		series[i] = (struct series){ offset, (int64_t)(references * WORD) };
		offset += references * WORD + gap;
	}
	return shape->element_size;
}

static unsigned traits_of(struct reader *reader, uint64_t table)
{
	unsigned wanted = reader->heap->sieve.trait;
	if (wanted & FS_TRAIT_TASK)
		return fs_awaits_is_box(reader, table) ? FS_TRAIT_TASK : 0;
	for (size_t i = 0; wanted && table && i < ANCESTORS_MAX;
	     i++, table = word_at(reader, table + TABLE_PARENT))
		if (table == reader->globals.exception_type)
			return FS_TRAIT_EXCEPTION;
	return 0;
}

/* Once the process runs again the type may go, so all that it takes is read now. */
static void read_collectible(struct reader *reader, struct shape *shape)
{
	if (!reader->subject->thread_count) /* a rehearsal */
		return;
	const char *name = fs_type_name(reader, shape->table);
	reader->heap->types.items[shape->type].name = name;
	if (fs_reader_try(reader, &(struct fs_dac_request){ FS_DAC_LOADER, .address = shape->table }))
		fs_dac_take_one(&reader->dac, &shape->loader, sizeof shape->loader);
}

const struct shape *fs_shape_load(struct reader *reader, uint64_t table)
{
	struct shape *known = fs_map_get(&reader->shapes, &table, sizeof table);
	if (known)
		return known;
	struct fs_heap *heap = reader->heap;
	uint32_t header[2];
	struct shape shape = { table, (uint32_t)heap->types.count,
			       .is_free = table == reader->globals.free_type };
	if (!table || !fs_memory_read(&reader->memory, table, header, sizeof header) ||
	    (!shape.is_free && !is_table(reader, table)))
		return NULL;
	shape.base_size = header[1];
	shape.element_size = header[0] & HAS_ELEMENTS ? (uint16_t)header[0] : 0;
	shape.has_references = header[0] & HAS_REFERENCES;
	shape.is_collectible = header[0] & process_of(reader)->layout->collectible_flag;
	if (shape.base_size <= 2 * WORD ||
	    (shape.has_references && heap->depth == FS_HEAP_GRAPH && !read_series(reader, &shape)))
		return NULL;
	if (fs_failed(fs_heap_add_type(heap, table, traits_of(reader, table), NULL)) ||
	    !(known = fs_map_put(&reader->shapes, &table, sizeof table, sizeof *known, NULL))) {
		heap->is_full = true;
		return NULL;
	}
	*known = shape;
	if (known->is_collectible)
		read_collectible(reader, known);
	return known;
}

void fs_shapes_forget_collectible(struct reader *reader)
{
	memset(reader->recent, 0, sizeof reader->recent);
	FS_MAP_EACH(struct shape, shape, &reader->shapes) {
		if (!shape->is_collectible)
			continue;
		fs_map_forget(&reader->names, &shape->table, sizeof shape->table);
		fs_map_forget(&reader->fields, &shape->table, sizeof shape->table);
		fs_map_remove(&reader->shapes, shape);
	}
}
