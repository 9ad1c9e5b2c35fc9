/*
 * A visit to one thread: it is stopped, copied and let go, and the others run on. One that the tracer does
 * not follow is attached only for that. The tracer never waits long for the stop: that may come at a later
 * turn.
 */
#pragma once

#include "agent/trace/requests.h"

/* Who wants threads of one process copied. It keeps its address until fs_visits_abandon. */
struct fs_visitor {
	pid_t pid;
	/* Called while the thread is stopped, with its registers in the record. */
	void (*copy)(struct fs_visitor *visitor, struct fs_visit_record *record);
	/* Called once for each visit, after the thread has been let go. */
	void (*done)(struct fs_visitor *visitor, const struct fs_visit_record *record);
};

/* 0, or an errno as for fs_hold_borrow, and then there is no visit. EAGAIN: try again soon. */
int fs_visit_begin(struct fs_visitor *visitor, pid_t tid, pid_t *ret_other);
/* Ends the visitor's visits to threads that have stopped unnoticed, or will not stop soon. */
void fs_visits_expire(struct fs_visitor *visitor);
/* The visitor hears no more. Its threads are let go when they stop. */
void fs_visits_abandon(const struct fs_visitor *visitor);
/* For every stop, and with 0 for every exit. True if the thread has been dealt with. */
bool fs_visit_intercept(pid_t tid, int stop);
/* Whether an interrupted thread is still expected to stop soon. */
bool fs_visits_are_due(void);
