/* Where a thread has the exception and its message as it enters the function that reports them. */
#pragma once

enum {
	FS_NODE_THROWN_REGISTER = 4,  /* rsi */
	FS_NODE_MESSAGE_REGISTER = 1, /* rdx */
};
