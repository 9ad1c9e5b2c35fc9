/* Makes the numbered pieces of one job on several threads, and uses them in their order on the calling one.
 */
#pragma once

#include "common/base/error.h"

enum {
	FS_CREW_MAKERS_MAX = 4,
	FS_CREW_SLOTS = 2 * FS_CREW_MAKERS_MAX,
};

/* A slot is the owner's place for one piece, from its making until its use has ended. */
struct fs_crew {
	size_t piece_count;
	size_t maker_count; /* Maker 0 is the calling thread. With no other, a piece is used before the next
			       is made. */
	struct fs_error *(*make)(void *context, size_t maker, size_t piece, size_t slot);
	struct fs_error *(*use)(void *context, size_t piece, size_t slot);
	void *context;
};

/*
 * Ends at the error of the first piece that has one, and begins none after a failure. What the helpers spend
 * is charged to the caller's meter, and they follow its priority. It does without those that cannot be
 * started.
 */
FS_MUST_CHECK struct fs_error *fs_crew_run(const struct fs_crew *crew);
