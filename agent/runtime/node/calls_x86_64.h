/* What the plug-in knows of how node and V8 make calls. */
#pragma once

#include <string.h>

#include "common/base/macros.h"

enum {
	/* On entry to the function that reports a fatal exception. */
	FS_NODE_THROWN_REGISTER = 4,  /* rsi */
	FS_NODE_MESSAGE_REGISTER = 1, /* rdx */
	FS_NODE_AFTER_CALL_SIZE = 16,
};

/* Only a regular expression is called with arguments on an aligned stack, which `mov rsp, [rsp+N]` undoes. */
static inline bool fs_node_has_called_regexp(const uint8_t after_call[static FS_NODE_AFTER_CALL_SIZE])
{
	return memmem(after_call, FS_NODE_AFTER_CALL_SIZE, "\x48\x8b\x64\x24", 4);
}
