/* The throws of one process, merged by type and stack, on their way from the helper to the agent. */
#pragma once

#include "agent/runtime/dotnet/events/nettrace.h"
#include "common/base/reader.h"

/* No encoded summary is larger. */
#define FS_SUMMARY_SIZE_MAX (8 * FS_MIB)

struct fs_throw_kind {
	uint64_t count;
	uint64_t messages; /* for each of its messages, one bit that the text picks */
	const char *type, *message;
	bool is_cut;
	size_t depth;
	uint64_t addresses[FS_EVENT_FRAMES_MAX];
};

/* Zeroed, it is empty. */
struct fs_summary {
	uint64_t heard;	   /* every event, with the rethrows that are left out */
	uint64_t unsorted; /* those without a stack, or of one kind too many */
	struct fs_map kinds;
	struct fs_buffer encoded, key;
};

void fs_summary_add(struct fs_summary *summary, const struct fs_throw_event *event, bool keeps_message);
/* Leaves it empty. */
void fs_summary_fini(struct fs_summary *summary);

/* Reads the next kind from a copy of `encoded`, whose texts it borrows. False at the end. */
bool fs_summary_next(struct fs_reader *encoded, struct fs_throw_kind *ret);
