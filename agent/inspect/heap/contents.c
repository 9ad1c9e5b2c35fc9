/* `heap show` and `heap exceptions`, which read what is in objects, and so must do that in the pause. */
#include "agent/crash/thread.h"
#include "agent/inspect/heap/inquiry.h"
#include "common/base/text.h"

enum {
	FIELDS_MAX = 5000,
	EXCEPTIONS_MAX = 1000,
	/* In all the exceptions of a report. */
	TEXT_BYTES_MAX = 16 << 20,
};

static struct fs_error *read_fields(struct fs_heap_visit *visit)
{
	struct fs_inquiry *inquiry = visit->context;
	fs_heap_values *values = inquiry->own;
	values->count = 0;
	return visit->heap.objects.count
		       ? visit->ops->show(visit->reader, 0,
					  FS_MIN(inquiry->request->limit ?: SIZE_MAX, FIELDS_MAX), values,
					  &inquiry->report->total_rows)
		       : NULL;
}

static struct fs_error *encode_referent(struct fs_arena *arena, const struct fs_heap_value *value,
					Fs__HeapObject **ret)
{
	if (!value->object)
		return NULL;
	FS_NEED(FS_MESSAGE_NEW(arena, *ret, heap_object) &&
		((*ret)->type = fs_text_clean(arena, value->object_type, FS_FUNCTION_MAX)));
	(*ret)->address = value->object;
	(*ret)->bytes = value->object_bytes;
	(*ret)->mark = value->object_mark;
	(*ret)->arrangement = value->object_arrangement;
	return NULL;
}

struct fs_error *fs_inquire_show(struct fs_inquiry *inquiry)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	struct fs_arena *arena = inquiry->arena;
	Fs__HeapReport *report = inquiry->report;
	if (!visit->ops->show)
		return fs_error_new(FS_UNSUPPORTED, "the objects of a %s heap have no known fields",
				    visit->runtime);
	FS_AUTO(array) fs_heap_values values = { 0 };
	uint32_t object = FS_NO_OBJECT;
	visit->heap.depth = FS_HEAP_OBJECTS;
	visit->heap.sieve = (struct fs_heap_sieve){ .seeks = true,
						    .sought = &inquiry->request->address,
						    .sought_count = 1 };
	visit->after_reading = read_fields;
	inquiry->own = &values;
	FS_TRY(fs_heap_visit_read(visit));
	FS_TRY(fs_inquiry_find(inquiry, &object));
	FS_NEED(FS_ARENA_NEW(arena, report->fields, values.count));
	FS_ARRAY_EACH(value, &values) {
		Fs__HeapField *field;
		FS_NEED(FS_MESSAGE_NEW(arena, field, heap_field) &&
			(field->name = fs_text_clean(arena, value->name, FS_MODULE_MAX)) &&
			(field->type = fs_text_clean(arena, value->type, FS_FUNCTION_MAX)) &&
			(field->value = fs_text_clean(arena, value->text, FS_STRING_MAX)));
		field->offset = value->offset;
		FS_TRY(encode_referent(arena, value, &field->object));
		report->fields[report->n_fields++] = field;
	}
	return NULL;
}

struct found {
	uint32_t object;
	const struct fs_exception *exceptions; /* itself, and its inner ones */
	size_t count;
};

struct reading {
	FS_ARRAY(struct found) found;
	struct fs_type_tally *tallies; /* by type, without those that are no failure */
	size_t total;
};

static void fs_cleanup_reading(struct reading *reading)
{
	fs_array_fini(&reading->found);
}

static struct fs_error *read_one(struct fs_inquiry *inquiry, uint32_t object)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	struct reading *reading = inquiry->own;
	struct fs_findings findings = { 0 };
	if (fs_clock_boot() > visit->view.deadline)
		return fs_error_new(FS_TIMEOUT, "the pause is over");
	visit->ops->read_exception(visit->reader, object, &findings);
	if (!findings.exception_count) {
		struct fs_type_tally *tally = &reading->tallies[visit->heap.objects.items[object].type];
		tally->count--;
		tally->bytes -= fs_heap_size(&visit->heap, object);
		reading->total--;
		return NULL;
	}
	struct found found = { object,
			       fs_arena_copy(inquiry->arena, findings.exceptions,
					     findings.exception_count * sizeof *findings.exceptions),
			       findings.exception_count };
	FS_NEED(found.exceptions && fs_array_push(&reading->found, found));
	return NULL;
}

/* One of each type comes first, so that a storm of one hides no other. */
static struct fs_error *read_exceptions(struct fs_heap_visit *visit)
{
	struct fs_inquiry *inquiry = visit->context;
	struct reading *reading = inquiry->own;
	const struct fs_heap *heap = &visit->heap;
	size_t wanted = FS_MIN(inquiry->request->limit ?: SIZE_MAX, EXCEPTIONS_MAX);
	uint32_t *firsts; /* by type: the last object of the first round, plus one */
	bool *is_shown;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, reading->tallies, heap->types.count) &&
		FS_ARENA_NEW(inquiry->arena, firsts, heap->types.count) &&
		FS_ARENA_NEW(inquiry->arena, is_shown, heap->types.count));
	reading->found.count = 0;
	reading->total = heap->objects.count;
	for (uint32_t object = 0; object < heap->objects.count; object++) {
		uint32_t type = heap->objects.items[object].type;
		size_t before = reading->found.count;
		reading->tallies[type].count++;
		reading->tallies[type].bytes += fs_heap_size(heap, object);
		if (is_shown[type] || before == wanted)
			continue;
		FS_TRY(read_one(inquiry, object));
		firsts[type] = object + 1;
		is_shown[type] = reading->found.count > before;
	}
	for (uint32_t object = 0; object < heap->objects.count && reading->found.count < wanted; object++)
		if (object >= firsts[heap->objects.items[object].type])
			FS_TRY(read_one(inquiry, object));
	return NULL;
}

static struct fs_error *encode_found(struct fs_inquiry *inquiry, const struct found *found,
				     Fs__HeapException **ret)
{
	Fs__HeapException *message;
	Fs__Exception **all;
	FS_NEED(FS_MESSAGE_NEW(inquiry->arena, message, heap_exception) &&
		FS_ARENA_NEW(inquiry->arena, all, found->count));
	FS_TRY(fs_heap_visit_object(&inquiry->visit, found->object, &message->object));
	for (size_t i = 0; i < found->count; i++)
		FS_TRY(fs_exception_encode(&inquiry->table, &found->exceptions[i],
					   &inquiry->visit.snapshot->remains.target, &all[i]));
	all[0]->type = message->object->type;
	message->exception = all[0];
	message->inner_exceptions = all + 1;
	message->n_inner_exceptions = found->count - 1;
	*ret = message;
	return NULL;
}

struct fs_error *fs_inquire_exceptions(struct fs_inquiry *inquiry)
{
	struct fs_heap_visit *visit = &inquiry->visit;
	Fs__HeapReport *report = inquiry->report;
	if (!visit->ops->read_exception)
		return fs_error_remedy(fs_error_new(FS_UNSUPPORTED, "a %s heap keeps no record of exceptions",
						    visit->runtime),
				       "use 'fleetstack catch --on TYPE' to see one as it is thrown");
	FS_AUTO(reading) struct reading reading = { 0 };
	visit->heap.depth = FS_HEAP_OBJECTS;
	visit->heap.sieve.trait = FS_TRAIT_EXCEPTION;
	visit->after_reading = read_exceptions;
	inquiry->own = &reading;
	FS_TRY(fs_heap_visit_read(visit));
	size_t rows = 0, size = 0;
	FS_TRY(fs_inquiry_rows(inquiry, reading.total, EXCEPTIONS_MAX, &rows));
	FS_NEED(FS_ARENA_NEW(inquiry->arena, report->exceptions, reading.found.count));
	for (size_t i = 0; i < reading.found.count && size < TEXT_BYTES_MAX; i++) {
		FS_TRY(encode_found(inquiry, &reading.found.items[i],
				    &report->exceptions[report->n_exceptions++]));
		size += protobuf_c_message_get_packed_size(&report->exceptions[i]->base);
	}
	return fs_inquiry_tallies(inquiry, reading.tallies, EXCEPTIONS_MAX, &report->types, &report->n_types);
}
