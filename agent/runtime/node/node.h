/* node. Nothing is asked of the process: its inspector stays closed, and it gets no signal. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_NODE "node"

extern const struct fs_runtime_ops fs_node_runtime;
