/* What --match selects. */
#pragma once

#include "common/base/options.h"
#include "common/base/procfs.h"

/*
 * Each pattern is a glob over a whole text: with a space, the command line; else with a slash, the
 * executable's path; else the process's `name` or the executable's file name.
 */
bool fs_process_matches(const struct fs_strings *patterns, pid_t pid, const char *name);
/* For a process that has ended. Patterns for the command line match nothing. */
bool fs_program_matches(const struct fs_strings *patterns, const char *executable, const char *name);
