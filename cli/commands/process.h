/* The steps that every process command takes: naming its target, and having it inspected. */
#pragma once

#include "cli/commands/invocation.h"
#include "cli/inspect/inspect.h"
#include "cli/inspect/interrupt.h"
#include "cli/render/inspection.h"
#include "cli/render/output.h"
#include "proto/labels.h"
#include "proto/stream.h"

// clang-format off
#define FS_DEBUG_DIR_OPTION \
	{ .name = "debug-dir", .arg = "DIR", FS_OPTION_LIST(struct fs_invocation, process.debug_dirs), \
	  .command_line_only = true, .help = "Look here too for separate debug files" }
#define FS_HOST_OPTION(text) \
	{ .name = "host", .arg = "NAME", FS_OPTION_TEXT(struct fs_invocation, process.host), \
	  .check = fs_name_check, .command_line_only = true, .help = (text) }
#define FS_SERVICE_OPTION(text) \
	{ .name = "service", .arg = "GLOB", FS_OPTION_TEXT(struct fs_invocation, process.service), \
	  .check = fs_name_check, .command_line_only = true, .help = (text) }
#define FS_CORE_OPTIONS \
	{ .name = "core", .arg = "FILE", FS_OPTION_TEXT(struct fs_invocation, process.core), .command_line_only = true, \
	  .help = "Read this core file in place of a process; it may be compressed with zstd" }, \
	{ .name = "executable", .arg = "FILE", FS_OPTION_TEXT(struct fs_invocation, process.executable), \
	  .command_line_only = true, .help = "Where the core's program is now" }
#define FS_MAX_PAUSE_OPTION \
	{ .name = "max-pause", .arg = "DURATION", .preset = "2s", .command_line_only = true, \
	  FS_OPTION_DURATION(struct fs_invocation, process.max_pause, FS_MILLISECOND, FS_PAUSE_MAX), \
	  .help = "The longest that the whole process may stand still while its heap is read" }
#define FS_HOST_HELP "On this host, through the aggregator. Needs operator.token, and an agent with --allow-inspect"
// clang-format on

/* For take_words: the one word is the target, unless an option has named one. */
FS_MUST_CHECK struct fs_error *fs_process_take_target(struct fs_invocation *invocation,
						      const struct fs_strings *given, char **after_dashes);
/* `request` has its verb. */
FS_MUST_CHECK struct fs_error *fs_process_inspect(struct fs_invocation *invocation,
						  Fs__InspectRequest *request, struct fs_listener *listener);
/* `request` is as above, or NULL for a listing. The caller closes the line's client, even after an error. */
FS_MUST_CHECK struct fs_error *fs_process_prepare_order(struct fs_invocation *invocation,
							Fs__InspectRequest *request,
							struct fs_relay_line *line, Fs__StartRequest **ret);
/*
 * As fs_process_inspect, and then prints the page that the listener has filled, if it has. That must wait: a
 * pager would hold up the calls that keep a remote inspection alive.
 */
FS_MUST_CHECK struct fs_error *fs_process_report(struct fs_invocation *invocation,
						 Fs__InspectRequest *request, struct fs_listener *listener,
						 const struct fs_page *page);
struct fs_view fs_process_view(const struct fs_invocation *invocation, const char *host);
/* For an inspection that ended well without its report. */
FS_ERROR_MAKER struct fs_error *fs_process_unanswered(const char *closing_words);
