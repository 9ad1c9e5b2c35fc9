/* The roots in handles, in the finalizer queue and on stacks. */
#include "agent/runtime/dotnet/dac/inside.h"

enum {
	GET_HEAP_DATA = 46,
	GET_HANDLES = 61,
	GET_STACK_REFERENCES = 79,
	GET_FILL_POINTERS = 5,
	GET_SERVER_FILL_POINTERS = 7,
	ENUMERATOR_COUNT = 5,
	ENUMERATOR_ERRORS = 7,
};

enum {
	BATCH = 256,
	HANDLE_DEPENDENT = 6,
	/* The last two parts of the queue hold what waits to be finalized. */
	FILL_POINTERS = 7,
	FIRST_WAITING = 4,
	HEAPS_MAX = 1024,
	/* The DAC's time grows faster than the depth. */
	FRAMES_MAX = 4000,
	FRAME_SIZE_MIN = 16,
};

struct handle {
	uint64_t domain, address, secondary;
	uint32_t kind, is_strong, counts[4];
};

struct stack_reference {
	uint32_t has_register, number;
	int32_t offset;
	uint64_t slot, object;
	uint32_t flags, is_from_runtime_frame;
	uint64_t source, sp;
};

static bool read_queue(uint64_t heap, uint64_t ret[static FILL_POINTERS])
{
	uint32_t count = 0;
	if (heap ? !LATER_CALL(generations, GET_SERVER_FILL_POINTERS, heap, FILL_POINTERS, ret, &count)
		 : !LATER_CALL(generations, GET_FILL_POINTERS, FILL_POINTERS, ret, &count))
		return false;
	for (size_t i = 1; i < FILL_POINTERS; i++)
		if (ret[i] < ret[i - 1] || ret[i] % sizeof *ret || ret[i] - ret[0] > UINT32_MAX)
			return false;
	return ret[0];
}

static bool put_finalizable(const fs_dac_addresses *heaps)
{
	FS_ARRAY_EACH(heap, heaps) {
		uint64_t ends[FILL_POINTERS];
		if (!read_queue(*heap, ends))
			return false;
		for (uint64_t slot = ends[FIRST_WAITING]; slot < ends[FILL_POINTERS - 1]; slot += sizeof slot)
			FS_DAC_PUT(struct fs_dac_root, fs_dac_word(slot), slot, .kind = FS_DAC_FINALIZER);
	}
	return true;
}

/*
 * The server collector retires heaps when it has little to do. Their handle tables stay in use, but the DAC
 * visits only as many as there are heaps now. So it is told the number that there were: a retired heap still
 * has its finalizer queue, and what follows the last one does not pass for a heap.
 */
static void count_retired_heaps(size_t present)
{
	FS_AUTO(array) fs_dac_addresses heaps = { 0 };
	uint32_t data[4], stored = 0;
	uint64_t ends[FILL_POINTERS];
	fs_dac_flush();
	if (!SOS_CALL(GET_HEAP_DATA, data))
		return;
	uint64_t address = fs_dac_last_count_read;
	if (!fs_dac_read(address, &stored, sizeof stored) || stored != present)
		return;
	for (bool is_all = false; !is_all && stored < HEAPS_MAX;) {
		fs_dac_pretend(address, 2 * stored);
		fs_dac_flush();
		is_all = !fs_dac_list_heaps(&heaps);
		while (!is_all && stored < heaps.count)
			stored += !(is_all = !heaps.items[stored] || !read_queue(heaps.items[stored], ends));
	}
	fs_dac_pretend(address, stored);
	fs_dac_flush();
}

static bool put_handles(void)
{
	FS_AUTO(com) void *list = NULL;
	struct handle batch[BATCH];
	if (!SOS_CALL(GET_HANDLES, &list))
		return false;
	for (uint32_t count = BATCH; count;) {
		if (COM_CALL(list, ENUMERATOR_NEXT, BATCH, batch, &count) < 0)
			return false;
		for (const struct handle *handle = batch; handle < batch + count; handle++) {
			if (handle->kind == HANDLE_DEPENDENT)
				FS_DAC_PUT(struct fs_dac_root, handle->secondary,
					   .source = fs_dac_word(handle->address), .kind = FS_DAC_DEPENDENT);
			else if (handle->is_strong)
				FS_DAC_PUT(struct fs_dac_root, fs_dac_word(handle->address), handle->address,
					   .kind = FS_DAC_HANDLE, .detail = handle->kind);
		}
	}
	return true;
}

static void note_unless(bool is_whole, enum fs_dac_root_kind kind)
{
	if (!is_whole)
		FS_DAC_PUT(struct fs_dac_root, .kind = FS_DAC_UNREAD, .detail = kind);
}

bool fs_dac_roots(const struct fs_dac_request *request FS_UNUSED)
{
	FS_AUTO(array) fs_dac_addresses heaps = { 0 };
	note_unless(fs_dac_put_statics(), FS_DAC_STATIC);
	note_unless(fs_dac_list_heaps(&heaps) && put_finalizable(&heaps), FS_DAC_FINALIZER);
	bool is_server = heaps.count && heaps.items[0];
	if (is_server)
		count_retired_heaps(heaps.count);
	note_unless(put_handles(), FS_DAC_HANDLE);
	fs_dac_pretend(0, 0);
	if (is_server)
		fs_dac_flush();
	return true;
}

static bool has_errors(void *list)
{
	FS_AUTO(com) void *errors = NULL;
	uint32_t count = 0;
	return COM_CALL(list, ENUMERATOR_ERRORS, &errors) >= 0 &&
	       COM_CALL(errors, ENUMERATOR_COUNT, &count) >= 0 && count;
}

bool fs_dac_stack_roots(const struct fs_dac_request *request)
{
	FS_AUTO(com) void *list = NULL;
	struct stack_reference batch[BATCH];
	if ((request->stack_end - request->stack_start > (uint64_t)FRAMES_MAX * FRAME_SIZE_MIN &&
	     fs_dac_has_more_frames(request, FRAMES_MAX)) ||
	    !SOS_CALL(GET_STACK_REFERENCES, request->tid, &list))
		return false;
	for (uint32_t count = BATCH; count;) {
		if (COM_CALL(list, ENUMERATOR_NEXT, BATCH, batch, &count) < 0)
			return false;
		for (const struct stack_reference *found = batch; found < batch + count; found++)
			if (found->object)
				FS_DAC_PUT(struct fs_dac_root, found->object, found->slot,
					   found->is_from_runtime_frame ? 0 : found->source, found->sp,
					   FS_DAC_STACK,
					   found->has_register ? fs_dac_register(found->number)
							       : FS_DAC_NO_REGISTER,
					   request->tid, found->offset);
	}
	return !has_errors(list);
}
