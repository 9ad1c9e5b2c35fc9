/* Holds the data directory to its retention. For one thread. */
#pragma once

#include "aggregator/store/store.h"

/* Set the first three fields, and zero the rest. */
struct fs_keeper {
	struct fs_store *store;
	const struct fs_retention *retention;
	int dir;

	int64_t audit_horizon; /* as last applied */
};

/* FS_USAGE: an age is too short to be of use. */
FS_MUST_CHECK struct fs_error *fs_retention_check(const struct fs_retention *retention);
/* Logs what is kept. */
void fs_retention_announce(const struct fs_retention *retention);
/* A short step of roll-ups or retention, whose failures it logs. True if there is more to do at once. */
bool fs_keeper_step(struct fs_keeper *keeper);
