#include "agent/runtime/interpreter/weave.h"

#include "agent/runtime/interpreter/frames.h"

struct fs_weave *fs_weave_begin(void)
{
	static struct fs_weave weave;
	fs_script_cache_trim();
	weave.frames.count = weave.hosts.count = weave.steps.count = weave.run_count = 0;
	weave.is_cut = false;
	return &weave;
}

struct fs_error *fs_weave_add(struct fs_weave *weave, const struct fs_site *site)
{
	FS_NEED(!site->frame || fs_array_push(&weave->frames, (struct fs_woven){ site, weave->run_count }));
	return NULL;
}

struct fs_error *fs_weave_add_host_at(struct fs_weave *weave, const struct fs_walk *walk, uint64_t address,
				      bool *ret_found)
{
	const struct fs_step *steps = walk->steps.items;
	size_t at = weave->hosts.count ? weave->hosts.items[weave->hosts.count - 1] + 1 : 0;
	while (at + 1 < walk->steps.count && (address < steps[at].sp || address >= steps[at + 1].sp))
		at++;
	*ret_found = at + 1 < walk->steps.count;
	FS_NEED(!*ret_found || fs_array_push(&weave->hosts, at));
	return NULL;
}

void fs_weave_drop_inner_hosts(struct fs_weave *weave, size_t count)
{
	weave->hosts.count -= count;
	if (count)
		memmove(weave->hosts.items, weave->hosts.items + count, weave->hosts.count * sizeof(size_t));
}

/* The number of steps where the run lies beyond them. */
static size_t host_of(const struct fs_weave *weave, const struct fs_walk *walk, size_t run)
{
	/* An interpreter links a frame in before it enters its loop, and out after it has left. */
	size_t early = walk->end == FS_END_ROOT
			       ? weave->run_count - FS_MIN(weave->run_count, weave->hosts.count)
			       : 0;
	size_t host = run - FS_MIN(run, early);
	return host < weave->hosts.count ? weave->hosts.items[host] : walk->steps.count;
}

struct fs_error *fs_weave_into(struct fs_weave *weave, struct fs_walk *walk, fs_glue_fn *is_glue,
			       const void *state, size_t depth_max)
{
	size_t count = walk->steps.count, next = 0;
	if (!weave->frames.count || (walk->end == FS_END_ROOT && !weave->hosts.count))
		return NULL;
	const struct fs_woven *frames = weave->frames.items;
	weave->run_count = FS_MAX(weave->run_count, frames[weave->frames.count - 1].run + 1);
	FS_NEED(fs_array_reserve(&weave->steps, count + weave->frames.count) &&
		fs_array_reserve(&walk->steps, count + weave->frames.count));
	bool is_leaf = true;
	for (size_t at = 0; at <= count; at++) {
		struct fs_step step = walk->steps.items[FS_MIN(at, count - 1)], own = step;
		size_t first = next;
		for (; next < weave->frames.count && host_of(weave, walk, frames[next].run) == at; next++) {
			own.site = frames[next].site;
			weave->steps.items[weave->steps.count++] = own;
		}
		is_leaf &= next == first;
		bool is_beyond = next == weave->frames.count;
		if (at < count && next == first && (is_beyond || !is_glue(state, step.site, is_leaf)))
			weave->steps.items[weave->steps.count++] = step;
		if (is_beyond && weave->is_cut)
			break;
	}
	if (weave->is_cut || weave->steps.count > depth_max)
		walk->end = FS_END_DEPTH;
	walk->steps.count = FS_MIN(weave->steps.count, depth_max);
	memcpy(walk->steps.items, weave->steps.items, walk->steps.count * sizeof(struct fs_step));
	return NULL;
}
