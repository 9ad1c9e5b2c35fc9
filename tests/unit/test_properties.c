/* What must hold for any input, tried on many that a fixed seed makes: folding, batching and signatures. */
#include "agent/uplink/known_stacks.h"
#include "tests/unit/store_support.h"

typedef FS_ARRAY(uint64_t) key_list;

static uint32_t below(uint32_t limit)
{
	return next_random() % limit;
}

/* Runs within runs, over so few frames that they also overlap and meet by chance. */
static void grow_stack(key_list *keys, unsigned nesting, uint32_t frames) // NOLINT(misc-no-recursion)
{
	for (unsigned parts = 1 + below(3); parts--;) {
		size_t start = keys->count;
		if (nesting && below(3))
			grow_stack(keys, nesting - 1, frames);
		else
			require(fs_array_push(keys,
					      fs_fold_mix(UINT32_MAX, below(frames)))); /* keys are hashes */
		for (size_t i = 0, more = (keys->count - start) * below(5); i < more && keys->count < 3000;
		     i++) {
			uint64_t key = keys->items[start + i];
			require(fs_array_push(keys, key));
		}
	}
}

/* Appends the frames [at, end) of the folding, spelled out. Gives the first fold that lies beyond them. */
// NOLINTNEXTLINE(misc-no-recursion)
static size_t unfold(const struct fs_folding *folding, const uint64_t *keys, size_t at, size_t end,
		     size_t next, key_list *out)
{
	while (at < end) {
		if (next == folding->folds.count || folding->folds.items[next].start != at) {
			require(fs_array_push(out, keys[folding->kept.items[at++]]));
			continue;
		}
		const struct fs_fold *fold = &folding->folds.items[next];
		size_t inner = next + 1;
		for (uint64_t round = 0; round < fold->repeat; round++)
			next = unfold(folding, keys, at, at + fold->length, inner, out);
		at += fold->length;
	}
	return next;
}

static void assert_unfolds_to(const struct fs_folding *folding, const key_list *keys)
{
	FS_AUTO(array) key_list again = { 0 };
	require(fs_folds_are_valid(folding->folds.items, folding->folds.count, folding->kept.count));
	unfold(folding, keys->items, 0, folding->kept.count, 0, &again);
	require(again.count == keys->count);
	assert_memory_equal(again.items, keys->items, keys->count * sizeof *keys->items);
	uint64_t depth = 0;
	for (size_t i = 0; i < folding->kept.count; i++)
		depth += fs_folds_multiplicity(folding->folds.items, folding->folds.count, i);
	assert_int_equal(depth, keys->count);
	FS_ARRAY_EACH(fold, &folding->folds)
		assert_true(fold->repeat >= FS_REPEAT_MIN && fold->length <= FS_CYCLE_MAX);
}

TEST(unfolding_gives_the_input_and_going_further_never_lengthens)
{
	FS_AUTO(folding) struct fs_folding folding = { 0 };
	size_t shortened = 0;
	for (unsigned round = 0; round < 600; round++) {
		FS_AUTO(array) key_list keys = { 0 };
		grow_stack(&keys, round % 5, 2 + round % 7);
		assert_ok(fs_fold(keys.items, keys.count, &folding));
		assert_unfolds_to(&folding, &keys);
		size_t before = folding.kept.count;
		assert_ok(fs_fold_outer_cycles(keys.items, &folding));
		assert_unfolds_to(&folding, &keys);
		assert_true(folding.kept.count <= before);
		shortened += folding.kept.count < before;
	}
	assert_true(shortened > 20);
}

TEST(a_folding_depends_only_on_which_frames_are_equal)
{
	FS_AUTO(folding) struct fs_folding used = { 0 };
	for (unsigned round = 0; round < 300; round++) {
		FS_AUTO(array) key_list keys = { 0 };
		FS_AUTO(folding) struct fs_folding fresh = { 0 };
		grow_stack(&keys, round % 4, 2 + round % 5);
		assert_ok(fs_fold(keys.items, keys.count, &used));
		FS_ARRAY_EACH(key, &keys)
			*key = fs_fold_mix(round, *key);
		assert_ok(fs_fold(keys.items, keys.count, &fresh));
		require(used.kept.count == fresh.kept.count && used.folds.count == fresh.folds.count);
		assert_memory_equal(used.kept.items, fresh.kept.items,
				    used.kept.count * sizeof *used.kept.items);
		for (size_t i = 0; i < used.folds.count; i++)
			assert_memory_equal(&used.folds.items[i], &fresh.folds.items[i],
					    sizeof(struct fs_fold));
	}
}

/* "LEAF|" and then `depth` frames that go round a cycle of `length` functions from `first` on, and a root. */
static const char *recursion(const char *leaf, unsigned family, unsigned length, unsigned first,
			     unsigned depth)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_puts(&text, leaf);
	for (unsigned i = 0; i < depth; i++)
		fs_buffer_printf(&text, "visit%u_%u|", family, (first + i) % length);
	return fs_arena_printf(&arena, "%sserve|main", fs_buffer_text(&text));
}

TEST(a_recursion_has_one_short_form_at_any_depth)
{
	FS_AUTO(buffer) struct fs_buffer scratch = { 0 };
	for (unsigned length = 1; length <= FS_CYCLE_MAX; length += 1 + below(6)) {
		struct fs_hash hashes[2];
		unsigned rest = below(length);
		for (size_t i = 0; i < FS_COUNT(hashes); i++) {
			unsigned rounds = FS_REPEAT_MIN + (i ? 1 + below(40) : 0);
			struct fs_stack stack =
				make_stack(recursion("leaf|", 0, length, 0, rounds * length + rest));
			assert_int_equal(stack.frame_count, 1 + length + rest + 2);
			require(stack.fold_count == 1 && stack.folds[0].repeat == rounds);
			assert_ok(fs_stack_hash(&stack, &scratch, &hashes[i]));
		}
		assert_true(fs_hash_equal(&hashes[0], &hashes[1]));
	}
}

enum {
	HOSTS = 3,
	LEAVES = 6,
	SAMPLES = 90,
};

struct sample {
	unsigned host, leaf, depth, count;
};

typedef FS_ARRAY(Fs__Batch *) batch_list;

/* The samples of one host, cut into batches at random. */
static void seal_batches(const struct sample *samples, unsigned host, unsigned mean_size, batch_list *out)
{
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	for (size_t i = 0; i < SAMPLES; i++) {
		struct fs_profile *profile = NULL;
		assert_ok(fs_profiles_get(&profiles, &(struct fs_hash){ 0 }, &profile));
		require(profile);
		profile->message->workload = make_workload();
		profile->message->period_ns = PERIOD;
		if (samples[i].host == host) {
			const char *leaf = fs_arena_printf(&arena, "%u|", samples[i].leaf);
			struct fs_stack stack = make_stack(recursion(leaf, 0, 1, 0, samples[i].depth));
			assert_ok(fs_profiles_add(&profiles, profile, i % 2 ? "odd" : "even", &stack,
						  samples[i].count));
			profile->message->lost++;
		}
		if (i + 1 < SAMPLES && below(mean_size))
			continue;
		Fs__Batch built = *make_batch(fs_arena_printf(&arena, "host%u", host), out->count + 1, "f",
					      1),
			  *batch = NULL;
		assert_ok(fs_profiles_export(&profiles, &built));
		assert_ok(fs_message_dup(&arena, &built.base, &batch));
		require(fs_array_push(out, batch));
		(below(4) ? fs_profiles_restart : fs_profiles_fini)(&profiles);
	}
}

/* As the sender does: it leaves out the stacks that it believes are known, rightly or not. */
static void send_batch(struct fs_known_stacks *known, Fs__Batch *batch, int64_t time)
{
	Fs__Batch wire;
	if (!below(4))
		fs_known_stacks_learn(known, batch);
	assert_ok(fs_known_stacks_omit(known, &arena, batch, &wire));
	if (fs_equal(put(&wire, time), "missing"))
		assert_string_equal(put(batch, time), "stored");
	fs_known_stacks_learn(known, batch);
}

static void assert_totals(const struct sample *samples, int64_t since)
{
	FS_AUTO(merged_profile) struct fs_merged_profile profile = { 0 };
	struct fs_filter filter = between(since, since + FS_DAY);
	assert_ok(ops->merge_profiles(store, &filter, &arena, &profile));
	require(profile.stacks.count == LEAVES && profile.host_count == HOSTS && profile.lost == SAMPLES);
	FS_ARRAY_EACH(stored, &profile.stacks) {
		uint64_t count = 0, deepest = 0, hosts = 0;
		for (const struct sample *sample = samples; sample < samples + SAMPLES; sample++) {
			if (sample->leaf != (unsigned)*stored->stack.frames[0]->function - '0')
				continue;
			count += sample->count;
			deepest = FS_MAX(deepest, sample->depth);
			hosts |= 1U << sample->host;
		}
		assert_int_equal(stored->samples, count);
		assert_int_equal(stored->cpu_ns, count * PERIOD);
		assert_int_equal(stored->stack.folds[0].repeat, deepest);
		assert_int_equal(stored->hosts.count, __builtin_popcountl(hosts));
	}
}

static void any_split_order_or_repetition_of_batches_stores_the_same_totals(void)
{
	struct sample samples[SAMPLES];
	for (size_t i = 0; i < SAMPLES; i++)
		samples[i] = (struct sample){ below(HOSTS), below(LEAVES), FS_REPEAT_MIN + below(30),
					      1 + below(1000) };
	static const unsigned mean_sizes[] = { 6, 1000, 15, 40 };
	FS_AUTO(array) batch_list batches = { 0 };
	for (unsigned round = 0; round < FS_COUNT(mean_sizes); round++) {
		struct fs_known_stacks known = { 0 };
		int64_t day = EPOCH + round * FS_DAY;
		size_t first = batches.count;
		for (unsigned host = 0; host < HOSTS; host++)
			seal_batches(samples, host, mean_sizes[round], &batches);
		/* Those before `end` are still owed. Any may be sent again, from earlier rounds too. */
		for (size_t end = batches.count; end > first;) {
			size_t pick = first + below(end - first);
			Fs__Batch *batch = batches.items[pick];
			batches.items[pick] = batches.items[--end];
			batches.items[end] = batch;
			send_batch(&known, batch, day + 1 + below(180) * FS_MINUTE);
			if (below(2))
				send_batch(&known,
					   batches.items[(end + below(batches.count - end + first)) %
							 batches.count],
					   day + FS_HOUR);
			/* A cluster puts off a late batch while its time is half rolled up. */
			for (bool more = !below(8); more; more &= ops->peers != NULL)
				assert_ok(ops->maintain(store, day + FS_DAY, &more));
		}
		fs_known_stacks_fini(&known);
		assert_totals(samples, day);
	}
}
CONTRACT(any_split_order_or_repetition_of_batches_stores_the_same_totals)

/* A crash with that stack, in which all that must not count is drawn at random. */
static struct fs_hash signature_of(const char *kind, const char *frames, const char *exception)
{
	Fs__Batch *batch = make_crash(fs_arena_printf(&arena, "host%u", below(100)), 1 + below(100), frames);
	Fs__Crash *crash = batch->crashes[0];
	/* A profile keeps its repeat counts apart from its stacks. */
	for (size_t i = 0; i < crash->threads[0]->stack->n_folds; i++)
		crash->threads[0]->stack->folds[i]->repeat = batch->profiles[0]->repeats[1 + i];
	crash->kind = kind;
	crash->program = "shop";
	crash->pid = crash->threads[0]->tid = 1 + below(99999);
	crash->uptime_ns = next_random();
	crash->has_fault_address = true;
	crash->fault_address = next_random();
	crash->workload->release = fs_arena_printf(&arena, "1.%u", below(50));
	crash->message = fs_arena_printf(&arena, "order %u of user-%x failed", next_random(), next_random());
	if (exception) {
		require(FS_MESSAGE_NEW(&arena, crash->exception, exception));
		crash->exception->type = exception;
		crash->exception->message = fs_arena_printf(&arena, "no key '%u'", next_random());
	}
	for (size_t i = 0; i < crash->n_frames; i++) {
		crash->frames[i]->file = fs_arena_printf(&arena, "/build/%u/shop.c", below(9));
		crash->frames[i]->line = 1 + below(5000);
	}
	for (size_t i = 0; i < crash->threads[0]->n_places; i++) {
		Fs__Place *place = crash->threads[0]->places[i];
		place->address = next_random();
		place->file_address = next_random();
		place->offset = below(900);
		place->sp = next_random();
	}
	struct fs_delivery delivery = { 0 };
	assert_ok(prepare(batch, EPOCH + next_random(), &delivery));
	require(delivery.crashes);
	return delivery.crashes[0].fingerprint;
}

static bool is_same(struct fs_hash a, struct fs_hash b)
{
	return fs_hash_equal(&a, &b);
}

TEST(a_signature_follows_the_kind_the_type_and_the_first_three_functions_and_nothing_else)
{
	static const char *const kinds[] = { "segfault", "abort", "unhandled-exception" };
	static const char *const tops[] = { "", "libc.so.6!__strlen_avx2|",
					    "libc.so.6!0x1234|libc.so.6!raise|" };
	FS_AUTO(map) struct fs_map by_cause = { 0 }, by_hash = { 0 };
	for (unsigned round = 0; round < 1500; round++) {
		struct {
			unsigned kind, type, functions[3];
		} cause = { below(3), 0, { below(3), 3 + below(3), 6 + below(3) } };
		cause.type = cause.kind == 2 ? 1 + below(2) : 0;
		FS_AUTO(buffer) struct fs_buffer frames = { 0 };
		fs_buffer_puts(&frames, tops[below(FS_COUNT(tops))]);
		for (size_t i = 0; i < FS_COUNT(cause.functions); i++)
			for (unsigned depth = below(2) ? 1 : 1 + below(12); depth--;)
				fs_buffer_printf(&frames, "price%u|", cause.functions[i]);
		fs_buffer_printf(&frames, "route%u|main", below(9));
		struct fs_hash hash =
			signature_of(kinds[cause.kind], fs_buffer_text(&frames),
				     cause.type ? fs_arena_printf(&arena, "Error%u", cause.type) : NULL);
		bool is_new_cause = false, is_new_hash = false;
		struct fs_hash *known =
			fs_map_put(&by_cause, &cause, sizeof cause, sizeof hash, &is_new_cause);
		require(known && fs_map_put(&by_hash, &hash, sizeof hash, 1, &is_new_hash));
		if (is_new_cause != is_new_hash || (!is_new_cause && !is_same(*known, hash)))
			fail_msg("%s in %s", kinds[cause.kind], fs_buffer_text(&frames));
		*known = hash;
	}
	assert_int_equal(fs_map_count(&by_hash), 4 * 27);
}

TEST(an_overflow_has_one_signature_at_any_depth_and_rotation_and_another_for_other_functions)
{
	static const char *const leaves[] = { "", "libc.so.6!malloc|", "format_price|" };
	for (unsigned length = 1; length <= FS_CYCLE_MAX; length += 1 + length / 4) {
		struct fs_hash first =
			signature_of("stack-overflow", recursion("", 0, length, 0, 20 * length), NULL);
		for (unsigned round = 0; round < 8; round++) {
			const char *leaf = leaves[below(FS_COUNT(leaves))];
			unsigned start = below(length), depth = 20 * length + below(600);
			if (!is_same(first, signature_of("stack-overflow",
							 recursion(leaf, 0, length, start, depth), NULL)))
				fail_msg("'%s' and %u frames of a cycle of %u, from %u", leaf, depth, length,
					 start);
			assert_false(
				is_same(first, signature_of("stack-overflow",
							    recursion(leaf, 1, length, start, depth), NULL)));
		}
	}
}

RUN_CASES(CASE(unfolding_gives_the_input_and_going_further_never_lengthens),
	  CASE(a_folding_depends_only_on_which_frames_are_equal),
	  CASE(a_recursion_has_one_short_form_at_any_depth),
	  CASE(every_store_any_split_order_or_repetition_of_batches_stores_the_same_totals),
	  CASE(a_signature_follows_the_kind_the_type_and_the_first_three_functions_and_nothing_else),
	  CASE(an_overflow_has_one_signature_at_any_depth_and_rotation_and_another_for_other_functions))
