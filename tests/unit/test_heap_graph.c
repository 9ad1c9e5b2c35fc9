#include "agent/heap/dominators.h"
#include "tests/unit/support.h"

#define FAR UINT32_MAX

enum {
	OBJECTS_MAX = 40,
	GRAPHS = 1500,
	CHAIN = 1000000,
};

/* A small graph as the oracle has it. */
struct model {
	uint32_t count;
	uint64_t addresses[OBJECTS_MAX], sizes[OBJECTS_MAX];
	bool has_edge[OBJECTS_MAX][OBJECTS_MAX], is_root[OBJECTS_MAX];
};

static struct fs_heap heap;
static struct fs_graph graph;
static uint64_t seed = 1;

static uint32_t below(uint64_t limit)
{
	seed = seed * 6364136223846793005 + 1442695040888963407;
	return (uint32_t)((seed >> 33) % limit);
}

static void begin(size_t allowance)
{
	heap = (struct fs_heap){ .depth = FS_HEAP_GRAPH, .allowance.limit = allowance };
	assert_ok(fs_heap_add_type(&heap, 0, 0, "thing"));
	assert_ok(fs_heap_enter(&heap, 0, "area", false));
}

static void end(void)
{
	fs_graph_fini(&graph);
	fs_heap_fini(&heap);
	assert_int_equal(heap.allowance.used, 0);
}

static void add_root(uint64_t target, bool is_guess)
{
	require(fs_array_push(&heap.roots, (struct fs_heap_root){ .target = target, .is_guess = is_guess }));
}

/* With gaps small and huge, references into the middle of objects, and some that lead nowhere. */
static void make_random(struct model *model)
{
	*model = (struct model){ .count = below(OBJECTS_MAX + 1) };
	uint32_t most_edges = 1 + below(4);
	for (uint64_t i = 0, address = 4096; i < model->count; address += model->sizes[i++]) {
		address += below(10) ? 8 * below(3) : 100 * FS_MIB;
		model->addresses[i] = address;
		model->sizes[i] = below(50) ? 8 + 8 * below(20) : 3000 * FS_MIB;
	}
	begin(64 * FS_MIB);
	for (uint32_t from = 0; from < model->count; from++) {
		require(fs_heap_add(&heap, model->addresses[from], model->sizes[from], 0, 0));
		fs_heap_add_edge(&heap, below(2) ? below(4096) : UINT64_MAX, 0);
		for (uint32_t left = below(most_edges + 1); left; left--) {
			uint32_t to = below(model->count);
			model->has_edge[from][to] = true;
			fs_heap_add_edge(&heap, model->addresses[to] + below(model->sizes[to]), 1 + to);
		}
		model->is_root[from] = !below(12);
		if (model->is_root[from])
			add_root(model->addresses[from] + model->sizes[from] - 1, false);
	}
	add_root(8, false);
	assert_ok(fs_graph_seal(&graph, &heap));
}

/* Lowers the distances until nothing changes. Nothing leads through `without`. */
static void relax(const struct model *model, uint32_t without, bool is_backward, uint32_t *distances)
{
	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		for (uint32_t from = 0; from < model->count; from++) {
			for (uint32_t to = 0; distances[from] != FAR && to < model->count; to++) {
				if (!(is_backward ? model->has_edge[to][from] : model->has_edge[from][to]) ||
				    to == without || distances[to] <= distances[from] + 1)
					continue;
				distances[to] = distances[from] + 1;
				has_changed = true;
			}
		}
	}
}

static void measure_from_roots(const struct model *model, uint32_t without, uint32_t *distances)
{
	for (uint32_t i = 0; i < model->count; i++)
		distances[i] = model->is_root[i] && i != without ? 0 : FAR;
	relax(model, without, false, distances);
}

static void check_search(const struct model *model, const fs_indexes *neighbours, bool is_backward,
			 const uint32_t *distances)
{
	for (uint32_t i = 0; i < model->count; i++) {
		uint32_t neighbour = neighbours->items[i];
		if (distances[i] == FAR || !distances[i]) {
			assert_int_equal(neighbour, distances[i] ? FS_NO_OBJECT : i);
			continue;
		}
		require(neighbour < model->count && distances[neighbour] + 1 == distances[i]);
		uint32_t from = is_backward ? i : neighbour, to = is_backward ? neighbour : i;
		require(model->has_edge[from][to]);
		assert_int_equal(fs_graph_field(&graph, from, to), 1 + to);
	}
}

TEST(searches_find_the_shortest_paths)
{
	for (int i = 0; i < GRAPHS; i++) {
		struct model model;
		uint32_t distances[OBJECTS_MAX];
		fs_indexes neighbours = { 0 };
		make_random(&model);
		measure_from_roots(&model, FAR, distances);
		assert_ok(fs_graph_search_from_roots(&graph, FS_NO_OBJECT, &neighbours));
		check_search(&model, &neighbours, false, distances);
		fs_column_fini(&neighbours);
		if (model.count) {
			uint32_t goal = below(model.count);
			memset(distances, 0xff, sizeof distances);
			distances[goal] = 0;
			relax(&model, FAR, true, distances);
			assert_ok(fs_graph_search_towards(&graph, goal, &neighbours));
			check_search(&model, &neighbours, true, distances);
			fs_column_fini(&neighbours);
		}
		end();
	}
}

static void check_dominators(const struct model *model, const struct fs_dominators *tree)
{
	uint32_t all[OBJECTS_MAX], rest[OBJECTS_MAX], reached = 0;
	measure_from_roots(model, FAR, all);
	for (uint32_t i = 0; i < model->count; i++)
		reached += all[i] != FAR;
	assert_int_equal(tree->count, 1 + reached);
	for (uint32_t number = 1; number < tree->count; number++) {
		uint64_t lost = 0;
		measure_from_roots(model, tree->objects.items[number], rest);
		for (uint32_t other = 1; other < tree->count; other++) {
			uint32_t object = tree->objects.items[other], above = other;
			require(tree->dominators.items[other] < other && all[object] != FAR);
			while (above > number)
				above = tree->dominators.items[above];
			assert_int_equal(above == number, rest[object] == FAR);
			lost += rest[object] == FAR ? model->sizes[object] : 0;
		}
		assert_int_equal(tree->retained.items[number], lost);
	}
}

TEST(an_object_retains_just_what_would_be_lost_without_it)
{
	for (int i = 0; i < GRAPHS; i++) {
		struct model model;
		struct fs_dominators tree = { 0 };
		make_random(&model);
		assert_ok(fs_dominators_find(&graph, &tree));
		check_dominators(&model, &tree);
		fs_dominators_fini(&tree);
		end();
	}
}

/* Linked both ways, which makes for the longest paths to compress. False if the heap is full. */
static bool add_chain(uint32_t count)
{
	for (uint64_t i = 1; i <= count && fs_heap_add(&heap, 32 * i, 24, 0, 0); i++) {
		fs_heap_add_edge(&heap, 32 * (i + 1), 0);
		fs_heap_add_edge(&heap, 32 * (i - 1), 1);
	}
	add_root(32, false);
	return !heap.is_full;
}

TEST(a_chain_of_a_million_needs_no_stack)
{
	struct fs_dominators tree = { 0 };
	fs_indexes came_from = { 0 };
	begin(512 * FS_MIB);
	require(add_chain(CHAIN));
	assert_ok(fs_graph_seal(&graph, &heap));
	assert_ok(fs_dominators_find(&graph, &tree));
	assert_ok(fs_graph_search_from_roots(&graph, CHAIN - 1, &came_from));
	assert_int_equal(tree.count, CHAIN + 1);
	for (uint32_t i = 1; i < CHAIN; i++)
		require(came_from.items[i] == i - 1 && tree.dominators.items[i + 1] == i &&
			tree.retained.items[i] == UINT64_C(24) * (CHAIN + 1 - i));
	fs_column_fini(&came_from);
	fs_dominators_fini(&tree);
	end();
}

TEST(a_guess_is_followed_only_to_what_no_other_root_leads_to)
{
	fs_indexes came_from = { 0 };
	begin(FS_MIB);
	require(add_chain(3) && fs_heap_add(&heap, 4096, 8, 0, 0));
	add_root(96, true);
	add_root(4096, true);
	assert_ok(fs_graph_seal(&graph, &heap));
	assert_ok(fs_graph_search_from_roots(&graph, FS_NO_OBJECT, &came_from));
	assert_memory_equal(came_from.items, ((uint32_t[]){ 0, 0, 1, 3 }), 4 * sizeof(uint32_t));
	fs_column_fini(&came_from);
	end();
}

static struct fs_error *analyse(void)
{
	FS_AUTO(dominators) struct fs_dominators tree = { 0 };
	FS_AUTO(column) fs_indexes came_from = { 0 };
	FS_AUTO(column) fs_indexes next = { 0 };
	FS_AFFORD(&heap.allowance, add_chain(5000));
	FS_TRY(fs_graph_seal(&graph, &heap));
	FS_TRY(fs_graph_search_from_roots(&graph, FS_NO_OBJECT, &came_from));
	FS_TRY(fs_graph_search_towards(&graph, 0, &next));
	FS_TRY(fs_dominators_find(&graph, &tree));
	assert_int_equal(tree.retained.items[0], 24 * 5000);
	return NULL;
}

TEST(the_allowance_may_run_out_at_any_step)
{
	size_t limit = 0;
	for (bool is_enough = false; !is_enough; limit += 4 * FS_KIB) {
		begin(limit);
		struct fs_error *error = analyse();
		is_enough = !error;
		if (error)
			assert_fails(error, FS_LIMIT, "can spare");
		require(heap.allowance.used <= limit && limit < 2 * FS_MIB);
		end();
	}
	require(limit > 5000 * sizeof(struct fs_heap_object));
}

RUN_CASES(CASE(searches_find_the_shortest_paths), CASE(an_object_retains_just_what_would_be_lost_without_it),
	  CASE(a_chain_of_a_million_needs_no_stack),
	  CASE(a_guess_is_followed_only_to_what_no_other_root_leads_to),
	  CASE(the_allowance_may_run_out_at_any_step))
