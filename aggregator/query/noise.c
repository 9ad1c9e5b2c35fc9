#include "aggregator/query/noise.h"

#include <math.h>

#define FALSE_ALARMS 0.01

/* Samples of unequal weight tell less than their number says. The coarser of the part's and the whole's
 * count. */
static double effective_samples(struct fs_fraction fraction)
{
	double weight = fraction.whole.squares / (double)fraction.whole.ns;
	if (fraction.part.ns)
		weight = fmax(weight, fraction.part.squares / (double)fraction.part.ns);
	return (double)fraction.whole.ns / weight;
}

/* Kullback and Leibler's, of a coin that shows `seen` from one that has `expected`. */
static double divergence(double seen, double expected)
{
	return (seen > 0 ? seen * log(seen / expected) : 0) +
	       (seen < 1 ? (1 - seen) * log((1 - seen) / (1 - expected)) : 0);
}

/*
 * The likelihood ratio, against Chernoff's bound and not the normal curve, which would take one sample of a
 * rare function on a small side for a discovery.
 */
bool fs_beyond_noise(struct fs_fraction a, struct fs_fraction b, size_t tests)
{
	double share_a = fs_fraction_share(a), share_b = fs_fraction_share(b);
	if (!a.whole.ns || !b.whole.ns || share_a == share_b)
		return false;
	double count_a = effective_samples(a), count_b = effective_samples(b);
	double pooled = (share_a * count_a + share_b * count_b) / (count_a + count_b);
	double evidence = count_a * divergence(share_a, pooled) + count_b * divergence(share_b, pooled);
	return evidence > log(2 * (double)FS_MAX(tests, 1) / FALSE_ALARMS);
}
