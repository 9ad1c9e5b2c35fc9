/* --base and --new: the two sides of a comparison. */
#pragma once

#include "cli/commands/command.h"

// clang-format off
#define FS_SIDES_OPTIONS \
	{ .name = "base", .arg = "KEY=VALUE", FS_OPTION_LIST(struct fs_invocation, profile.base), \
	  .check = fs_side_check, .command_line_only = true, \
	  .help = "What to compare with: release=GLOB, host=GLOB, service=GLOB, time=FROM..TO, or a label" }, \
	{ .name = "new", .arg = "KEY=VALUE", FS_OPTION_LIST(struct fs_invocation, profile.latest), \
	  .check = fs_side_check, .command_line_only = true, .help = "What to judge, likewise" }
// clang-format on

FS_MUST_CHECK struct fs_error *fs_side_check(const char *text);
FS_MUST_CHECK struct fs_error *fs_invocation_diff_request(const struct fs_invocation *invocation,
							  Fs__DiffRequest **ret);
/*
 * Asks the aggregator what `diff` would compare, and gives a filter for each side that any method takes.
 * FS_GONE: there is nothing to compare. FS_USAGE: there are several services, each with its own releases.
 */
FS_MUST_CHECK struct fs_error *fs_invocation_sides(const struct fs_invocation *invocation,
						   Fs__Filter **ret_base, Fs__Filter **ret_latest);
