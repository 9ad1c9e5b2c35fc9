/* The aggregator's URLs: tcp://HOST:PORT, tls+tcp://HOST:PORT and ipc://PATH. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

#define FS_DEFAULT_SERVER "tcp://127.0.0.1:7411"

/* An option check: FS_USAGE for anything else. */
FS_MUST_CHECK struct fs_error *fs_address_check(const char *url);
bool fs_address_is_tls(const char *url);
/* Of a checked URL that is not ipc://, without brackets. NULL when memory runs out. */
const char *fs_address_host(struct fs_arena *arena, const char *url);
/* FS_USAGE if a checked URL would send tokens and stacks across a network unencrypted. */
FS_MUST_CHECK struct fs_error *fs_address_require_private(const char *url);
