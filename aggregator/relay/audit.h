/* The audit log: a JSON object to a line, in the data directory. docs/formats.md has the fields. Thread-safe.
 */
#pragma once

#include "aggregator/sharing/journal.h"
#include "proto/access.pb-c.h"
#include "proto/orders.h"

#define FS_AUDIT_FILE "audit.jsonl"

struct fs_audit {
	int dir;
	pthread_mutex_t mutex;
	struct fs_journal
		*journal; /* in a cluster the log itself, of which the file has our lines; else NULL */
};

struct fs_audit_entry {
	const Fs__Order *order; /* NULL if the caller is unknown */
	const char *host, *outcome;
	const char *reason; /* may be NULL */
	const uint32_t *pids;
	size_t pid_count;
	/* For a change to the tokens, whose order only says who asks. */
	const char *what;
	const Fs__Token *subject; /* may be NULL */
};

/* The file is opened for each entry, so it may be renamed at any time. If `durable`, it is on disk on return.
 */
FS_MUST_CHECK struct fs_error *fs_audit_write(struct fs_audit *audit, const struct fs_audit_entry *entry,
					      bool durable);
/* As fs_audit_write, for what has happened anyway: a failure is logged. Unless `durable`, it does not wait
 * for the store. */
void fs_audit_note(struct fs_audit *audit, const struct fs_audit_entry *entry, bool durable);
