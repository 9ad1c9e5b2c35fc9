/* The ring of arenas, and the memory that their records lead to. */
#include <inttypes.h>

#include "agent/runtime/native/malloc/reader.h"

enum {
	ARENAS_MAX = 1 << 14,
	PIECES_MAX = 1 << 18,
	/* Beyond the chunks that there are: for trying what only looks like one. */
	SPARE_SEARCH_STEPS = 1 << 22,
};

/* Each piece is aligned to its greatest size, which is another where malloc is told to use huge pages. */
static const uint64_t piece_alignments[] = { 64 * FS_MIB, 8 * FS_MIB, 4096 * FS_MIB };

/* At least `start`. */
static uint64_t mapped_end(const struct fs_malloc *reader, uint64_t start)
{
	const struct fs_span *span = fs_spans_find(&reader->anonymous, start);
	return span ? span->end : start;
}

static struct fs_error *broken(struct fs_malloc *reader, uint64_t arena)
{
	return fs_malloc_fault(reader, arena,
			       "The records of the arena at 0x%" PRIx64
			       " are corrupt or cannot be read, so some of its blocks are missing.",
			       arena);
}

/* While the break is being lowered, the top is still as large as it was. */
static struct fs_error *add_main(struct fs_malloc *reader, const struct fs_arena_record *arena,
				 uint64_t *ret_scattered)
{
	struct fs_malloc_parameters parameters;
	reader->search_steps =
		FS_MIN(arena->bytes, reader->anonymous.reach) / FS_CHUNK_HEADER + SPARE_SEARCH_STEPS;
	if (!arena->bytes)
		return NULL;
	if (arena->flags & FS_ARENA_SCATTERED) {
		*ret_scattered = arena->bytes;
		return NULL;
	}
	if (!fs_memory_read(&reader->subject->memory, reader->parameters, &parameters, sizeof parameters))
		return broken(reader, reader->main_arena);
	uint64_t first = fs_align_up(parameters.base, FS_CHUNK_HEADER),
		 end = FS_MIN(parameters.base + arena->bytes, mapped_end(reader, first));
	if (arena->top % FS_CHUNK_HEADER || arena->top < first || arena->top >= end ||
	    end - arena->top < FS_CHUNK_MIN)
		return broken(reader, reader->main_arena);
	FS_NEED(fs_array_push(&reader->regions, (struct fs_malloc_region){ first, end, FS_REGION_MAIN, first,
									   arena->top, .has_top = true }));
	return NULL;
}

static bool read_piece(const struct fs_malloc *reader, uint64_t arena, uint64_t piece,
		       struct fs_piece_record *ret)
{
	uint64_t room = mapped_end(reader, piece) - piece;
	return room && piece % FS_PAGE == 0 &&
	       fs_memory_read(&reader->pages.memory, piece, ret, sizeof *ret) && ret->arena == arena &&
	       ret->size && ret->size % FS_PAGE == 0 && ret->size <= room;
}

static uint64_t find_top_piece(const struct fs_malloc *reader, uint64_t arena, uint64_t top)
{
	for (size_t i = 0; i < FS_COUNT(piece_alignments) && top % FS_CHUNK_HEADER == 0; i++) {
		uint64_t piece = top & -piece_alignments[i];
		struct fs_piece_record record;
		if (read_piece(reader, arena, piece, &record) && top - piece <= record.size - FS_CHUNK_MIN)
			return piece;
	}
	return 0;
}

/* From the newest to the first, in which the arena's record follows the piece's, and so tells that one's
 * size. */
static struct fs_error *add_pieces(struct fs_malloc *reader, uint64_t arena, uint64_t top)
{
	uint64_t header = arena % FS_PAGE, piece = find_top_piece(reader, arena, top), passed = 0;
	for (size_t count = 1; piece != passed && reader->regions.count < PIECES_MAX; count++) {
		struct fs_piece_record record;
		if (!read_piece(reader, arena, piece, &record))
			break;
		bool is_first = piece + header == arena;
		struct fs_malloc_region region = {
			piece,
			piece + record.size,
			FS_REGION_PIECE,
			fs_align_up(piece + header + (is_first ? sizeof(struct fs_arena_record) : 0),
				    FS_CHUNK_HEADER),
			count == 1 ? top : piece + record.size - FS_CHUNK_HEADER,
			.has_top = count == 1
		};
		if (region.first > region.last)
			break;
		FS_NEED(fs_array_push(&reader->regions, region));
		if (is_first)
			return NULL;
		passed = count & (count - 1) ? passed : piece; /* Brent's way to see a cycle */
		piece = record.previous;
	}
	return broken(reader, arena);
}

static bool is_listed(const struct fs_malloc *reader, uint64_t address)
{
	FS_ARRAY_EACH(arena, &reader->arenas)
		if (arena->address == address)
			return true;
	return false;
}

struct fs_error *fs_malloc_list_arenas(struct fs_malloc *reader, uint64_t *ret_scattered)
{
	struct fs_arena_record record;
	for (uint64_t address = reader->main_arena;; address = record.next) {
		if (!fs_memory_read(&reader->subject->memory, address, &record, sizeof record))
			return broken(reader, address);
		struct fs_malloc_arena arena = { .address = address };
		memcpy(arena.fast_bins, record.fast_bins, sizeof arena.fast_bins);
		FS_NEED(fs_array_push(&reader->arenas, arena));
		FS_TRY(address == reader->main_arena ? add_main(reader, &record, ret_scattered)
						     : add_pieces(reader, address, record.top));
		if (record.next == reader->main_arena)
			break;
		FS_TRY(fs_malloc_may_go_on(reader));
		if (reader->arenas.count == ARENAS_MAX || !fs_spans_find(&reader->anonymous, record.next) ||
		    is_listed(reader, record.next)) {
			FS_TRY(fs_malloc_fault(
				reader, address,
				"The heap is corrupt: the list of arenas breaks off or loops after "
				"the one at 0x%" PRIx64 ".",
				address));
			break;
		}
	}
	return NULL;
}

/* An arena that is newer than the last survey is not seen. The walk's own checks remain. */
bool fs_malloc_is_locked(const struct fs_malloc *reader)
{
	const struct fs_memory *memory = &reader->subject->memory;
	bool is_locked = fs_memory_word(memory, reader->main_arena, sizeof(uint32_t));
	FS_ARRAY_EACH(arena, &reader->arenas)
		is_locked = is_locked || fs_memory_word(memory, arena->address, sizeof(uint32_t));
	return is_locked;
}
