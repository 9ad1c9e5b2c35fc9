/* The table of `ps`. */
#pragma once

#include "cli/render/fleet_threads.h"

struct fs_listed_process {
	const char *host;
	const Fs__WatchedProcess *process; /* it has a workload */
};
typedef FS_ARRAY(struct fs_listed_process) fs_listed_processes;

/* Sorts them. */
void fs_processes_render(struct fs_page *page, fs_listed_processes *processes, const fs_absences *absences,
			 bool json);
