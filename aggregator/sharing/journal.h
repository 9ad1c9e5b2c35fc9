/* The audit log of a cluster: every aggregator's lines, in the store. Thread-safe. */
#pragma once

#include "aggregator/store/store.h"

struct fs_journal;

/* *ret is NULL if the store has no peers. Borrows it. */
FS_MUST_CHECK struct fs_error *fs_journal_open(struct fs_store *store, struct fs_journal **ret);
/* Durable on return. */
FS_MUST_CHECK struct fs_error *fs_journal_write(struct fs_journal *journal, const char *line);
/* A line that the store does not take, or without `at_once` any, is written behind the caller's back. */
FS_MUST_CHECK struct fs_error *fs_journal_note(struct fs_journal *journal, const char *line, bool at_once);
/* Tries once more to write what waits. Accepts NULL. */
void fs_journal_close(struct fs_journal *journal);

/* For a line of the past. `origin` and `number` tell it from others of its time, and a repeat replaces it. */
FS_MUST_CHECK struct fs_error *fs_journal_put(struct fs_store *store, int64_t time, const char *origin,
					      uint64_t number, const char *line);
/* To standard output, the oldest first. */
FS_MUST_CHECK struct fs_error *fs_journal_print(struct fs_store *store);
/* Removes the days that ended before `horizon`. */
FS_MUST_CHECK struct fs_error *fs_journal_expire(struct fs_store *store, int64_t horizon);
