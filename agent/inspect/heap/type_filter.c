#include "agent/inspect/heap/type_filter.h"

#include <fnmatch.h>

#include "common/base/text.h"

/* Only * and ? are wild, as brackets belong to the names of arrays. */
static void put_glob(struct fs_buffer *out, const char *pattern)
{
	for (; *pattern; pattern++) {
		fs_buffer_puts(out, strchr("[]\\", *pattern) ? "\\" : "");
		fs_buffer_append(out, pattern, 1);
	}
}

static bool fits(const struct fs_heap_visit *visit, const char *pattern, uint64_t key, const char *name)
{
	char *end = NULL;
	if (key && strtoull(pattern, &end, 16) == key && !*end)
		return true;
	FS_AUTO(buffer) struct fs_buffer spelled = { 0 };
	FS_AUTO(buffer) struct fs_buffer glob = { 0 };
	if (visit->ops->respell)
		visit->ops->respell(pattern, &spelled);
	put_glob(&glob, spelled.size ? fs_buffer_text(&spelled) : pattern);
	return fs_equal(pattern, name) || fnmatch(fs_buffer_text(&glob), name, 0) == 0;
}

struct fs_error *fs_sift_types(struct fs_heap_visit *visit)
{
	const Fs__HeapRequest *request = visit->inspection->request->heap;
	for (uint32_t i = 0; request->n_types && i < visit->heap.types.count; i++) {
		const char *name = NULL;
		if (!visit->heap.types.items[i].count)
			continue;
		FS_TRY(fs_heap_visit_type(visit, i, &name));
		struct fs_heap_type *type = &visit->heap.types.items[i];
		bool is_wanted = false;
		for (size_t j = 0; j < request->n_types && !is_wanted; j++)
			is_wanted = fits(visit, request->types[j], type->key, name);
		type->is_sifted_out |= !is_wanted;
	}
	return NULL;
}

struct fs_error *fs_note_unmatched_types(struct fs_inquiry *inquiry)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	const struct fs_heap_type *nearest = NULL;
	if (!inquiry->request->n_types)
		return NULL;
	FS_ARRAY_EACH(type, &heap->types) {
		if (type->count && !type->is_sifted_out)
			return NULL;
		if (type->count && type->name && strcasestr(type->name, inquiry->request->types[0]) &&
		    (!nearest || strlen(type->name) < strlen(nearest->name)))
			nearest = type;
	}
	return fs_heap_say(
		heap, &heap->notes,
		"No object has a type that fits --type, which takes a whole name or a glob.%s%.300s%s",
		nearest ? " Did you mean " : "", nearest ? nearest->name : "", nearest ? "?" : "");
}
