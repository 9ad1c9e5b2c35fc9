/* The functions of `top`, which come from a store's sums where it has those, and else from its slices. */
#pragma once

#include "aggregator/query/scan.h"

struct fs_top_function {
	const struct fs_frame *frame;
	struct fs_weight self, total; /* their squares are not used */
	uint32_t hosts;
	double *trend; /* of the time that it is ranked by; may be NULL */
};

typedef FS_ARRAY(struct fs_top_function) fs_top_functions;

/* top.c. Reorders `functions`, and leaves out those without samples. */
FS_MUST_CHECK struct fs_error *fs_top_rank(const struct fs_scan *scan, fs_top_functions *functions,
					   Fs__TopReply *reply);
/* top_sums.c. The scan only keeps the time. */
FS_MUST_CHECK struct fs_error *fs_top_from_sums(struct fs_scan *scan, Fs__TopReply *reply);
