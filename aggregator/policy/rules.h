/* The operator's settings for when to alert. docs/alerts.md states the rules. */
#pragma once

#include "common/base/clock.h"

struct fs_alert_rules {
	uint64_t spike_count; /* the fewest deaths in one window that can be a spike; 0 for no spike alerts */
	uint64_t spike_factor; /* how many times the usual number they must be */
	int64_t spike_window;
	uint64_t stack_percent; /* 100 for no warnings */
	int64_t cool_down; /* between two spike alerts of a signature, or two stack warnings of a release */
	uint64_t burst;	   /* alerts that a channel gets one by one within FS_BURST_WINDOW */
	int64_t digest_delay;
	int64_t silence; /* of an agent, beyond three flushes; 0 for no such alerts */
	bool new_exceptions;
};

#define FS_BURST_WINDOW (10 * FS_MINUTE)
