/* One catch: its line to the inspector, its family, and its hits. Nothing here waits for the inspector. */
#pragma once

#include "agent/trace/entitlement.h"
#include "agent/trace/family.h"
#include "agent/trace/pause.h"
#include "common/base/packet.h"

/* It must keep its address. */
struct fs_catch {
	/* Set before fs_catch_open, with `family.wakers`. */
	pid_t first;
	struct fs_catch_wishes wishes;
	struct fs_entitlement entitlement;
	struct fs_tracees *tracees;

	struct fs_family family;
	int news, orders; /* -1 once it is over */
	uint32_t hits;
	int64_t next_survey;
	struct fs_pause pause;		/* relatives whose hit must wait join it */
	int lent_files[2];		/* for that pause */
	struct fs_catch_news last_news; /* filled as things happen */
};

/* Arms it, and gives the inspector's end of the line. 0 or an errno. Close it after a failure too. */
int fs_catch_open(struct fs_catch *catch, struct fs_descriptors *out);
/* Undoes all that it has done, and tells the inspector. Does nothing the second time. */
void fs_catch_close(struct fs_catch *catch, enum fs_catch_ending ending);
/* Ends the pause, and answers the order to. `error` is an errno or 0. */
void fs_catch_end_pause(struct fs_catch *catch, int error);
/*
 * Reports the thread's throws, and the signal that it has stopped for, if that is not NULL. False if a hit
 * has to wait for the end of the pause.
 */
bool fs_catch_examine(struct fs_catch *catch, struct fs_relative_thread *thread, const siginfo_t *signal);
/* Reads the samples of threads that do not stop, and keeps the breakpoints right. Returns when that is next
 * due. */
int64_t fs_catch_watch_throws(struct fs_catch *catch);
