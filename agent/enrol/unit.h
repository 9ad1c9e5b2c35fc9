/* The agent's systemd unit, through systemctl. */
#pragma once

#include "common/base/error.h"

#define FS_AGENT_UNIT "fleetstack-agent.service"

bool fs_host_has_systemd(void);
/*
 * Enables the unit, waits until it is ready, and prints what that took. An agent that runs already is
 * restarted only if `restarts`.
 */
FS_MUST_CHECK struct fs_error *fs_unit_bring_up(bool restarts);
/* FS_GONE if systemd has no such unit, and none is installed beside this program. */
FS_MUST_CHECK struct fs_error *fs_unit_check(void);
