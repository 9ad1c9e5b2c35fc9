/* The aggregator's stated limits, by the names that docs/quotas.md, `hosts` and /metrics give them. */
#pragma once

#include "common/base/error.h"

enum fs_quota {
	FS_QUOTA_MESSAGE_SIZE,
	FS_QUOTA_BATCH_TABLES,
	FS_QUOTA_STATUS_SIZE,
	FS_QUOTA_CONNECTIONS,
	FS_QUOTA_DESCRIPTORS,
	FS_QUOTA_STRANGERS,
	FS_QUOTA_STRANGER_MEMORY,
	FS_QUOTA_STRANGER_TIME,
	FS_QUOTA_CONNECTION_CALLS,
	FS_QUOTA_WAITING_CALLS,
	FS_QUOTA_RELAY_AGENTS,
	FS_QUOTA_QUERY_TIME,
	FS_QUOTA_QUERY_ROWS,
	FS_QUOTA_QUERY_MEMORY,
	FS_QUOTA_HOSTS,
	FS_QUOTA_HOST_AGENTS,
	FS_QUOTA_WORKLOADS,
	FS_QUOTA_SIGNATURES,
	FS_QUOTA_STACKS,
	FS_QUOTA_THROW_SITES,
	FS_QUOTA_BATCH_THROWS,
	FS_QUOTA_THREAD_NAMES,
	FS_QUOTA_COUNT
};

struct fs_quota_words {
	const char *name;	/* stored and published: never change one */
	const char *one, *many; /* what a host's count is of; NULL if no host is charged */
	const char *fate;	/* what became of those */
	const char *remedy;
};

extern const struct fs_quota_words fs_quota_words[FS_QUOTA_COUNT];

/* NULL for a name of a later version. */
const struct fs_quota_words *fs_quota_find(const char *name);

/* How often this process has enforced each. Thread-safe. */
void fs_quota_note(enum fs_quota quota, uint64_t times);
uint64_t fs_quota_times(enum fs_quota quota);
/* Notes one refusal, and returns `error` with the limit's remedy. */
FS_ERROR_MAKER struct fs_error *fs_quota_refuse(enum fs_quota quota, struct fs_error *error);
