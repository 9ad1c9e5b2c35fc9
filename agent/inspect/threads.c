#include "agent/inspect/threads.h"

#include "agent/inspect/snapshot.h"
#include "agent/inspect/threads_listing.h"
#include "common/base/file.h"

static bool read_live(const void *context, uint64_t address, void *out, size_t size)
{
	return fs_read_at(*(const int *)context, out, size, address);
}

static struct fs_error *describe_threads(struct fs_listing *listing, const struct fs_snapshot *taken)
{
	size_t unread = 0, in_kernel = 0;
	for (size_t i = 0; i < taken->threads.count; i++) {
		const struct fs_live_thread *live = &taken->threads.items[i];
		listing->snapshot->threads[i]->state = fs_thread_state_name(live->state);
		listing->waiters[i].inner_tid = live->inner_tid ?: live->tid;
		listing->waiters[i].call = live->call;
		listing->waiters[i].kernel_stack = live->kernel_stack;
		in_kernel += live->kernel_stack != NULL;
		unread += !taken->remains.threads.items[i].has_registers;
	}
	if (taken->with_kernel && !in_kernel)
		FS_TRY(fs_listing_note(listing, FS_NO_KERNEL_FRAMES));
	if (unread)
		FS_TRY(fs_listing_note(listing,
				       "Threads that did not stop in time have no stack (%zu). Try again.",
				       unread));
	if (taken->starting || taken->exiting)
		FS_TRY(fs_listing_note(listing,
				       "Threads that were starting (%u) or exiting (%u) are left out.",
				       taken->starting, taken->exiting));
	return NULL;
}

static struct fs_error *list_live(struct fs_inspection *inspection)
{
	FS_AUTO(subject) struct fs_subject subject = { 0 };
	FS_TRY(fs_subject_find(inspection, &subject));
	FS_AUTO(fd) int memory = -1;
	FS_TRY(fs_subject_open_memory(&subject, &memory, NULL));
	FS_AUTO(snapshot)
	struct fs_snapshot taken = { .all_registers = inspection->request->threads->locals,
				     .with_kernel = inspection->request->threads->kernel };
	FS_AUTO(thread_heap) struct fs_thread_heap heap = { 0 };
	FS_TRY(fs_thread_heap_read(&heap, inspection, &subject, &taken));
	if (!heap.is_read)
		FS_TRY(fs_snapshot_take(&taken, &subject, inspection->modules));

	FS_AUTO(listing)
	struct fs_listing listing = { .inspection = inspection,
				      .remains = &taken.remains,
				      .now = { .read = read_live, .context = &memory },
				      .proc = subject.proc,
				      .is_32_bit = taken.is_32_bit,
				      .heap = &heap };
	FS_TRY(fs_listing_begin(&listing));
	FS_TRY(fs_snapshot_identify(&taken, inspection->arena, &listing.snapshot->process));
	listing.snapshot->pause_ns = taken.pause;
	FS_TRY(describe_threads(&listing, &taken));
	FS_TRY(fs_listing_fill(&listing));
	return fs_listing_emit(&listing);
}

struct fs_error *fs_inspect_threads(struct fs_inspection *inspection)
{
	const Fs__InspectRequest *request = inspection->request;
	fs_modules_set_needs(
		inspection->modules,
		(struct fs_source_needs){ .is_patient = true, .variables = request->threads->locals });
	return request->target->core_file.len ? fs_list_core(inspection) : list_live(inspection);
}
