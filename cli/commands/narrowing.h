/* The options that several views of a profile share. fs_invocation_filter puts them into the filter. */
#pragma once

#include "cli/commands/command.h"
#include "common/stack/pattern.h"

// clang-format off
#define FS_NARROWING_OPTIONS \
	{ .name = "focus", .arg = "PATTERN", FS_OPTION_LIST(struct fs_invocation, profile.focus), \
	  .check = fs_pattern_check, .command_line_only = true, \
	  .help = "Only stacks through such a function: part of its name, a glob, A|B, or module:GLOB" }, \
	{ .name = "ignore", .arg = "PATTERN", FS_OPTION_LIST(struct fs_invocation, profile.ignore), \
	  .check = fs_pattern_check, .command_line_only = true, \
	  .help = "Leave out the stacks through such a function" }
#define FS_SORT_OPTION \
	{ .name = "sort", .arg = "self|total", FS_OPTION_CHOICE(struct fs_invocation, profile.sort), \
	  .command_line_only = true, .help = "Rank by a function's own time (the default), or with all that it calls" }
#define FS_KERNEL_OPTION \
	{ .name = "kernel", FS_OPTION_FLAG(struct fs_invocation, kernel), .command_line_only = true, \
	  .help = "Give time in the kernel to the kernel's own functions" }
// clang-format on
