/*
 * Turns captures into sealed batches in the state directory's inbox, from which the agent takes them, or into
 * entries of the ledger of storms. It needs no agent. It parses a target's files at length, so it runs in the
 * reporter or the core handler, whose death harms nothing else.
 */
#pragma once

#include "agent/capture/queue.h"
#include "agent/filing/storms.h"
#include "agent/uplink/origin.h"
#include "proto/filing.pb-c.h"

#define FS_INBOX_DIR "inbox"
/* The agent's last settings, packed, for the core handler to use while it is down. */
#define FS_FILING_SETTINGS_FILE "filing-settings"
/* For one capture. Past it the caller's watchdog should strike. */
#define FS_FILING_TIME_MAX FS_MINUTE

/* The agent's defaults, as bare numbers for its table of options. */
#define FS_DEFAULT_STDERR_LINES 20
#define FS_DEFAULT_SPOOL_MIB 256

/* Unlike fs_message_unpack, it takes paths and patterns that are not UTF-8. NULL unless `fd` holds settings.
 */
Fs__FilingSettings *fs_filing_settings_read(int fd);
void fs_cleanup_filing_settings(Fs__FilingSettings **settings);

struct fs_filer;

/* Borrows `settings`. A state directory has one filer at a time, so this waits for any other to close. */
FS_MUST_CHECK struct fs_error *fs_filer_open(const Fs__FilingSettings *settings, struct fs_filer **ret);
void fs_filer_close(struct fs_filer *filer); /* accepts NULL */
FS_DEFINE_CLEANUP(filer, fs_filer_close)

/* Zeroed, it is ready to be filled. The caller frees `unsaved`. */
struct fs_filed {
	struct fs_listed_death reported; /* its ID is 0 unless it got a full report */
	bool out_of_memory;		 /* that death was an OOM kill */
	struct fs_buffer unsaved;	 /* the report as a file of the spool, if the disk refused it */
};

static inline void fs_cleanup_filed(struct fs_filed *filed)
{
	fs_buffer_fini(&filed->unsaved);
}

/* With `cautious`, debug information is left unread. */
FS_MUST_CHECK struct fs_error *fs_filer_file(struct fs_filer *filer, const struct fs_capture_label *label,
					     const struct fs_descriptors *files, bool cautious,
					     struct fs_filed *out);
