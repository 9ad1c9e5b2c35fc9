/* One pass over a filter's samples, for the answers that need more than the merged profile. */
#pragma once

#include "aggregator/query/functions.h"
#include "aggregator/query/grid.h"
#include "aggregator/query/query.h"

enum {
	FS_STEPS_MAX = 64
};

/* How long a stretch of time one batch of each host stands for. */
struct fs_paces {
	struct fs_map by_host;
	int64_t slowest; /* among the hosts whose name the filter allows */
};

FS_MUST_CHECK struct fs_error *fs_paces_load(const struct fs_query *query, struct fs_paces *out);
int64_t fs_paces_get(const struct fs_paces *paces, const Fs__Host *host);
void fs_cleanup_paces(struct fs_paces *paces);

struct fs_period {
	int64_t from, to;
};

struct fs_scanned_stack {
	uint32_t self; /* the number of the function that has its self time */
	struct fs_weight weight;
};

/* Zeroed, with the first group of fields set, it is ready for use. */
struct fs_scan {
	const struct fs_query *query;
	size_t steps_max; /* 0 for no trends */
	/* May be NULL. The scan knows the slice's stacks by then. */
	struct fs_error *(*visit)(void *context, const struct fs_profile_slice *slice);
	void *context;
	const struct fs_paces *paces; /* NULL to have them loaded */

	struct fs_merged_profile profile;
	struct fs_viewer viewer;
	struct fs_functions functions;
	FS_ARRAY(struct fs_scanned_stack) stacks; /* one for each of the profile's */
	FS_ARRAY(double) trends;		  /* nanoseconds in each step, for each of them */
	struct fs_slicing slicing;
	Fs__Coverage *coverage;
	int64_t host_ns; /* as in Side */

	struct fs_paces own_paces;
	struct fs_period all, longest;
	struct fs_period on_host[FS_STEPS_MAX];
	uint32_t host;
	int64_t pace;		 /* the slowest of the hosts that were seen */
	double ns[FS_STEPS_MAX]; /* of the stacks that pass */
	bool is_sampled[FS_STEPS_MAX];
};

FS_MUST_CHECK struct fs_error *fs_scan_run(struct fs_scan *scan);
/* In place of that, for one who reads the samples in the scan's steps, and sets its `ns` and `coverage`. */
FS_MUST_CHECK struct fs_error *fs_scan_begin(struct fs_scan *scan);
void fs_scan_note_time(struct fs_scan *scan, const struct fs_sampled_time *time);
FS_MUST_CHECK struct fs_error *fs_scan_end(struct fs_scan *scan);
void fs_scan_fini(struct fs_scan *scan);
#define fs_cleanup_scan fs_scan_fini

static inline bool fs_scan_passes(const struct fs_scan *scan, size_t stack)
{
	return scan->viewer.passes.items[stack];
}

struct fs_weight fs_slice_weight(const struct fs_profile_slice *slice, const struct fs_slice_row *row);
/* The position of the frame that has the stack's self time. */
size_t fs_query_find_self(const struct fs_query *query, const struct fs_stack *stack);

/* Adds a stack's trend to *sum, which may be NULL at first and then lives in the query's arena. */
FS_MUST_CHECK struct fs_error *fs_scan_add_trend(const struct fs_scan *scan, size_t stack, double **sum);
/* From nanoseconds in each step, or NULL for none, to a message's trend. */
FS_MUST_CHECK struct fs_error *fs_scan_encode_trend(const struct fs_scan *scan, const double *ns, float **ret,
						    size_t *ret_count);
