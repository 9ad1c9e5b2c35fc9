/* Fetching every stack that a filter matches, and saying what they are. */
#pragma once

#include "cli/commands/command.h"
#include "cli/export/export.h"

/* Zeroed, with the first two fields of `paths` set, it is empty. */
struct fs_whole_profile {
	struct fs_paths paths;
	/* Of each side that was fetched, in the invocation's arena. */
	Fs__Scope *scopes[FS_PATH_SIDES];
	Fs__Coverage *coverages[FS_PATH_SIDES];
};

/* FS_GONE: there are no samples, and the error says why. */
FS_MUST_CHECK struct fs_error *fs_whole_profile_fetch(const struct fs_invocation *invocation,
						      const Fs__Filter *filter, enum fs_path_side side,
						      struct fs_whole_profile *profile);
/* "nginx; host web-*" */
const char *fs_filter_title(struct fs_page *page, const Fs__Filter *filter);
/* The side's range, and how much it holds. */
const char *fs_whole_profile_text(struct fs_page *page, const struct fs_whole_profile *profile,
				  enum fs_path_side side);
void fs_cleanup_whole_profile(struct fs_whole_profile *profile);
