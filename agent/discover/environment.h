/* The variables by which a process names itself. No other part of its environment gets past this file. */
#pragma once

#include "common/base/buffer.h"

#define FS_SERVICE_VARIABLE "FLEETSTACK_SERVICE="
#define FS_RELEASE_VARIABLE "FLEETSTACK_RELEASE="
#define FS_LABEL_VARIABLE "FLEETSTACK_LABEL_"

/*
 * Fills the empty `out` with each of them as NAME=VALUE and a NUL. `proc` is the directory of a thread.
 * False if the process has no environment just now, as in the middle of an exec.
 */
bool fs_environment_read(int proc, struct fs_buffer *out);
