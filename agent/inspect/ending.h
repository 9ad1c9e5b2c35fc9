/* How a process that is not our child has ended. */
#pragma once

#include <sys/types.h>

#include "common/base/macros.h"

/*
 * Before Linux 6.15 a status is gone once the parent has it, unless the kernel's process events were listened
 * to. That takes root on the host. Returns a descriptor for fs_ending_status; -1 if none is needed or
 * possible.
 */
int fs_ending_listen(pid_t pid);
void fs_ending_close(int *events);
/* As wait gives it; -1 if it cannot be known. `proc` is the directory of the process, which has ended. */
int fs_ending_status(int proc, int pidfd, int events);
