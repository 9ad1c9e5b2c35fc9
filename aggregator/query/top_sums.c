/* A stack's samples go to the branches at which it ends. From there they are handed up, once for all stacks.
 */
#include "aggregator/query/top.h"
#include "aggregator/query/tree.h"
#include "common/base/text.h"

enum {
	LOOK_AHEAD = 16
};

struct twig {
	uint64_t samples, ns;
	uint64_t hosts; /* of the present group */
	uint32_t function;
	bool is_shown; /* as the self frame of a stack that the patterns refuse, it still has a say in the
			  file */
};

struct ranking {
	struct fs_tree tree;
	struct fs_scan *scan;
	bool by_total, by_kernel;
	size_t steps;		     /* 0 without trends */
	FS_ARRAY(struct twig) twigs; /* one for each branch */
	fs_top_functions functions;  /* one for each of the tree's terms */
	FS_ARRAY(double) trends; /* by step, for each branch if the total ranks, and else for each function */

	size_t group;
	FS_ARRAY(uint32_t) hosted; /* the branches that have any of its hosts */
	FS_ARRAY(uint64_t) hosts;  /* by function */
};

static void fs_cleanup_ranking(struct ranking *ranking)
{
	fs_tree_fini(&ranking->tree);
	fs_array_fini(&ranking->twigs);
	fs_array_fini(&ranking->functions);
	fs_array_fini(&ranking->trends);
	fs_array_fini(&ranking->hosted);
	fs_array_fini(&ranking->hosts);
}

static struct fs_error *catch_up(struct ranking *ranking)
{
	const struct fs_tree *tree = &ranking->tree;
	while (ranking->twigs.count < tree->branches.count) {
		struct twig twig = { .function = tree->branches.items[ranking->twigs.count].function };
		FS_NEED(fs_array_push(&ranking->twigs, twig));
	}
	while (ranking->functions.count < tree->terms.count)
		FS_NEED(fs_array_push(&ranking->functions, (struct fs_top_function){ 0 }) &&
			fs_array_push(&ranking->hosts, 0));
	while (ranking->trends.count <
	       ranking->steps * (ranking->by_total ? tree->branches.count : tree->terms.count))
		FS_NEED(fs_array_push(&ranking->trends, 0));
	/* With a place to spare for add_hosts. */
	FS_NEED(fs_array_reserve(&ranking->hosted, tree->branches.count + 1));
	return NULL;
}

static inline void add_hosts(struct ranking *ranking, uint32_t branch, uint64_t hosts)
{
	ranking->hosted.items[ranking->hosted.count] = branch;
	ranking->hosted.count += !ranking->twigs.items[branch].hosts;
	ranking->twigs.items[branch].hosts |= hosts;
}

/* The way up ends at a branch that has those hosts already, which is soon. */
static void count_hosts(struct ranking *ranking)
{
	const struct fs_branch *branches = ranking->tree.branches.items;
	struct twig *twigs = ranking->twigs.items;
	for (size_t i = 0, count = ranking->hosted.count; i < count; i++) {
		if (i + LOOK_AHEAD < count) {
			__builtin_prefetch(&twigs[ranking->hosted.items[i + LOOK_AHEAD]]);
			__builtin_prefetch(&branches[ranking->hosted.items[i + LOOK_AHEAD]]);
		}
		uint32_t at = ranking->hosted.items[i];
		uint64_t hosts = twigs[at].hosts;
		while ((at = branches[at].parent) && hosts & ~twigs[at].hosts)
			add_hosts(ranking, at, hosts);
	}
	FS_ARRAY_EACH(branch, &ranking->hosted) {
		ranking->hosts.items[twigs[*branch].function] |= *branch ? twigs[*branch].hosts : 0;
		twigs[*branch].hosts = 0;
	}
	ranking->hosted.count = 0;
	for (size_t i = 0; i < ranking->functions.count; i++)
		if (ranking->hosts.items[i]) {
			ranking->functions.items[i].hosts +=
				(uint32_t)__builtin_popcountll(ranking->hosts.items[i]);
			ranking->hosts.items[i] = 0;
		}
}

static inline void add(struct ranking *ranking, uint32_t branch, const struct fs_sum *row, size_t step)
{
	ranking->twigs.items[branch].samples += row->samples;
	ranking->twigs.items[branch].ns += row->ns;
	add_hosts(ranking, branch, row->hosts);
	if (ranking->by_total && ranking->steps)
		ranking->trends.items[branch * ranking->steps + step] += (double)row->ns;
}

static struct fs_error *visit(void *context, const struct fs_sums *sums, const struct fs_placing *placings)
{
	struct ranking *ranking = context;
	FS_TRY(catch_up(ranking));
	if (sums->group != ranking->group)
		count_hosts(ranking);
	ranking->group = sums->group;
	uint64_t ns = 0;
	for (size_t i = 0; i < sums->row_count; i++) {
		const struct fs_sum *row = &sums->rows[i];
		struct fs_placing placing = placings[i];
		if (i + LOOK_AHEAD < sums->row_count)
			__builtin_prefetch(&ranking->twigs.items[placings[i + LOOK_AHEAD].program]);
		struct twig *self =
			&ranking->twigs.items[ranking->by_kernel && placing.kernel ? placing.kernel
										   : placing.program];
		if (!placing.passes) {
			self->is_shown = true;
			continue;
		}
		add(ranking, placing.program, row, sums->step);
		add(ranking, placing.kernel, row, sums->step); /* the root's sums mean nothing */
		fs_weight_add(&ranking->functions.items[self->function].self,
			      (struct fs_weight){ row->samples, row->ns, 0 });
		if (!ranking->by_total && ranking->steps)
			ranking->trends.items[self->function * ranking->steps + sums->step] +=
				(double)row->ns;
		ns += row->ns;
	}
	ranking->scan->ns[sums->step] += (double)ns;
	return NULL;
}

static void add_trend(double *sum, const double *more, size_t steps)
{
	for (size_t i = 0; i < steps; i++)
		sum[i] += more[i];
}

static struct fs_error *hand_up(struct ranking *ranking, size_t branch)
{
	const struct twig *twig = &ranking->twigs.items[branch];
	size_t parent = ranking->tree.branches.items[branch].parent,
	       steps = ranking->by_total ? ranking->steps : 0;
	struct fs_top_function *function = &ranking->functions.items[twig->function];
	bool counts = fs_tree_node(&ranking->tree, branch)->counts;
	ranking->twigs.items[parent].samples += twig->samples;
	ranking->twigs.items[parent].ns += twig->ns;
	if (counts)
		fs_weight_add(&function->total, (struct fs_weight){ twig->samples, twig->ns, 0 });
	if (!steps)
		return NULL;
	const double *trend = &ranking->trends.items[branch * steps];
	FS_NEED(function->trend || FS_ARENA_NEW(ranking->tree.query->arena, function->trend, steps));
	add_trend(&ranking->trends.items[parent * steps], trend, steps);
	add_trend(function->trend, trend, counts ? steps : 0);
	return NULL;
}

/* As in struct fs_functions. */
static struct fs_error *describe(struct ranking *ranking)
{
	const struct fs_tree *tree = &ranking->tree;
	struct fs_frame *frames;
	FS_NEED(FS_ARENA_NEW(tree->query->arena, frames, ranking->functions.count));
	for (size_t i = 1; i < ranking->twigs.count; i++) {
		const struct twig *twig = &ranking->twigs.items[i];
		if (!twig->samples && !twig->is_shown)
			continue;
		const struct fs_frame *frame = fs_tree_frame(tree, i);
		struct fs_top_function *function = &ranking->functions.items[twig->function];
		struct fs_frame *shown = &frames[twig->function];
		if (!function->frame) {
			*shown = tree->learner.atlas->terms.items[tree->terms.items[twig->function].term]
					 .frame;
			shown->file = frame->file;
			shown->flags = frame->flags & (FS_FRAME_MACHINERY | FS_FRAME_SIGNAL);
			function->frame = shown;
		}
		if (shown->file != frame->file && !fs_equal(shown->file, frame->file))
			shown->file = "";
		if (!ranking->by_total && ranking->steps)
			function->trend = &ranking->trends.items[twig->function * ranking->steps];
	}
	return NULL;
}

struct fs_error *fs_top_from_sums(struct fs_scan *scan, Fs__TopReply *reply)
{
	const Fs__Filter *terms = scan->query->filter.terms;
	FS_TRY(fs_scan_begin(scan));
	FS_AUTO(ranking)
	struct ranking ranking = { .tree = { .query = scan->query, .visit = visit, .context = &ranking },
				   .scan = scan,
				   .by_total = terms->by_total,
				   .by_kernel = terms->kernel,
				   .steps = scan->steps_max ? scan->slicing.count : 0 };
	FS_TRY(fs_tree_grow(&ranking.tree, &scan->slicing));
	count_hosts(&ranking);
	for (size_t branch = ranking.twigs.count; branch-- > 1;)
		FS_TRY(hand_up(&ranking, branch));
	FS_TRY(describe(&ranking));
	FS_ARRAY_EACH(time, &ranking.tree.profile.times)
		fs_scan_note_time(scan, time);
	scan->coverage = ranking.tree.coverage;
	return fs_scan_end(scan) ?: fs_top_rank(scan, &ranking.functions, reply);
}
