#include "aggregator/policy/reports.h"

enum {
	TRAIL_FRAMES = 32
};

enum fs_detail fs_report_detail(const Fs__Crash *crash)
{
	if (!crash->n_threads)
		return FS_DETAIL_NO_THREADS;
	return crash->abridged ? FS_DETAIL_ABRIDGED : FS_DETAIL_FULL;
}

/* By names alone, as lines move with every release. */
struct fs_error *fs_report_trail(const struct fs_stack *stack, uint64_t *ret)
{
	FS_AUTO(buffer) struct fs_buffer names = { 0 };
	for (size_t i = 0; i < FS_MIN(stack->frame_count, TRAIL_FRAMES); i++) {
		fs_frame_put_label(&names, stack->frames[i]);
		fs_buffer_append(&names, "", 1);
	}
	struct fs_hash hash = fs_hash_bytes(fs_buffer_text(&names), names.size);
	*ret = fs_hash_short(&hash);
	return fs_buffer_check(&names);
}

/* A storm's abridged reports must not push out the full ones. */
static int compare_worth(const void *a, const void *b)
{
	const struct fs_kept_report *left = a, *right = b;
	int order = FS_COMPARE(left->detail == FS_DETAIL_ABRIDGED, right->detail == FS_DETAIL_ABRIDGED);
	order = order ?: FS_COMPARE(right->time, left->time);
	return order ?: FS_COMPARE(right->key, left->key);
}

struct seen {
	size_t max, count;
	uint64_t values[FS_KEPT_TRAILS];
};

static bool is_first_of_its_kind(struct seen *seen, uint64_t value)
{
	for (size_t i = 0; i < seen->count; i++)
		if (seen->values[i] == value)
			return false;
	if (seen->count == seen->max)
		return false;
	seen->values[seen->count++] = value;
	return true;
}

void fs_reports_choose(struct fs_kept_report *reports, size_t count)
{
	struct seen hosts = { .max = FS_KEPT_HOSTS }, releases = { .max = FS_KEPT_RELEASES },
		    trails = { .max = FS_KEPT_TRAILS };
	if (count)
		qsort(reports, count, sizeof *reports, compare_worth);
	for (size_t i = 0; i < count; i++) {
		reports[i].keep |= i < FS_KEPT_RECENT;
		reports[i].keep |= is_first_of_its_kind(&hosts, reports[i].host);
		reports[i].keep |= is_first_of_its_kind(&releases, reports[i].release);
		reports[i].keep |= is_first_of_its_kind(&trails, reports[i].trail);
	}
}
