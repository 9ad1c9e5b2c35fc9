/* Takes a file of symbols into the library, from wherever it came. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "aggregator/signature/rules.h"
#include "aggregator/store/store.h"
#include "aggregator/symbols/library.h"

struct fs_intake_settings {
	struct fs_strings debuginfods;
	int64_t debuginfod_wait; /* for so long may crashes wait for a build, lest a known one seem new */
	uint64_t size_max, memory_max;
	int64_t timeout;
};

struct fs_intake {
	const struct fs_intake_settings *settings;
	struct fs_library *library;
	struct fs_store *store;
	const struct fs_skip_rules *rules;
	bool alerts_on_exceptions;

	pthread_mutex_t indexing, adopting; /* one at a time does each */
	atomic_bool stopping;		    /* set it before waiting for a thread that is in here */
};

/* A file in the library's folder that is removed unless it is renamed. Start with `fd` negative. */
struct fs_draft_file {
	int dir, fd;
	char name[32];
};

FS_MUST_CHECK struct fs_error *fs_draft_file_open(const struct fs_intake *intake, struct fs_draft_file *out);
void fs_cleanup_draft_file(struct fs_draft_file *file);
/* Bytes that symbols may take on the disk and still leave the store its room. */
uint64_t fs_intake_room(const struct fs_intake *intake);

struct fs_offer {
	struct fs_draft_file *file;
	Fs__SymbolFile
		*about; /* with the build ID that the file must have, and its name, size, source and user */
	/* Tries to get a shared file into the library. May be NULL. */
	void (*fetch_shared)(void *context, const struct fs_build *build);
	void *context;
};

/* Sets the reply's outcome, which lives in `arena`. Errors are those of fs_index, and of the disk and the
 * store. */
FS_MUST_CHECK struct fs_error *fs_intake_take(struct fs_intake *intake, const struct fs_offer *offer,
					      struct fs_arena *arena, Fs__UploadReply *reply);
/* Finishes with the files that an earlier run, or another aggregator that has died, had staged. */
FS_MUST_CHECK struct fs_error *fs_intake_recover(struct fs_intake *intake);
