/* What glibc keeps for each thread, at its thread pointer. */
#include "agent/runtime/native/malloc/reader.h"
#include "agent/runtime/native/malloc/thread_x86_64.h"

#define STACK_MIN (16 * FS_KIB)

enum {
	LIBRARIES_MAX = 256 /* with thread-local variables */
};

/*
 * The record's second word points into a vector, whose entries of two words say where each file's variables
 * are. Those of the files that were loaded at the start lie just below the record; the others are blocks.
 */
struct fs_span fs_malloc_thread_storage(const struct fs_malloc *reader, const struct fs_heap_thread *thread)
{
	const struct fs_memory *memory = &reader->subject->memory;
	uint64_t pointer = fs_thread_pointer(thread->registers), lowest = pointer, reach = FS_PAGE;
	uint64_t entries[LIBRARIES_MAX][2];
	const struct fs_proc_mapping *own = fs_malloc_mapping_at(reader, pointer);
	if (!own || !fs_malloc_is_plain_memory(own) || pointer % FS_WORD ||
	    fs_memory_word(memory, pointer, FS_WORD) != pointer)
		return (struct fs_span){ 0 };
	FS_ARRAY_EACH(image, &reader->images)
		reach += 2 * image->tls_size;
	uint64_t vector = fs_memory_word(memory, pointer + FS_WORD, FS_WORD);
	uint64_t count = fs_memory_word(memory, vector - sizeof *entries, FS_WORD);
	count = FS_MIN(count, LIBRARIES_MAX);
	if (!fs_memory_read(memory, vector + sizeof *entries, entries, count * sizeof *entries))
		count = 0;
	for (size_t i = 0; i < count; i++)
		if (!entries[i][1] && pointer - entries[i][0] <= FS_MIN(reach, pointer - own->start))
			lowest = FS_MIN(lowest, entries[i][0]);
	return (struct fs_span){ lowest - lowest % FS_WORD,
				 FS_MIN(pointer + FS_THREAD_RECORD_SIZE, own->end) };
}

/* Somewhere in the record are the start and the size of a stack at whose top the record itself lies. */
uint64_t fs_malloc_stack_floor(const struct fs_malloc *reader, const struct fs_heap_thread *thread)
{
	uint64_t pointer = fs_thread_pointer(thread->registers), words[FS_THREAD_RECORD_SIZE / FS_WORD];
	if (thread->stack_end != pointer ||
	    !fs_memory_read(&reader->subject->memory, pointer, words, sizeof words))
		return 0;
	/* A small thread ID, and the pointer into the record that follows it, add up likewise. */
	for (size_t i = 0; i + 1 < FS_COUNT(words); i++)
		if (fs_malloc_mapping_at(reader, words[i]) && words[i] < pointer &&
		    words[i + 1] >= STACK_MIN && words[i] + words[i + 1] - pointer - sizeof words <= FS_PAGE)
			return words[i];
	return 0;
}
