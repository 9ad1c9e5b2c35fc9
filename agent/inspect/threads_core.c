/* The threads of a core file, and notes on what of it cannot be trusted. */
#include <inttypes.h>

#include "agent/capture/registers_x86_64.h"
#include "agent/inspect/threads_listing.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/message.h"

enum {
	FILE_NOTES_MAX = 16
};

static bool is_cut(const struct fs_core *core)
{
	return core->bytes->size < core->whole_size;
}

static struct fs_error *note_damage(struct fs_listing *listing, const struct fs_core *core)
{
	if (is_cut(core))
		FS_TRY(fs_listing_note(listing,
				       "The core is %s: it has %" PRIu64 " of its %" PRIu64
				       " bytes. %sA stack is cut where its memory is missing. For a whole "
				       "core, " FS_CORE_CUT_REMEDY ".",
				       core->bytes->is_damaged ? "damaged" : "truncated", core->bytes->size,
				       core->whole_size,
				       core->lacks_notes ? "Threads may be missing. " : ""));
	else if (core->bytes->is_damaged)
		FS_TRY(fs_listing_note(listing, "The core is damaged: its compressed data fails its check, "
						"so any of this may be wrong. Copy it again."));
	if (!core->mappings.count)
		return fs_listing_note(
			listing,
			"The core does not list the files that were mapped, so no code can be named or "
			"unwound.%s",
			core->lacks_notes
				? ""
				: " With very many mappings, raise kernel.core_file_note_size_limit.");
	return NULL;
}

static struct fs_error *note_file(struct fs_listing *listing, const struct fs_core_file *file)
{
	static const char *const effect = "so its frames have no names and stacks end there";
	char id[2 * FS_ELF_BUILD_ID_MAX + 1];
	const char *remedy =
		file->is_executable ? "with --executable FILE" : "in a directory given with --debug-dir";
	fs_text_hex(id, file->build_id, file->build_id_size);
	switch (file->trust) {
	case FS_CORE_LOOKS_ALIKE:
		return fs_listing_note(
			listing,
			"%s has no build ID. It is taken for the file that was mapped because its first page "
			"is the same and it is older than the core. Link with --build-id to be sure.",
			file->found);
	case FS_CORE_UNVERIFIABLE:
		return fs_listing_note(
			listing,
			"%s cannot be verified, as its first page and build ID are not in the core, %s.%s",
			file->path, effect,
			is_cut(listing->remains->core)
				? ""
				: " Keep bit 4 set in the process's /proc/PID/coredump_filter.");
	case FS_CORE_CHANGED:
	case FS_CORE_MISSING:
		return fs_listing_note(listing, "%s %s, %s. Supply the file %s%s %s.", file->path,
				       file->trust == FS_CORE_CHANGED ? "has changed since it was mapped"
								      : "is missing or cannot be read",
				       effect,
				       *id ? "whose build ID is " : "as it was, no newer than the core,", id,
				       remedy);
	default:
		return NULL;
	}
}

/* Only the program, and the files that a stack passes through and no plug-in has read. */
static struct fs_error *note_files(struct fs_listing *listing, const struct fs_core *core)
{
	FS_AUTO(map) struct fs_map used = { 0 };
	for (size_t i = 0; i < listing->snapshot->n_threads; i++) {
		const Fs__Thread *thread = listing->snapshot->threads[i]->thread;
		for (size_t j = 0; j < thread->n_places; j++) {
			const struct fs_core_mapping *mapping =
				fs_core_mapping_at(core, thread->places[j]->address);
			const Fs__Frame *frame = listing->snapshot->frames[thread->stack->frames[j]];
			FS_NEED(!mapping || !fs_equal(frame->runtime, FS_RUNTIME_NATIVE) ||
				fs_map_put(&used, &mapping->file, sizeof(void *), 0, NULL));
		}
	}
	const char *given = listing->inspection->request->executable;
	size_t notes_max = listing->notes.count + FILE_NOTES_MAX;
	FS_ARRAY_EACH(entry, &core->files) {
		const struct fs_core_file *file = *entry;
		if (file->is_executable && *given && file->trust != FS_CORE_UNVERIFIABLE &&
		    !(file->found && fs_equal(file->found, given)))
			FS_TRY(fs_listing_note(
				listing,
				"%s is not used: it cannot be read, or is not the build that left this core.",
				given));
		if ((file->is_executable || fs_map_get(&used, entry, sizeof(void *))) &&
		    listing->notes.count < notes_max)
			FS_TRY(note_file(listing, file));
	}
	return NULL;
}

/* gcore numbers threads as it sees them, and the process's records have the IDs of its own namespace. */
pid_t fs_inner_tid_in_core(const struct fs_remains *remains, const struct fs_capture_thread *thread)
{
	struct fs_memory memory = fs_remains_memory(remains);
	/* musl's record of a lone thread could pass for glibc's. */
	bool has_records = remains->threads.count > 1;
	for (size_t i = 0; !has_records && i < remains->core->files.count; i++)
		has_records = fs_equal(fs_path_name(remains->core->files.items[i]->path), "libc.so.6");
	pid_t recorded = has_records
				 ? fs_waits_recorded_tid(&memory, fs_held_thread_pointer(&thread->registers),
							 remains->core->notes.is_32_bit)
				 : 0;
	return recorded ?: thread->tid;
}

static void describe_threads(struct fs_listing *listing)
{
	for (size_t i = 0; i < listing->snapshot->n_threads; i++) {
		struct fs_waiter *waiter = &listing->waiters[i];
		waiter->call = fs_system_call_interrupted(&waiter->thread->registers);
		waiter->inner_tid = fs_inner_tid_in_core(listing->remains, waiter->thread);
	}
}

static struct fs_error *describe_process(struct fs_listing *listing)
{
	struct fs_arena *arena = listing->inspection->arena;
	const struct fs_capture_process *process = &listing->remains->process;
	Fs__Snapshot *snapshot = listing->snapshot;
	FS_NEED(FS_MESSAGE_NEW(arena, snapshot->process, process_identity) &&
		(snapshot->process->program =
			 fs_text_clean(arena, fs_path_name(process->executable), FS_MODULE_MAX)));
	snapshot->process->pid = (uint32_t)process->pid;
	snapshot->process->is_32_bit = listing->is_32_bit;
	if (process->signal.number)
		FS_NEED(snapshot->signal =
				fs_arena_printf(arena, "SIG%s", sigabbrev_np(process->signal.number) ?: "?"));
	return process->signal.has_fault_address
		       ? fs_listing_note(listing, "The fault was at the address 0x%" PRIx64 ".",
					 process->signal.fault_address)
		       : NULL;
}

struct fs_error *fs_open_requested_core(const struct fs_inspection *inspection, struct fs_remains *remains)
{
	const Fs__InspectRequest *request = inspection->request;
	const char *path = fs_arena_copy(inspection->arena, request->target->core_file.data,
					 request->target->core_file.len);
	FS_NEED(path);
	struct fs_core_options options = { inspection->socket, request->executable, request->debug_dirs,
					   request->n_debug_dirs };
	return fs_remains_open_core(remains, path, &options, inspection->modules);
}

struct fs_error *fs_list_core(struct fs_inspection *inspection)
{
	FS_AUTO(snapshot) struct fs_snapshot taken = { 0 };
	FS_TRY(fs_open_requested_core(inspection, &taken.remains));
	const struct fs_core *core = taken.remains.core;
	FS_AUTO(thread_heap) struct fs_thread_heap heap = { 0 };
	FS_TRY(fs_thread_heap_read(&heap, inspection, NULL, &taken));

	FS_AUTO(listing)
	struct fs_listing listing = { .inspection = inspection,
				      .remains = &taken.remains,
				      .proc = -1,
				      .is_32_bit = core->notes.is_32_bit,
				      .heap = &heap };
	FS_TRY(fs_listing_begin(&listing));
	FS_TRY(describe_process(&listing));
	describe_threads(&listing);
	FS_TRY(note_damage(&listing, core));
	FS_TRY(fs_listing_fill(&listing));
	FS_TRY(note_files(&listing, core));
	return fs_listing_emit(&listing);
}
