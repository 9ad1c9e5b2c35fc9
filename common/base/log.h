/* One event is one line on standard error, with a stable name and control bytes escaped. Thread-safe. */
#pragma once

#include "common/base/error.h"

enum fs_log_level {
	FS_LOG_ERROR,
	FS_LOG_WARNING,
	FS_LOG_INFO,
};

/* Lines less urgent than `level` are dropped. Call before starting threads. */
void fs_log_set_level(enum fs_log_level level);
/* `event` is a string literal. Each event may write 120 lines a minute; the next line counts the rest. */
FS_PRINTF(3, 4) void fs_log(enum fs_log_level level, const char *event, const char *format, ...);
/* Logs and frees `error`, and tells whether there was one. */
bool fs_log_failure(enum fs_log_level level, const char *event, struct fs_error *error);
/* For `main`: prints and frees `error`, and returns the exit status: 0 for NULL, 2 for FS_USAGE, else 1. */
int fs_exit_status(const char *program, struct fs_error *error);
