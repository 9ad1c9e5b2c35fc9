#include "aggregator/store/filter.h"

#include <fnmatch.h>

#include "common/base/meter.h"
#include "common/base/text.h"

struct fs_filter fs_filter_everything(int64_t now, int64_t deadline)
{
	static const Fs__Filter no_terms = FS__FILTER__INIT;
	return (struct fs_filter){ &no_terms, 0, FS_NEVER, now, deadline };
}

bool fs_filter_allows(const char *const *globs, size_t count, const char *text)
{
	for (size_t i = 0; i < count && (!i || fs_meter_check()); i++)
		if (fs_equal(globs[i], text) || fnmatch(globs[i], text, 0) == 0)
			return true;
	return count == 0;
}

static bool has_label(const Fs__Workload *workload, const Fs__Label *wanted)
{
	for (size_t i = 0; i < workload->n_labels; i++)
		if (fs_equal(workload->labels[i]->key, wanted->key))
			return fs_filter_allows(&wanted->value, 1, workload->labels[i]->value);
	return false;
}

bool fs_filter_allows_labels(const Fs__Filter *terms, const Fs__Workload *workload)
{
	for (size_t i = 0; i < terms->n_labels; i++)
		if (!has_label(workload, terms->labels[i]))
			return false;
	return true;
}

bool fs_filter_matches(const Fs__Filter *terms, const char *host, const Fs__Workload *workload)
{
	return fs_filter_allows(terms->hosts, terms->n_hosts, host) &&
	       fs_filter_allows(terms->services, terms->n_services, workload->service) &&
	       fs_filter_allows(terms->releases, terms->n_releases, workload->release) &&
	       fs_filter_allows_labels(terms, workload);
}
