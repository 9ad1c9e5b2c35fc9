/* The one line on standard error that shows that something is going on. Nothing is shown but on a terminal.
 */
#pragma once

#include "common/base/cleanup.h"

/*
 * Up to the end of the scope, a silence of more than a second shows "Waiting for WHAT" and the time. `what`
 * must last as long. NULL shows nothing, for when the terminal is not ours alone. The outermost wait decides.
 */
#define FS_WAITING(what) FS_AUTO(wait) FS_UNUSED bool fs_is_outermost_wait = fs_wait_begin(what)
bool fs_wait_begin(const char *what);
void fs_cleanup_wait(const bool *is_outermost);

#define FS_CTRL_C_REPORTS "; Ctrl-C reports now"
/* A bar, in place of the words of a wait. `things` may end in FS_CTRL_C_REPORTS. */
void fs_progress_show(uint32_t done, uint32_t total, const char *things);
void fs_progress_clear(void);
/* Clears the line and keeps it so, while something else is written. */
void fs_progress_hold(void);
void fs_progress_release(void);

/* 0 if it is no terminal. */
size_t fs_terminal_width(int fd);
