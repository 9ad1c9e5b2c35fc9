/* fleetstack-agent enrol: all that a host needs once the agent is installed. */
#pragma once

#include "agent/uplink/uplink.h"
#include "common/manual/manual.h"

#define FS_ENROL_COMMAND "enrol"

extern const struct fs_manual fs_enrol_manual;

/* What the agent would do under a config file. */
struct fs_enrolled_settings {
	struct fs_uplink_settings uplink;
	bool selects;
};

/* Reads a config file and a token file as the agent does. The strings live in `arena`. */
typedef struct fs_error *fs_settings_reader(struct fs_arena *arena, const char *config,
					    const char *token_file, struct fs_enrolled_settings *ret);

/* argv[0] is FS_ENROL_COMMAND. Prints each thing that it does. */
FS_MUST_CHECK struct fs_error *fs_enrol_command(int argc, char **argv, fs_settings_reader *read_settings);
