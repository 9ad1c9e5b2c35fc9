/* A query's filter with its times settled. */
#pragma once

#include "common/base/clock.h"
#include "proto/query.pb-c.h"

struct fs_filter {
	const Fs__Filter *terms; /* never NULL */
	int64_t since, until;	 /* since <= time < until */
	int64_t now;
	int64_t deadline; /* on the boot clock: a store gives up with FS_TIMEOUT then */
};

/* Matches all data of all time. */
struct fs_filter fs_filter_everything(int64_t now, int64_t deadline);

/* Whether `text` fits one of the globs, or is spelled like one. With no globs, anything does. */
bool fs_filter_allows(const char *const *globs, size_t count, const char *text);
bool fs_filter_allows_labels(const Fs__Filter *terms, const Fs__Workload *workload);
/* Everything but the times. */
bool fs_filter_matches(const Fs__Filter *terms, const char *host, const Fs__Workload *workload);
