/* The threads of many processes on many hosts, with equal stacks merged. */
#pragma once

#include "cli/render/inspection.h"
#include "proto/relay.pb-c.h"

/* Who has no part in an answer of the fleet, and why. */
struct fs_absence {
	const char *host;
	uint32_t pid; /* 0 if it is the whole host */
	const char *reason;
};
typedef FS_ARRAY(struct fs_absence) fs_absences;

void fs_absences_text(struct fs_page *page, const fs_absences *absences);
json_t *fs_absences_json(const fs_absences *absences);

/* Zeroed, with `arena` set, it is ready for use. */
struct fs_merged_threads {
	struct fs_arena *arena;
	struct fs_map stacks, frames, hosts;
	FS_ARRAY(const char *) notes;
	uint64_t threads, processes;
};

/* Borrows `host`. FS_MALFORMED leaves it as it was. */
FS_MUST_CHECK struct fs_error *fs_merged_threads_add(struct fs_merged_threads *merged, const Fs__Host *host,
						     const Fs__Snapshot *snapshot);
FS_MUST_CHECK struct fs_error *fs_merged_threads_render(struct fs_page *page,
							const struct fs_merged_threads *merged,
							const char *service, const fs_absences *absences,
							bool json);
void fs_cleanup_merged_threads(struct fs_merged_threads *merged);
