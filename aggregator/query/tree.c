/* The mark of a node is its branch, and that of a term is its position plus one. */
#include "aggregator/query/tree.h"

enum {
	LOOK_AHEAD = 24 /* rows: the atlas is too large for the processor's nearer caches */
};

static struct fs_error *add_branch(struct fs_tree *tree, uint32_t number)
{
	struct fs_atlas *atlas = tree->learner.atlas;
	struct fs_node *node = &atlas->nodes.items[number];
	uint32_t term_number = atlas->spots.items[node->spot].term,
		 parent = atlas->nodes.items[node->parent].mark;
	struct fs_term *term = &atlas->terms.items[term_number];
	if (!term->mark) {
		FS_NEED(fs_array_push(
			&tree->terms,
			(struct fs_met_term){ term_number,
					      fs_sieve_judge(tree->query->filter.terms, &term->frame) }));
		term->mark = (uint32_t)tree->terms.count;
	}
	struct fs_matches verdict = fs_matches_join(tree->branches.items[parent].verdict,
						    tree->terms.items[term->mark - 1].verdict);
	FS_NEED(fs_array_push(&tree->branches,
			      (struct fs_branch){ parent, number, term->mark - 1, verdict }));
	node->mark = (uint32_t)tree->branches.count - 1;
	return NULL;
}

static struct fs_error *reach(struct fs_tree *tree, uint32_t node)
{
	const struct fs_node *nodes = tree->learner.atlas->nodes.items;
	for (; node && !nodes[node].mark; node = nodes[node].parent)
		FS_NEED(fs_array_push(&tree->way, node));
	while (tree->way.count)
		FS_TRY(add_branch(tree, tree->way.items[--tree->way.count]));
	return NULL;
}

/* Gives the placings nodes, which the caller turns into branches. */
static struct fs_error *look_up(struct fs_tree *tree, const struct fs_sums *sums)
{
	for (size_t i = 0; i < sums->row_count; i++) {
		if (i + LOOK_AHEAD < sums->row_count)
			__builtin_prefetch(
				fs_atlas_look_up(tree->learner.atlas, sums->rows[i + LOOK_AHEAD].stack));
		struct fs_known_stack known = *fs_atlas_look_up(tree->learner.atlas, sums->rows[i].stack);
		if (!known.program)
			FS_TRY(fs_atlas_learn(&tree->learner, sums->definitions, sums->rows[i].stack,
					      &known));
		tree->placings.items[i] =
			(struct fs_placing){ known.program, known.kernel, known.traits, true };
	}
	return NULL;
}

static struct fs_error *place(void *context, const struct fs_sums *sums)
{
	struct fs_tree *tree = context;
	FS_NEED(fs_array_reserve(&tree->placings, sums->row_count));
	FS_TRY(look_up(tree, sums));
	if (sums->definitions->rest)
		FS_TRY(sums->definitions->rest(sums->definitions));
	const struct fs_node *nodes = tree->learner.atlas->nodes.items;
	const Fs__Filter *terms = tree->query->filter.terms;
	bool sieves = terms->n_focus || terms->n_ignore;
	uint64_t ns = 0;
	for (size_t i = 0; i < sums->row_count; i++) {
		struct fs_placing *placing = &tree->placings.items[i];
		const struct fs_sum *row = &sums->rows[i];
		if (i + LOOK_AHEAD < sums->row_count)
			__builtin_prefetch(&nodes[placing[LOOK_AHEAD].program]);
		if (!nodes[placing->program].mark || (placing->kernel && !nodes[placing->kernel].mark))
			FS_TRY(reach(tree, placing->program) ?: reach(tree, placing->kernel));
		placing->program = nodes[placing->program].mark;
		placing->kernel = nodes[placing->kernel].mark;
		tree->samples_by_traits[placing->traits] += row->samples;
		ns += row->ns;
		if (!sieves)
			continue;
		struct fs_matches verdict = fs_matches_join(tree->branches.items[placing->program].verdict,
							    tree->branches.items[placing->kernel].verdict);
		placing->passes = (verdict.focused || !terms->n_focus) && !verdict.ignored;
		tree->coverage->excluded_samples += placing->passes ? 0 : row->samples;
		tree->coverage->excluded_ns += placing->passes ? 0 : row->ns;
	}
	tree->coverage->cpu_ns += ns;
	return tree->visit(tree->context, sums, tree->placings.items);
}

struct fs_error *fs_tree_grow(struct fs_tree *tree, const struct fs_slicing *steps)
{
	const struct fs_query *query = tree->query;
	tree->learner.namer = (struct fs_namer){ .library = query->library, .arena = query->arena };
	FS_NEED(FS_MESSAGE_NEW(query->arena, tree->coverage, coverage) &&
		fs_array_push(&tree->branches, (struct fs_branch){ 0 }));
	FS_TRY(fs_atlas_borrow(query->shelf, query->library, &tree->learner.atlas));
	FS_TRY(query->store->ops->sum_profiles(query->store, &query->filter, steps, place, tree, query->arena,
					       &tree->profile));
	Fs__Coverage *coverage = tree->coverage;
	for (unsigned traits = 0; traits < FS_TRAITS_END; traits++) {
		uint64_t samples = tree->samples_by_traits[traits];
		coverage->samples += samples;
		coverage->truncated += traits & FS_TRAIT_CUT ? samples : 0;
		coverage->late += traits & FS_TRAIT_LATE ? samples : 0;
		coverage->unnamed += traits & FS_TRAIT_UNNAMED ? samples : 0;
		coverage->partly_unnamed += traits & FS_TRAIT_PARTLY_UNNAMED ? samples : 0;
	}
	return fs_query_cover(query, &tree->profile.totals, coverage);
}

void fs_tree_fini(struct fs_tree *tree)
{
	struct fs_atlas *atlas = tree->learner.atlas;
	if (atlas) {
		FS_ARRAY_EACH(branch, &tree->branches)
			atlas->nodes.items[branch->node].mark = 0;
		FS_ARRAY_EACH(met, &tree->terms)
			atlas->terms.items[met->term].mark = 0;
		fs_atlas_return(tree->query->shelf, atlas);
	}
	fs_cleanup_learner(&tree->learner);
	fs_cleanup_summed_profile(&tree->profile);
	fs_array_fini(&tree->branches);
	fs_array_fini(&tree->terms);
	fs_array_fini(&tree->placings);
	fs_array_fini(&tree->way);
}
