#include "aggregator/query/grouping.h"

#include "common/base/options.h"
#include "common/base/text.h"

#define LABEL_PREFIX "label:"

static const char *const kinds[] = { "host", "service", "release", "thread", "module" };

static const char *label_key(const char *by)
{
	return fs_starts_with(by, LABEL_PREFIX) ? by + strlen(LABEL_PREFIX) : by;
}

static size_t find_kind(const char *by)
{
	size_t kind = 0;
	while (kind < FS_COUNT(kinds) && !fs_equal(by, kinds[kind]))
		kind++;
	return kind;
}

static const char *name_of(const struct fs_grouping *grouping, const struct fs_profile_slice *slice,
			   const struct fs_slice_row *row)
{
	const struct fs_scan *scan = grouping->scan;
	const Fs__Workload *workload = slice->workload;
	const char *const names[FS_COUNT(kinds)] = {
		slice->host->name, workload->service, workload->release, row->thread,
		scan->functions.frames.items[scan->stacks.items[row->stack].self].module
	};
	if (grouping->kind < FS_COUNT(kinds))
		return names[grouping->kind];
	for (size_t i = 0; i < workload->n_labels; i++)
		if (fs_equal(workload->labels[i]->key, label_key(scan->query->filter.terms->by)))
			return workload->labels[i]->value;
	return "";
}

struct fs_error *fs_grouping_find(struct fs_grouping *grouping, const struct fs_profile_slice *slice,
				  const struct fs_slice_row *row, uint32_t *ret)
{
	if (!grouping->last_name)
		grouping->kind = find_kind(grouping->scan->query->filter.terms->by);
	const char *name = name_of(grouping, slice, row);
	if (name != grouping->last_name) {
		bool added = false;
		uint32_t *number =
			fs_map_put(&grouping->numbers, name, strlen(name) + 1, sizeof *number, &added);
		FS_NEED(number && (!added || fs_array_push(&grouping->names, name)));
		*number = added ? (uint32_t)grouping->names.count - 1 : *number;
		grouping->last_name = name;
		grouping->last_number = *number;
	}
	*ret = grouping->last_number;
	return NULL;
}

static struct fs_error *list_keys(const struct fs_query *query, const char *wanted, struct fs_buffer *out,
				  bool *ret_known)
{
	enum {
		SHOWN_MAX = 8
	};
	FS_AUTO(array) fs_sources sources = { 0 };
	FS_AUTO(map) struct fs_map keys = { 0 };
	FS_TRY(query->store->ops->list_sources(query->store, query->arena, &sources));
	FS_ARRAY_EACH(source, &sources) {
		for (size_t i = 0; i < source->workload->n_labels; i++) {
			const char *key = source->workload->labels[i]->key;
			bool added = false;
			FS_NEED(fs_map_put(&keys, key, strlen(key) + 1, 0, &added));
			*ret_known |= fs_equal(key, wanted);
			if (added && fs_map_count(&keys) <= SHOWN_MAX)
				fs_buffer_printf(out, ", %s", key);
		}
	}
	return fs_buffer_check(out);
}

struct fs_error *fs_grouping_check(const struct fs_grouping *grouping)
{
	const struct fs_query *query = grouping->scan->query;
	const char *by = query->filter.terms->by;
	if (find_kind(by) < FS_COUNT(kinds) || grouping->names.count != 1 || *grouping->names.items[0])
		return NULL;
	FS_AUTO(buffer) struct fs_buffer keys = { 0 };
	bool is_known = false;
	FS_TRY(list_keys(query, label_key(by), &keys, &is_known));
	if (is_known)
		return NULL;
	char hint[FS_SUGGESTION_MAX];
	return fs_error_new(FS_USAGE,
			    "--by: no label has the key '%s'%s; fix: give one of host, service, release, "
			    "thread, module%s",
			    label_key(by), fs_choice_suggest("host|service|release|thread|module", by, hint),
			    fs_buffer_text(&keys));
}

void fs_grouping_fini(struct fs_grouping *grouping)
{
	fs_array_fini(&grouping->names);
	fs_map_fini(&grouping->numbers);
}
