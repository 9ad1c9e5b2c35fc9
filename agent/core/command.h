/* fleetstack-agent core-handler install|remove|status, and the `run` that the kernel calls. */
#pragma once

#include "agent/core/pattern.h"
#include "common/manual/manual.h"

extern const struct fs_manual fs_core_manual;

/* argv[0] is FS_CORE_COMMAND. */
FS_MUST_CHECK struct fs_error *fs_core_command(int argc, char **argv, int *ret_status);
