/* `heap why`: who retains the most, and what keeps each of them alive. */
#include "agent/heap/dominators.h"
#include "agent/inspect/heap/inquiry.h"

#define NO_HOLDER UINT32_MAX

enum {
	/* An object that only passes on this percentage of what it retains to one other is no holder. */
	PASSED_ON_MIN = 80,
	/* One that retains less than this fraction of all is given together with the others of its type. */
	ALONE_DIVISOR = 100,
	CONTENTS_MAX = 3,
	UNROOTED_TYPES_MAX = 5,
};

struct holder {
	uint64_t retained, count, retained_count;
	uint32_t number; /* of the largest member, among the dominators */
	uint32_t position;
};

struct finding {
	struct fs_inquiry *inquiry;
	struct fs_heap *heap;
	struct fs_dominators tree;
	fs_indexes marks; /* by number: first the child that retains the most, and then the holder */
	FS_ARRAY(struct holder) holders;
	FS_ARRAY(uint64_t) members; /* each a number, and below it the position of its holder */
};

static void fs_cleanup_finding(struct finding *finding)
{
	fs_dominators_fini(&finding->tree);
	fs_column_fini(&finding->marks);
	fs_array_fini(&finding->holders);
	fs_array_fini(&finding->members);
}

static uint32_t type_of(const struct finding *finding, uint32_t number)
{
	return finding->heap->objects.items[finding->tree.objects.items[number]].type;
}

/* Down to where the memory spreads out. A type that comes again is that of a list, which its head holds. */
static uint32_t descend(const struct finding *finding, uint32_t top, uint32_t *seen_from)
{
	const uint64_t *retained = finding->tree.retained.items;
	for (uint32_t at = top;; at = finding->marks.items[at]) {
		uint32_t child = finding->marks.items[at];
		seen_from[type_of(finding, at)] = top;
		if (!child || retained[child] * 100 < retained[top] * PASSED_ON_MIN ||
		    seen_from[type_of(finding, child)] == top)
			return at;
	}
}

static struct fs_error *find_holders(struct finding *finding)
{
	const struct fs_dominators *tree = &finding->tree;
	const uint64_t *retained = tree->retained.items;
	uint32_t *largest = finding->marks.items, *seen_from, *groups;
	FS_NEED(FS_ARENA_NEW(finding->inquiry->arena, seen_from, finding->heap->types.count) &&
		FS_ARENA_NEW(finding->inquiry->arena, groups, finding->heap->types.count));
	for (uint32_t number = 1; number < tree->count; number++) {
		uint32_t *child = &largest[tree->dominators.items[number]];
		*child = *child && retained[*child] >= retained[number] ? *child : number;
	}
	for (uint32_t top = 1; top < tree->count; top++) {
		if (tree->dominators.items[top])
			continue;
		bool is_alone = retained[top] >= retained[0] / ALONE_DIVISOR;
		uint32_t number = is_alone ? descend(finding, top, seen_from) : top, own = 0;
		uint32_t *place = is_alone ? &own : &groups[type_of(finding, top)]; /* plus one */
		uint32_t count = (uint32_t)finding->holders.count;
		FS_NEED(*place || fs_array_push(&finding->holders,
						(struct holder){ .number = number, .position = count }));
		*place = *place ?: count + 1;
		struct holder *holder = &finding->holders.items[*place - 1];
		holder->number = retained[number] > retained[holder->number] ? number : holder->number;
		holder->retained += retained[number];
		holder->count++;
		FS_NEED(fs_array_push(&finding->members, (uint64_t)number << 32 | holder->position));
	}
	return NULL;
}

static void assign_objects(struct finding *finding)
{
	uint32_t *owners = memset(finding->marks.items, 0xff, finding->marks.count * sizeof(uint32_t));
	FS_ARRAY_EACH(member, &finding->members)
		owners[*member >> 32] = (uint32_t)*member;
	for (uint32_t number = 1; number < finding->tree.count; number++) {
		if (owners[number] == NO_HOLDER)
			owners[number] = owners[finding->tree.dominators.items[number]];
		if (owners[number] != NO_HOLDER)
			finding->holders.items[owners[number]].retained_count++;
	}
}

static int largest_first(const void *a, const void *b)
{
	const struct holder *one = a, *other = b;
	return FS_COMPARE(other->retained, one->retained) ?: FS_COMPARE(one->number, other->number);
}

static void count_in(struct fs_type_tally *tallies, const struct fs_heap *heap, uint32_t object)
{
	struct fs_type_tally *tally = &tallies[heap->objects.items[object].type];
	tally->count++;
	tally->bytes += fs_heap_size(heap, object);
}

/* One pass over the objects serves all the holders that are shown. */
static struct fs_error *encode_holders(struct finding *finding, size_t shown)
{
	struct fs_inquiry *inquiry = finding->inquiry;
	Fs__HeapReport *report = inquiry->report;
	size_t types = finding->heap->types.count;
	FS_AUTO(column) FS_COLUMN(struct fs_type_tally) tallies = { 0 };
	uint32_t *rows; /* by position, plus one */
	FS_AFFORD(&finding->heap->allowance,
		  fs_column_make(&tallies, &finding->heap->allowance, shown * types));
	FS_NEED(FS_ARENA_NEW(inquiry->arena, rows, finding->holders.count) &&
		FS_ARENA_NEW(inquiry->arena, report->holders, shown));
	for (uint32_t i = 0; i < shown; i++)
		rows[finding->holders.items[i].position] = i + 1;
	for (uint32_t number = 1; number < finding->tree.count; number++) {
		uint32_t owner = finding->marks.items[number];
		if (owner != NO_HOLDER && rows[owner])
			count_in(tallies.items + (rows[owner] - 1) * types, finding->heap,
				 finding->tree.objects.items[number]);
	}
	for (size_t i = 0; i < shown; i++) {
		const struct holder *holder = &finding->holders.items[i];
		Fs__HeapHolder *message;
		FS_NEED(FS_MESSAGE_NEW(inquiry->arena, message, heap_holder));
		message->count = holder->count;
		message->retained_bytes = holder->retained;
		message->retained_count = holder->retained_count;
		FS_TRY(fs_heap_visit_object(&inquiry->visit, finding->tree.objects.items[holder->number],
					    &message->object));
		FS_TRY(fs_inquiry_tallies(inquiry, tallies.items + i * types, CONTENTS_MAX,
					  &message->contents, &message->n_contents));
		report->holders[report->n_holders++] = message;
	}
	return NULL;
}

static struct fs_error *add_holders(struct fs_inquiry *inquiry)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	FS_AUTO(finding) struct finding finding = { .inquiry = inquiry, .heap = heap };
	size_t shown = 0;
	FS_TRY(fs_dominators_find(&inquiry->graph, &finding.tree));
	FS_AFFORD(&heap->allowance,
		  fs_column_make(&finding.marks, &heap->allowance, (size_t)finding.tree.count));
	FS_TRY(find_holders(&finding));
	assign_objects(&finding);
	fs_array_sort(&finding.holders, largest_first);
	FS_TRY(fs_inquiry_rows(inquiry, finding.holders.count, FS_HEAP_PATHS_MAX, &shown));
	return encode_holders(&finding, shown);
}

static struct fs_error *add_totals(struct fs_inquiry *inquiry, const fs_indexes *came_from)
{
	const struct fs_heap *heap = &inquiry->visit.heap;
	Fs__HeapReport *report = inquiry->report;
	struct fs_type_tally *tallies;
	FS_NEED(FS_ARENA_NEW(inquiry->arena, tallies, heap->types.count) &&
		FS_MESSAGE_NEW(inquiry->arena, report->rooted, heap_tally) &&
		FS_MESSAGE_NEW(inquiry->arena, report->unrooted, heap_tally));
	for (uint32_t object = 0; object < heap->objects.count; object++) {
		bool is_rooted = came_from->items[object] != FS_NO_OBJECT;
		Fs__HeapTally *total = is_rooted ? report->rooted : report->unrooted;
		total->count++;
		total->bytes += fs_heap_size(heap, object);
		if (!is_rooted)
			count_in(tallies, heap, object);
	}
	return fs_inquiry_tallies(inquiry, tallies, UNROOTED_TYPES_MAX, &report->types, &report->n_types);
}

struct fs_error *fs_inquire_why(struct fs_inquiry *inquiry)
{
	struct fs_heap *heap = &inquiry->visit.heap;
	Fs__HeapReport *report = inquiry->report;
	heap->depth = FS_HEAP_GRAPH;
	FS_TRY(fs_heap_visit_read(&inquiry->visit));
	FS_TRY(fs_graph_seal(&inquiry->graph, heap));
	FS_TRY(add_holders(inquiry));
	FS_AUTO(column) fs_indexes came_from = { 0 };
	FS_TRY(fs_graph_search_from_roots(&inquiry->graph, FS_NO_OBJECT, &came_from));
	for (size_t i = 0; i < report->n_holders; i++) {
		Fs__HeapHolder *holder = report->holders[i];
		FS_TRY(fs_inquiry_nearest_root(inquiry, &came_from,
					       fs_heap_find(heap, holder->object->address), &holder->root));
	}
	return add_totals(inquiry, &came_from);
}
