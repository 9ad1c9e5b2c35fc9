/* What `--on` asks for. */
#pragma once

#include "agent/trace/catch_protocol.h"
#include "common/base/buffer.h"
#include "proto/inspect.pb-c.h"

enum {
	FS_SIGNAL_NAME_MAX = 24
};

/* FS_USAGE: a word names nothing that can be caught. */
FS_MUST_CHECK struct fs_error *fs_catch_wishes_parse(const Fs__CatchRequest *request,
						     struct fs_catch_wishes *ret);
/* Appends words such as "SIGSEGV or an exception of the type shop::*". */
void fs_catch_wishes_describe(const struct fs_catch_wishes *wishes, struct fs_buffer *out);
/* "SIGSEGV", or "SIGRTMIN+2". Returns `name`. */
const char *fs_signal_name(int signal, char name[static FS_SIGNAL_NAME_MAX]);
