/* A block's words, and what each points at. */
#include <ctype.h>
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"

/* The reading has kept only the block itself, so the regions that its words point into are walked for theirs.
 */
static struct fs_error *find_referents(struct fs_malloc *reader, uint64_t block, const uint64_t *words,
				       size_t count)
{
	struct fs_heap *heap = reader->heap;
	FS_AUTO(array) FS_ARRAY(uint64_t) sought = { 0 };
	for (size_t i = 0; i < count; i++)
		FS_NEED(!fs_spans_has(&reader->owned, words[i]) || fs_array_push(&sought, words[i]));
	if (!sought.count)
		return NULL;
	FS_NEED(fs_array_push(&sought, block));
	fs_array_sort(&sought, fs_compare_leading_u64);
	struct fs_heap_sieve sieve = heap->sieve;
	heap->sieve.sought = sought.items;
	heap->sieve.sought_count = sought.count;
	fs_heap_clear_objects(heap);
	struct fs_error *error = NULL;
	FS_ARRAY_EACH(region, &reader->regions)
		if (!error && fs_heap_wants(heap, region->start, region->end))
			error = fs_malloc_walk(reader, region);
	heap->sieve = sieve;
	return error;
}

/* Only if the word is all text, or text and then zeros. */
static bool put_text(uint64_t word, struct fs_buffer *out)
{
	char text[FS_WORD + 1] = "";
	memcpy(text, &word, FS_WORD);
	size_t length = 0;
	while (isascii(text[length]) && isprint(text[length]))
		length++;
	if (length < 3 || (length < FS_WORD && word >> 8 * length))
		return false;
	fs_buffer_printf(out, " \"%s\"", text);
	return true;
}

static void put_block(const struct fs_heap *heap, uint32_t object, uint64_t word, struct fs_heap_value *value,
		      struct fs_buffer *out)
{
	value->object = heap->objects.items[object].address;
	value->object_bytes = fs_heap_size(heap, object);
	value->object_type = heap->types.items[heap->objects.items[object].type].name;
	fs_buffer_printf(out, " -> %s", value->object_type);
	if (word != value->object)
		fs_buffer_printf(out, " 0x%" PRIx64 "+0x%" PRIx64, value->object, word - value->object);
}

/* Appends to the word's number, and gives its kind. */
static struct fs_error *describe(struct fs_malloc *reader, uint64_t word, struct fs_heap_value *value,
				 struct fs_buffer *out)
{
	const struct fs_heap *heap = reader->heap;
	const struct fs_malloc_image *image = fs_malloc_image_at(reader, word);
	const struct fs_proc_mapping *mapping = fs_malloc_mapping_at(reader, word);
	uint32_t object = fs_heap_find(heap, word), type = 0;
	FS_TRY(fs_malloc_type(reader, word, FS_CHUNK_MIN, &type));
	value->type = "pointer";
	if (object != FS_NO_OBJECT) {
		put_block(heap, object, word, value, out);
	} else if (heap->types.items[type].key) {
		value->type = "vtable";
		fs_buffer_printf(out, " of %s", heap->types.items[type].name);
	} else if (image) {
		fs_buffer_puts(out, " -> ");
		fs_malloc_put_global(image, word, out);
	} else if (fs_spans_has(&reader->owned, word)) {
		fs_buffer_puts(out, " -> the heap, but no block in use");
	} else if (mapping) {
		fs_buffer_printf(out, " -> %s", *mapping->path ? mapping->path : "anonymous memory");
	} else {
		value->type = put_text(word, out) ? "text" : "number";
	}
	return fs_buffer_check(out);
}

struct fs_error *fs_malloc_show(void *state, uint32_t object, size_t limit, fs_heap_values *out,
				uint64_t *ret_total)
{
	struct fs_malloc *reader = state;
	struct fs_arena *arena = &reader->heap->arena;
	uint64_t block = reader->heap->objects.items[object].address, *words;
	*ret_total = fs_heap_size(reader->heap, object) / FS_WORD;
	size_t count = FS_MIN(*ret_total, limit);
	FS_NEED(FS_ARENA_NEW(arena, words, count));
	if (!fs_memory_read(&reader->pages.memory, block, words, count * FS_WORD))
		return fs_error_new(FS_MALFORMED, "the block at 0x%" PRIx64 " cannot be read", block);
	FS_TRY(find_referents(reader, block, words, count));
	for (size_t i = 0; i < count; i++) {
		struct fs_heap_value value = { .name = fs_arena_printf(arena, "[%zu]", i),
					       .offset = i * FS_WORD };
		FS_AUTO(buffer) struct fs_buffer text = { 0 };
		fs_buffer_printf(&text, "0x%" PRIx64, words[i]);
		FS_TRY(fs_malloc_may_go_on(reader));
		FS_TRY(describe(reader, words[i], &value, &text));
		FS_NEED(value.name && (value.text = fs_arena_strdup(arena, fs_buffer_text(&text))) &&
			fs_array_push(out, value));
	}
	return NULL;
}
