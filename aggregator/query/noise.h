/* Whether two shares of CPU time differ by more than the luck of sampling. docs/profiles.md gives the rule.
 */
#pragma once

#include "aggregator/query/grid.h"

struct fs_fraction {
	struct fs_weight part, whole;
};

/* From 0 to 1. */
static inline double fs_fraction_share(struct fs_fraction fraction)
{
	return fraction.whole.ns ? (double)fraction.part.ns / (double)fraction.whole.ns : 0;
}

/* `tests` is how many such questions make one answer. Of equal profiles, under 1 answer in 100 has a yes. */
bool fs_beyond_noise(struct fs_fraction a, struct fs_fraction b, size_t tests);
