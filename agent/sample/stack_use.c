#include "agent/sample/stack_use.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define FRESH FS_SECOND
#define PATIENCE_MAX FS_MINUTE
/* More memory without access than this is a reservation, such as an allocator's, and no guard. */
#define GUARD_MAX FS_MIB

void fs_stack_areas_fini(struct fs_stack_areas *areas)
{
	fs_array_fini(&areas->all);
	areas->read_at = areas->patience = 0;
}

/* The first thread's grows on demand, up to its limit or into the mapping below. */
static bool describe_first_stack(pid_t tid, const struct fs_proc_mapping *mapping,
				 const struct fs_proc_mapping *below, struct fs_stack_area *ret)
{
	struct rlimit limit;
	if (prlimit(tid, RLIMIT_STACK, NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return false;
	uint64_t low = mapping->end - FS_MIN(limit.rlim_cur, mapping->end - below->end);
	*ret = (struct fs_stack_area){ FS_MIN(low, mapping->start), mapping->end, mapping->end, 0 };
	return true;
}

static void read_areas(struct fs_stack_areas *areas, pid_t tid, int64_t now)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	areas->read_at = now;
	if (fs_failed(fs_proc_read(tid, "maps", &text)) || !text.size)
		return;
	FS_AUTO(array) __typeof__(areas->all) old = areas->all;
	areas->all = (__typeof__(areas->all)){ 0 };
	struct fs_proc_mapping below = { 0 }, mapping;
	for (char *rest = (char *)text.data; fs_proc_next_mapping(&rest, &mapping); below = mapping) {
		struct fs_stack_area area = { mapping.start, mapping.end, 0, 0 };
		bool guarded = below.end == mapping.start && !below.readable && !below.inode &&
			       below.end - below.start <= GUARD_MAX;

		bool is_stack = fs_equal(mapping.path, "[stack]")
					? describe_first_stack(tid, &mapping, &below, &area)
					: guarded && mapping.writable && !mapping.inode;
		size_t known = fs_array_count_up_to(&old, area.low);
		if (!area.top && known && old.items[known - 1].low == area.low &&
		    old.items[known - 1].end == area.end)
			area = old.items[known - 1];
		if (is_stack && !fs_array_push(&areas->all, area))
			return;
	}
}

/*
 * A stack's mapping may have merged with the one above, so its end says nothing. glibc keeps a thread's list
 * of robust mutexes at the top of its stack; failing that, a whole walk ends there.
 */
static uint64_t find_top(pid_t tid, const struct fs_stack_area *area, const struct fs_stack_reach *reach)
{
	uint64_t sp = reach->leaf, root = reach->last, list = 0;
	size_t size = 0;
	if (syscall(SYS_get_robust_list, tid, &list, &size) == 0 && list > sp && list < area->end)
		return list;
	return reach->end == FS_END_ROOT && root > sp && root <= area->end ? root : 0;
}

static struct fs_stack_use look_up(struct fs_stack_areas *areas, pid_t tid,
				   const struct fs_stack_reach *reach)
{
	uint64_t sp = reach->leaf;
	size_t count = fs_array_count_up_to(&areas->all, sp);
	struct fs_stack_area *area = count ? &areas->all.items[count - 1] : NULL;
	if (!area || sp >= area->end)
		return (struct fs_stack_use){ 0 };
	/* Stacks without guards share a mapping, and only the lowest reaches its low end. */
	if (sp >= area->top || (area->tid && area->tid != tid)) {
		uint64_t top = find_top(tid, area, reach);
		if (!top || (area->top && sp >= area->top))
			return (struct fs_stack_use){ 0 };
		*area = (struct fs_stack_area){ area->low, area->end, top, tid };
	}
	return (struct fs_stack_use){ area->top - sp, area->top - area->low };
}

struct fs_stack_use fs_stack_use_measure(struct fs_stack_areas *areas, pid_t tid,
					 const struct fs_stack_reach *reach, int64_t now)
{
	struct fs_stack_use use = look_up(areas, tid, reach);
	/* Stacks come and go unannounced, so a figure that could raise an alarm needs a fresh look. */
	int64_t allowed_age = use.size ? PATIENCE_MAX : FS_MAX(areas->patience, FRESH);
	if (use.used > use.size / 2)
		allowed_age = FRESH;
	if (areas->read_at && now - areas->read_at < allowed_age)
		return use;
	read_areas(areas, tid, now);
	use = look_up(areas, tid, reach);
	areas->patience = use.size ? 0 : FS_MIN(2 * FS_MAX(areas->patience, FRESH / 2), PATIENCE_MAX);
	return use;
}
