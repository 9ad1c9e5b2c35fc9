/* The steps that every process command takes: naming its target, and having it inspected. */
#pragma once

#include "cli/commands/invocation.h"
#include "cli/inspect/inspect.h"
#include "cli/render/inspection.h"
#include "cli/render/output.h"

// clang-format off
#define FS_DEBUG_DIR_OPTION \
	{ .name = "debug-dir", .arg = "DIR", FS_OPTION_LIST(struct fs_invocation, process.debug_dirs), \
	  .command_line_only = true, .help = "Look here too for separate debug files" }
// clang-format on

/* For take_words: the one word is the target, unless an option has named one. */
FS_MUST_CHECK struct fs_error *fs_process_take_target(struct fs_invocation *invocation,
						      const struct fs_strings *given, char **after_dashes);
/* `request` has its verb. */
FS_MUST_CHECK struct fs_error *fs_process_inspect(struct fs_invocation *invocation,
						  Fs__InspectRequest *request, struct fs_listener *listener);
struct fs_view fs_process_view(const struct fs_invocation *invocation, const char *host);
/* For an inspection that ended well without its report. */
FS_ERROR_MAKER struct fs_error *fs_process_unanswered(const struct fs_listener *listener);
