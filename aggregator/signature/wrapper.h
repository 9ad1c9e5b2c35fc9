/*
 * A program's own ways to give up, allocate and log: die(), xmalloc(), log_fatal(). Many bugs end in each, so
 * they are not to blame. They are told by the words of their names, which are the same in every build.
 */
#pragma once

#include "common/base/macros.h"

struct fs_wrapper {
	const char *role;    /* words that follow "skipped as"; NULL if the function is no wrapper */
	bool is_certain;     /* its name says nothing else, unlike Order::abort or parse_or_die */
	bool only_fails;     /* it is called to give up, so whatever it calls in turn is only the report */
	bool also_on_faults; /* it does work that a caller's bad pointer can make fault */
};

/* `name` has no parameters or template arguments. */
struct fs_wrapper fs_wrapper_judge(const char *name);
