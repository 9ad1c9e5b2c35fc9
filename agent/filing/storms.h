/*
 * The ledger of crash storms. Of deaths that are alike, the first few in each hour get a full report. The
 * rest are only listed, in files beside one abridged report, so they cost the agent no memory and outlast it.
 * Several processes may use one ledger. docs/formats.md has the layout.
 */
#pragma once

#include "agent/uplink/uplink.h"
#include "common/base/hash.h"

#define FS_STORMS_DIR "storms"

enum {
	FS_STORM_REPORTS = 10 /* for each group, in an hour */
};

/* As in crash.proto. */
struct fs_listed_death {
	uint64_t id;
	int64_t time, uptime;
	uint64_t pid;
};

enum fs_admission {
	FS_UNKNOWN_GROUP, /* report it, and call fs_storms_add_group */
	FS_FIRST_THIS_HOUR,
	FS_AGAIN,  /* report it; it is listed as well, so that a full spool drops only its detail */
	FS_LISTED, /* it has been counted, and needs no report */
};

/* In all of these, `ledger` is a descriptor of the directory. */

/* `may_report` is false if there is no room for a report. */
FS_MUST_CHECK struct fs_error *fs_storms_admit(int ledger, const struct fs_hash *group,
					       const struct fs_listed_death *death, bool may_report,
					       enum fs_admission *ret);
/* `example` is a sealed batch with one abridged crash. FS_LIMIT: there are too many groups. */
FS_MUST_CHECK struct fs_error *fs_storms_add_group(int ledger, const struct fs_hash *group,
						   const Fs__Batch *example);
/* Counts a death that could be neither reported nor listed. */
void fs_storms_add_loss(int ledger);
/* Moves the listed deaths and the losses to the uplink, and forgets idle groups. False if the ledger is in
 * use. */
bool fs_storms_collect(int ledger, struct fs_uplink *uplink);
