/* The views of one profile. */
#include "common/stack/pattern.h"
#include "tests/unit/profile_support.h"

static Fs__TopReply *top(const Fs__Filter *filter)
{
	return ask(fs_query_top, filter, &fs__top_reply__descriptor);
}

static void cores_are_over_the_time_that_has_samples(void)
{
	/* Two hosts flush at different moments for the last 20 minutes. For 10 of them one has a second core
	 * busy. */
	for (int64_t time = NOW - 20 * FS_MINUTE + FS_SECOND; time < NOW; time += 10 * FS_SECOND) {
		burn((struct load){ "a", .time = time }, "steady|main", 1000);
		burn((struct load){ "b", .time = time + 7 * FS_SECOND, .period = 5 * PERIOD }, "steady|main",
		     200);
		burn((struct load){ "a", .time = time }, "late|main", time > NOW - 10 * FS_MINUTE ? 1000 : 0);
	}
	Fs__Filter *filter = last_hour();
	filter->steps = 8;
	for (bool more = true, rolled_up = false;; rolled_up = true) {
		Fs__TopReply *reply = top(filter);
		assert_int_equal(reply->coverage->span_ns, 20 * FS_MINUTE);
		assert_shown(fs_top_renderer, reply, "80.0%   80.0%   2.00  ····██·",
			     "20.0%   20.0%   0.50  ····▁█·", "In all 2.50 cores, over 20m",
			     "\"trend\":[null,null,null,null,0.0,1.0,null]");
		if (rolled_up)
			break;
		while (more)
			assert_ok(ops->maintain(store, NOW + FS_DAY, &more));
	}
	/* The first and the last step are cut short, and still as high. */
	Fs__Moment since = { .ago = true, .ns = 155 * FS_SECOND },
		   until = { .ago = true, .ns = 15 * FS_SECOND };
	filter->since = &since;
	filter->until = &until;
	filter->hosts = (const char *[]){ "a" };
	filter->n_hosts = 1;
	const Fs__Coverage *coverage = top(filter)->coverage;
	assert_int_equal(coverage->cpu_ns, 2 * coverage->span_ns);
	for (size_t i = 0; i < coverage->n_trend; i++)
		assert_near(coverage->trend[i], 2);
}

static Fs__CallsRequest *calls_of(const char *function, bool callees)
{
	Fs__CallsRequest *request;
	require(FS_MESSAGE_NEW(&arena, request, calls_request));
	request->function = function;
	request->callees = callees;
	return request;
}

/* "NAME=SAMPLES ...", with the kind in place of a name for all but calls. */
static const char *calls(const char *function, bool callees)
{
	const Fs__CallsReply *reply =
		ask(fs_query_calls, calls_of(function, callees), &fs__calls_reply__descriptor);
	const char *text = "";
	for (size_t i = 0; i < reply->n_calls; i++) {
		const Fs__Call *call = reply->calls[i];
		text = fs_arena_printf(&arena, "%s%s%s=%d", text, i ? " " : "",
				       fs_equal(call->kind, "call") ? call->frame->function : call->kind,
				       (int)call->samples);
	}
	assert_shown(fs_calls_renderer, reply, callees ? "CALLEE" : "CALLER");
	return text;
}

static void recursion_counts_once_folded_or_not(void)
{
	burn((struct load){ 0 }, "leaf|f|f|main", 1);
	burn((struct load){ 0 }, "f|f|f|f|f|main", 10);
	burn((struct load){ 0 }, "odd|even|odd|even|odd|even|main", 100);
	Fs__Batch *cut = make_load((struct load){ 0 }, "leaf|f", 1000);
	cut->stacks[0]->definition->end = FS_END_COPY;
	put(cut, NOW - FS_SECOND);
	Fs__Filter *filter = last_hour();
	filter->by_total = true;
	const Fs__Function *first = top(filter)->functions[0];
	assert_string_equal(first->frame->function, "f");
	assert_true(first->total_samples == 1011 && first->self_samples == 10);
	assert_string_equal(calls("f", false), "cut=1000 main=11 recursion=11");
	assert_string_equal(calls("f", true), "leaf=1001 recursion=11 self=10");
	assert_string_equal(calls("even", false), "main=100 odd=100");
	assert_string_equal(calls("odd", true), "even=100 self=100");
	assert_string_equal(calls("main", false), "root=111");
}

static void a_function_is_found_by_as_much_as_tells_it_apart(void)
{
	burn((struct load){ 0 }, "shop::reserve(int)|a", 1);
	burn((struct load){ 0 }, "shop::reserve_all()|b", 1);
	burn((struct load){ 0 }, "libz.so!0x40|deflate", 1);
	assert_string_equal(calls("reserve", false), "a=1");
	assert_string_equal(calls("shop::reserve", false), "a=1");
	assert_string_equal(calls("_all", false), "b=1");
	assert_string_equal(calls("libz.so+0x40", false), "deflate=1");
	assert_fails(refusal(fs_query_calls, calls_of("shop", false), &fs__calls_reply__descriptor), FS_USAGE,
		     "fits 2 functions");
	assert_fails(refusal(fs_query_calls, calls_of("defalte", false), &fs__calls_reply__descriptor),
		     FS_GONE, "did you mean deflate?");
	assert_fails(refusal(fs_query_calls, calls_of("", false), &fs__calls_reply__descriptor), FS_USAGE,
		     "a pattern is");
}

TEST(a_pattern_is_text_a_glob_or_a_module)
{
	static const struct {
		const char *pattern, *function;
		bool matches;
	} cases[] = {
		{ "pars", "Json::Parse", true },
		{ "PARS", "Json::Parse", false },
		{ "json*e", "Json::Parse", true },
		{ "son*e", "Json::Parse", false },
		{ "x|parse", "Json::Parse", true },
		{ "x||y|", "Json::Parse", false },
		{ "operator[]", "V::operator[](int)", true },
		{ "operator|", "V::operator+", false },
		{ "libz", "deflate", false },
		{ "module:libz*", "deflate", true },
		{ "module::f", "module::f", true },
		{ "libz.so+0x40", "", true },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		struct fs_frame frame = { .function = cases[i].function,
					  .module = "libz.so",
					  .function_start = 0x40 };
		if (fs_pattern_matches(cases[i].pattern, &frame) != cases[i].matches)
			fail_msg("%s", cases[i].pattern);
	}
}

static void groups_have_their_hosts_and_their_hottest_function(void)
{
	burn((struct load){ "a", .service = "shop" }, "f|main", 30);
	burn((struct load){ "b", .service = "shop" }, "g|main", 20);
	burn((struct load){ "b", .service = "shop", .release = "2" }, "g|main", 25);
	burn((struct load){ "b", .service = "\033[2Jdb" }, "f|main", 25);
	Fs__Filter *filter = last_hour();
	filter->by = "service";
	assert_shown(fs_groups_renderer, ask(fs_query_groups, filter, &fs__groups_reply__descriptor),
		     "2  shop        60.0%  g\n", "1  \\x1b[2Jdb  100.0%  f\n");
	filter->by = "release";
	filter->ignore = (const char *[]){ "f" };
	filter->n_ignore = 1;
	assert_shown(fs_stacks_renderer, ask(fs_query_stacks, filter, &fs__stacks_reply__descriptor),
		     "release 2: 25.0%", "release (unknown): 20.0%", "leave 45.0% of the CPU time");
	filter->by = "zone";
	assert_fails(refusal(fs_query_groups, filter, &fs__groups_reply__descriptor), FS_USAGE,
		     "no label has the key 'zone'");
}

static void burn_in_thread(const char *thread, int64_t time, uint64_t count)
{
	Fs__Batch *batch = make_load((struct load){ 0 }, "f|f|f|main", count);
	batch->profiles[0]->thread_names[0] = thread;
	batch->profiles[0]->n_threads = thread != NULL;
	batch->profiles[0]->n_thread_names = thread != NULL;
	put(batch, time);
}

static void threads_survive_roll_ups_and_their_names_are_bounded(void)
{
	burn_in_thread("io", NOW - 20 * FS_MINUTE, 5000);
	burn_in_thread(NULL, NOW - 20 * FS_MINUTE, 4000);
	for (int i = 0; i < 300; i++)
		burn_in_thread(fs_arena_printf(&arena, "t%d", i), NOW - 20 * FS_MINUTE + i, 1);
	burn_in_thread("io", NOW - 19 * FS_MINUTE, 700);
	for (bool more = true; more;)
		assert_ok(ops->maintain(store, NOW + FS_DAY, &more));
	Fs__Filter *filter = last_hour();
	filter->by = "thread";
	const Fs__GroupsReply *reply = ask(fs_query_groups, filter, &fs__groups_reply__descriptor);
	assert_int_equal(reply->n_groups, 256 + 2);
	assert_shown(fs_groups_renderer, reply, "57.0%", "1  io ", "40.0%", "1  (unknown) ", "\"(other)\"",
		     "\"samples\":45,");

	Fs__Batch *bad = make_batch("a", 1, "f", 1);
	bad->profiles[0]->threads[0] = 1;
	assert_fails(prepare(bad, EPOCH, &(struct fs_delivery){ 0 }), FS_MALFORMED, "threads");
}

TEST(an_older_aggregator_ignores_no_option_unnoticed)
{
	const struct fs_strings one = { (const char *[]){ "f" }, 1 };
	const struct {
		struct fs_profile_arguments given;
		const char *words;
	} cases[] = { { { .focus = one }, "--focus" },
		      { { .ignore = one }, "--ignore" },
		      { { .by = "host" }, "--by" },
		      { { .sort = FS_SORT_TOTAL }, "--sort" } };
	Fs__Scope scope = FS__SCOPE__INIT;
	assert_ok(fs_invocation_check_understood(&(struct fs_invocation){ .profile.watch = true }, &scope));
	for (size_t i = 0; i < FS_COUNT(cases); i++)
		assert_fails(fs_invocation_check_understood(
				     &(struct fs_invocation){ .profile = cases[i].given }, &scope),
			     FS_UNSUPPORTED, cases[i].words);
}

CONTRACT(cores_are_over_the_time_that_has_samples)
CONTRACT(recursion_counts_once_folded_or_not)
CONTRACT(a_function_is_found_by_as_much_as_tells_it_apart)
CONTRACT(threads_survive_roll_ups_and_their_names_are_bounded)
CONTRACT(groups_have_their_hosts_and_their_hottest_function)

RUN_CASES(CASE(every_store_cores_are_over_the_time_that_has_samples),
	  CASE(every_store_recursion_counts_once_folded_or_not),
	  CASE(every_store_a_function_is_found_by_as_much_as_tells_it_apart),
	  CASE(a_pattern_is_text_a_glob_or_a_module),
	  CASE(every_store_groups_have_their_hosts_and_their_hottest_function),
	  CASE(every_store_threads_survive_roll_ups_and_their_names_are_bounded),
	  CASE(an_older_aggregator_ignores_no_option_unnoticed))
