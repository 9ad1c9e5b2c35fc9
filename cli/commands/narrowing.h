/* The options that narrow a profile to some of its stacks. fs_invocation_filter puts them into the filter. */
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
// clang-format on
