/* `top` and whole profiles from a store's sums are those that its slices give. */
#include "aggregator/query/query.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "cli/export/export.h"
#include "common/base/meter.h"
#include "tests/unit/store_support.h"

#define NOW (EPOCH + 3 * FS_HOUR)

enum {
	HOSTS = 150 /* more than two groups */
};

static struct fs_shelf shelf;

#define ANY_OF(...)                                                                                          \
	({                                                                                                   \
		const char *choices[] = { __VA_ARGS__ };                                                     \
		choices[next_random() % FS_COUNT(choices)];                                                  \
	})

/* With recursion, the kernel's frames at any depth, code without a name, and one function in two files. */
static void put_any(uint64_t sequence)
{
	const char *frames = ANY_OF("main", "main", "k_idle");
	for (unsigned depth = next_random() % 6; depth--;)
		frames = fs_arena_printf(
			&arena, "%s|%s",
			ANY_OF("f", "f", "g", "~g", "h", "0x10", "lib!0x20", "k_read", "k_idle", "k_0x30"),
			frames);
	if (next_random() % 4 == 0)
		frames = fs_arena_printf(&arena, "rare%u|%s", (unsigned)next_random() % 60, frames);
	Fs__Batch *batch = make_batch(fs_arena_printf(&arena, "h%u", (unsigned)next_random() % HOSTS),
				      sequence, frames, 1);
	for (size_t i = 0; i < batch->n_frames; i++) {
		Fs__Frame *frame = batch->frames[i];
		frame->runtime = fs_starts_with(frame->function, "k_") ? FS_RUNTIME_KERNEL : frame->runtime;
		frame->function = fs_equal(frame->function, "k_0x30") ? "" : frame->function;
		frame->file = fs_starts_with(frame->function, "rare") ? ANY_OF("one.c", "other.c") : "";
		frame->line = *frame->function ? next_random() % 3 : 0;
		frame->address += frame->address ? next_random() % 3 : 0;
	}
	batch->stacks[0]->definition->end =
		next_random() % 3 ? FS_END_ROOT : next_random() % (FS_END_LATE + 1);
	Fs__Profile *profile = batch->profiles[0];
	profile->workload->service = ANY_OF("shop", "shop", "till");
	profile->sampler = ANY_OF("perf", "perf", "ptrace");
	profile->period_ns = PERIOD * (1 + next_random() % 2);
	profile->counts[0] = 1 + next_random() % 50;
	profile->unsampled_ns = next_random() % 100;
	put(batch, EPOCH + next_random() % 1080 * (10 * FS_SECOND));
}

static const char **at_times(size_t *ret_count, const char *text)
{
	*ret_count = next_random() % 3 == 0;
	return fs_arena_copy(&arena, (const void *)&text, sizeof text);
}

static Fs__Filter *any_filter(void)
{
	Fs__Filter *filter;
	require(FS_MESSAGE_NEW(&arena, filter, filter) && FS_MESSAGE_NEW(&arena, filter->since, moment) &&
		FS_MESSAGE_NEW(&arena, filter->until, moment));
	filter->since->ns = EPOCH + next_random() % 100 * FS_MINUTE;
	filter->until->ns = filter->since->ns + (1 + next_random() % 200) * FS_MINUTE;
	filter->steps = next_random() % 4 ? 1 + next_random() % 70 : 0;
	filter->kernel = next_random() % 2;
	filter->by_total = next_random() % 2;
	filter->hosts = at_times(&filter->n_hosts, ANY_OF("h1*", "h7", "none"));
	filter->services = at_times(&filter->n_services, "till");
	filter->focus = at_times(&filter->n_focus, ANY_OF("g", "k_read", "module:lib", "nothing"));
	filter->ignore = at_times(&filter->n_ignore, ANY_OF("h", "k_idle", "0x10"));
	return filter;
}

typedef struct fs_error *method(struct fs_rpc_context *, const void *, void *);

static struct fs_error *ask(method *answer, const void *request, void *reply, bool by_sums)
{
	struct fs_store_ops plain = *ops;
	plain.sum_profiles = NULL;
	struct fs_queries queries = { .store = store, .rules = &skip_rules, .shelf = &shelf };
	store->ops = by_sums ? ops : &plain;
	struct fs_error *error =
		answer(&(struct fs_rpc_context){ .state = &queries, .arena = &arena, .received = NOW },
		       request, reply);
	store->ops = ops;
	return error;
}

static void add_path_texts(struct fs_paths *paths, struct fs_buffer *out)
{
	assert_ok(fs_paths_finish(paths, 0));
	fs_folded_write(paths, out);
	FS_ARRAY_EACH(function, &paths->functions)
		fs_buffer_printf(out, "%s in %s\n", function->name, function->file);
	FS_ARRAY_EACH(path, &paths->paths)
		fs_buffer_append(out, path->weights, sizeof path->weights);
}

/* Returns how many functions `top` has. */
static size_t add_answers(Fs__Filter *filter, bool by_sums, struct fs_buffer *out)
{
	Fs__TopReply top = FS__TOP_REPLY__INIT;
	assert_ok(ask(fs_query_top, filter, &top, by_sums));
	assert_ok(fs_message_pack(&top.base, out));

	Fs__AllStacksRequest request = FS__ALL_STACKS_REQUEST__INIT;
	Fs__AllStacksReply whole = FS__ALL_STACKS_REPLY__INIT;
	FS_AUTO(paths) struct fs_paths paths = { .arena = &arena, .marks_cuts = true };
	request.filter = filter;
	request.takes_tree = true;
	assert_ok(ask(fs_query_all_stacks, &request, &whole, by_sums));
	require(whole.part && !!whole.tree == by_sums);
	assert_ok(fs_message_pack(&whole.part->coverage->base, out)
			  ?: fs_message_pack(&whole.part->scope->base, out));
	assert_ok(fs_paths_add(&paths, whole.part, whole.tree, FS_PATH_NEW));
	add_path_texts(&paths, out);
	return top.n_functions;
}

static size_t compare(Fs__Filter *filter)
{
	FS_AUTO(buffer) struct fs_buffer summed = { 0 };
	FS_AUTO(buffer) struct fs_buffer sliced = { 0 };
	size_t functions = add_answers(filter, true, &summed);
	assert_int_equal(add_answers(filter, false, &sliced), functions);
	require(summed.size == sliced.size);
	assert_memory_equal(summed.data, sliced.data, summed.size);
	return functions;
}

static void begin(void)
{
	ops = &fs_sqlite_store;
	use_defaults();
	reopen();
}

static void end(void)
{
	fs_cleanup_shelf(&shelf);
	fs_store_close(fs_take(store));
}

static void thin(void)
{
	const struct fs_retention retention = { .ages = { [FS_TIER_BATCHES] = 2 * FS_HOUR } };
	struct fs_thinning thinning;
	expire(&retention, EPOCH);
	expire(&retention, NOW);
	samples_in(0, FS_NEVER, &thinning);
	assert_int_equal(thinning.resolution, 5 * FS_MINUTE);
}

TEST(sums_give_the_answers_of_slices_as_data_comes_late_and_is_thinned)
{
	begin();
	size_t with_functions = 0;
	for (uint64_t round = 0, sequence = 0; round < 4; round++) {
		for (unsigned i = 0; i < 150; i++)
			put_any(++sequence);
		for (bool more = round % 2; more;)
			assert_ok(ops->maintain(store, NOW, &more));
		if (round == 2)
			thin();
		for (unsigned i = 0; i < 12; i++)
			with_functions += compare(any_filter()) > 0;
	}
	assert_true(with_functions > 20);
	assert_true(compare(&(Fs__Filter)FS__FILTER__INIT) > 50);
	end();
}

TEST(a_query_that_runs_out_of_memory_leaves_the_next_its_right_answer)
{
	begin();
	for (uint64_t sequence = 1; sequence <= 20; sequence++)
		put_any(sequence);
	Fs__Filter everything = FS__FILTER__INIT;
	bool failed = true;
	for (int64_t bytes = 4000; failed; bytes += 1500) {
		struct fs_meter meter = { FS_NEVER, UINT64_MAX, bytes, NULL, FS_METER_RUNS, 0 };
		fs_cleanup_shelf(&shelf);
		fs_meter_run(&meter);
		failed = fs_failed(ask(fs_query_top, &everything, &(Fs__TopReply)FS__TOP_REPLY__INIT, true));
		fs_meter_run(NULL);
		assert_true(compare(&everything) > 5 && (failed || bytes > 4000));
	}
	end();
}

TEST(a_broken_tree_of_calls_is_refused)
{
	Fs__Frame frame = FS__FRAME__INIT;
	Fs__StacksReply part = FS__STACKS_REPLY__INIT;
	part.frames = (Fs__Frame *[]){ &frame };
	part.n_frames = 1;
	const uint32_t cases[][4] = { { 1, 0, 1, 1 }, { 0, 0, 1, 0 }, { 2, 0, 1, 0 },
				      { 1, 1, 1, 0 }, { 1, 0, 2, 0 }, { 1, 0, 1, 2 } };
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		FS_AUTO(paths) struct fs_paths paths = { .arena = &arena };
		uint32_t *numbers = (uint32_t *)cases[i];
		uint64_t weight = 1;
		Fs__CallTree tree = { PROTOBUF_C_MESSAGE_INIT(&fs__call_tree__descriptor),
				      1,
				      numbers,
				      1,
				      numbers + 1,
				      1,
				      numbers + 2,
				      1,
				      numbers + 3,
				      1,
				      &(protobuf_c_boolean){ 0 },
				      1,
				      &weight,
				      1,
				      &weight };
		if (!i) {
			assert_ok(fs_paths_add(&paths, &part, &tree, FS_PATH_NEW));
			tree.n_samples = 0;
		}
		assert_fails(fs_paths_add(&paths, &part, &tree, FS_PATH_NEW), FS_MALFORMED, "broken tree");
	}
}

RUN_CASES(CASE(sums_give_the_answers_of_slices_as_data_comes_late_and_is_thinned),
	  CASE(a_query_that_runs_out_of_memory_leaves_the_next_its_right_answer),
	  CASE(a_broken_tree_of_calls_is_refused))
