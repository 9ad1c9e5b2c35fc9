/*
 * A crash is named and stored under one hold for filing. New symbols or rules come into use under a hold for
 * regrouping, so no crash is filed by names or rules that the store is not grouped by. In a cluster the holds
 * cover all aggregators, and the library is current once one is taken.
 */
#pragma once

#include "aggregator/sharing/locks.h"
#include "aggregator/symbols/library.h"

/* Zeroed, it holds nothing. */
struct fs_filing_hold {
	struct fs_library *library;
	struct fs_filing_turn *turn;
	struct fs_cluster_lock lock;
};

/* Only if the store has peers: sets library->turns, and *ret. Borrows both. */
FS_MUST_CHECK struct fs_error *fs_filing_turns_open(struct fs_store *store, struct fs_library *library,
						    struct fs_filing_turns **ret);
void fs_filing_turns_close(struct fs_filing_turns *turns); /* accepts NULL */
FS_DEFINE_CLEANUP(filing_turns, fs_filing_turns_close)
/* Under the first hold, once the store is grouped by our rules: notes them. */
FS_MUST_CHECK struct fs_error *fs_filing_note_rules(struct fs_library *library);
/* FS_UNAVAILABLE if another aggregator has regrouped the store by other rules since. Both holds check it. */
FS_MUST_CHECK struct fs_error *fs_filing_check_rules(struct fs_library *library);

/* `out` is the caller's to clean up, also after an error. `stopping` may be NULL. */
FS_MUST_CHECK struct fs_error *fs_hold_for_filing(struct fs_library *library, struct fs_filing_hold *out);
FS_MUST_CHECK struct fs_error *fs_hold_for_regrouping(struct fs_library *library, const atomic_bool *stopping,
						      struct fs_filing_hold *out);
void fs_cleanup_filing_hold(struct fs_filing_hold *hold);
