/* Where the collector keeps its objects, and the runtime's threads. */
#include "agent/runtime/dotnet/dac/inside.h"

enum {
	GET_THREAD_STORE = 3,
	GET_THREAD = 17,
	GET_HEAP_DATA = 46,
	GET_HEAP_LIST = 47,
	GET_SERVER_HEAP = 48,
	GET_WORKSTATION_HEAP = 49,
	GET_SEGMENT = 50,
	GET_USEFUL_GLOBALS = 70,
	GET_GENERATIONS = 4,
	GET_SERVER_GENERATIONS = 6,
	GET_GLOBAL_CONTEXT = 3,
};

enum {
	GENERATIONS = 5,
	SEGMENT_FROZEN = 1,
	HEAPS_MAX = 1024,
	SEGMENTS_MAX = 1 << 20,
	THREADS_MAX = 1 << 16,
	OBJECT_SIZE_MIN = 24,
};

struct heap_data {
	uint32_t is_server, is_valid, heap_count, max_generation;
};

struct generation {
	uint64_t first_segment, start, next_object, limit;
};

struct heap_details {
	uint64_t address, allocated, background[7];
	struct generation generations[4];
	uint64_t ephemeral_segment, rest[10];
};

struct segment {
	uint64_t address, allocated, committed, reserved, used, start, next, heap, high_mark, flags,
		background;
};

struct thread {
	uint32_t managed_id, tid, state, is_cooperative;
	uint64_t next_object, limit, rest[8], next;
};

bool fs_dac_begin(const struct fs_dac_request *request FS_UNUSED)
{
	struct heap_data heap;
	struct {
		uint64_t array, string, object, exception, free;
	} types;
	fs_dac_forget_memory();
	fs_dac_flush();
	if (!SOS_CALL(GET_HEAP_DATA, &heap) || !SOS_CALL(GET_USEFUL_GLOBALS, &types) || !types.exception)
		return false;
	FS_DAC_PUT(struct fs_dac_globals, types.free, types.string, types.exception, heap.is_server,
		   heap.heap_count, heap.is_valid);
	return true;
}

bool fs_dac_list_heaps(fs_dac_addresses *out)
{
	struct heap_data heap;
	uint32_t count = 0;
	if (!SOS_CALL(GET_HEAP_DATA, &heap) || heap.heap_count > HEAPS_MAX ||
	    !fs_array_reserve(out, HEAPS_MAX))
		return false;
	out->items[0] = 0;
	out->count = heap.is_server ? heap.heap_count : 1;
	return !heap.is_server || SOS_CALL(GET_HEAP_LIST, heap.heap_count, out->items, &count);
}

/* The collector keeps room for a filler object behind each. */
static void put_hole(uint64_t start, uint64_t limit)
{
	if (start && start <= limit)
		FS_DAC_PUT(struct fs_dac_segment, start, limit + OBJECT_SIZE_MIN, FS_DAC_HOLE);
}

static bool walk_threads(fs_dac_thread_list *out, bool puts_holes)
{
	struct {
		uint32_t counts[6];
		uint64_t first, rest[3];
	} store;
	struct thread thread;
	if (!SOS_CALL(GET_THREAD_STORE, &store))
		return false;
	uint64_t address = store.first;
	for (size_t i = 0; address && i < THREADS_MAX; i++, address = thread.next) {
		if (!SOS_CALL(GET_THREAD, address, &thread) ||
		    (thread.tid && !fs_array_push(out, (struct fs_dac_thread){ address, thread.tid,
									       thread.is_cooperative })))
			return false;
		if (puts_holes)
			put_hole(thread.next_object, thread.limit);
	}
	return !address;
}

bool fs_dac_list_threads(fs_dac_thread_list *out)
{
	return walk_threads(out, false);
}

bool fs_dac_threads(const struct fs_dac_request *request FS_UNUSED)
{
	FS_AUTO(array) fs_dac_thread_list threads = { 0 };
	bool is_whole = fs_dac_list_threads(&threads);
	FS_ARRAY_EACH(thread, &threads)
		fs_dac_put(thread, sizeof *thread);
	return is_whole;
}

/* Without regions, the young generations are the end of one segment of the old one. */
static void put_ephemeral(uint64_t start, uint64_t end, const struct generation *generations)
{
	for (uint64_t area = 0; area <= FS_DAC_GENERATION_2; area++) {
		uint64_t from = area < FS_DAC_GENERATION_2 ? FS_MAX(generations[area].start, start) : start;
		FS_DAC_PUT(struct fs_dac_segment, from, end, area);
		end = from;
	}
}

static bool put_heap(uint64_t heap)
{
	struct heap_details details;
	struct generation generations[GENERATIONS];
	struct segment segment;
	uint32_t count = 0;
	if (heap ? !SOS_CALL(GET_SERVER_HEAP, heap, &details) ||
			    !LATER_CALL(generations, GET_SERVER_GENERATIONS, heap, GENERATIONS, generations,
					&count)
		 : !SOS_CALL(GET_WORKSTATION_HEAP, &details) ||
			    !LATER_CALL(generations, GET_GENERATIONS, GENERATIONS, generations, &count))
		return false;
	put_hole(generations[0].next_object, generations[0].limit);
	bool has_regions = !generations[0].start;
	for (uint64_t area = has_regions ? 0 : FS_DAC_GENERATION_2; area < GENERATIONS; area++) {
		uint64_t address = generations[area].first_segment;
		for (size_t i = 0; address; i++, address = segment.next) {
			if (i == SEGMENTS_MAX || !SOS_CALL(GET_SEGMENT, address, &segment))
				return false;
			bool is_ephemeral = address == details.ephemeral_segment;
			uint64_t end = is_ephemeral ? details.allocated : segment.allocated;
			if (is_ephemeral && !has_regions)
				put_ephemeral(segment.start, end, generations);
			else
				FS_DAC_PUT(struct fs_dac_segment, segment.start, end,
					   segment.flags & SEGMENT_FROZEN ? FS_DAC_FROZEN : area);
		}
	}
	return true;
}

bool fs_dac_segments(const struct fs_dac_request *request FS_UNUSED)
{
	FS_AUTO(array) fs_dac_addresses heaps = { 0 };
	FS_AUTO(array) fs_dac_thread_list threads = { 0 };
	uint64_t next_object = 0, limit = 0;
	if (!fs_dac_list_heaps(&heaps))
		return false;
	bool is_whole = walk_threads(&threads, true);
	if (LATER_CALL(allocation, GET_GLOBAL_CONTEXT, &next_object, &limit))
		put_hole(next_object, limit);
	FS_ARRAY_EACH(heap, &heaps)
		is_whole &= put_heap(*heap);
	return is_whole;
}
