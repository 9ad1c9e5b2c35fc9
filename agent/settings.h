/* The agent's flags and config keys. */
#pragma once

#include "agent/watch/watch.h"
#include "common/manual/manual.h"

#define FS_AGENT_NAME "fleetstack-agent"

/* Zeroed, it is ready to be loaded. */
struct fs_agent_settings {
	struct fs_arena arena;
	struct fs_uplink_settings uplink;
	struct fs_watch_settings watch;
	struct fs_strings servers, pids, redactions;
	char **command; /* NULL if there is none */
	const char *config, *cpu_budget, *metrics_listen;
	uint64_t stderr_lines;
	bool no_exceptions;
	bool allow_plain_tcp, verbose, drain, check_config, check_start, help, version;
};

/* Reads the arguments and the config file, and checks them and the token file. Borrows `argv`. */
FS_MUST_CHECK struct fs_error *fs_agent_settings_load(struct fs_agent_settings *settings, int argc,
						      char **argv);
void fs_agent_settings_fini(struct fs_agent_settings *settings);
#define fs_cleanup_agent_settings fs_agent_settings_fini
/* Without the commands. */
extern const struct fs_manual fs_agent_manual;
