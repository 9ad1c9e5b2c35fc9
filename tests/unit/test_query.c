/* Made-up batches, through the Query service, to what the CLI prints. */
#include "aggregator/ingest/throws.h"
#include "proto/stacks.h"
#include "tests/unit/query_support.h"

static void a_crash_shows_all_that_its_report_holds(void)
{
	Fs__Batch *batch = make_death("inner|f|f|f|main", "1");
	Fs__Crash *crash = batch->crashes[0];
	Fs__Register rip = FS__REGISTER__INIT;
	rip.name = "rip";
	rip.value = 0xabc;
	crash->registers = &(Fs__Register *){ &rip };
	crash->stderr_lines = &(const char *){ "\033[2Jbye" };
	crash->notes = &(const char *){ "set-uid" };
	crash->n_registers = crash->n_stderr_lines = crash->n_notes = 1;
	crash->message = "free(): invalid pointer";
	crash->method = "core";
	require(FS_MESSAGE_NEW(&arena, crash->exception, exception));
	crash->exception->type = "Oops";
	crash->frames[0]->flags = FS_FRAME_INLINED;
	crash->frames[0]->file = "cart.c";
	crash->threads[0]->stack->folds[0]->repeat = 3;
	crash->frames[0]->line = 12;
	Fs__Batch *later = NULL;
	assert_ok(fs_message_dup(&arena, &batch->base, &later));
	require(later);
	later->host->name = "b";
	later->sequence += 1000;
	put(batch, EPOCH);
	put(abridge(later, 0, 2), EPOCH + FS_MINUTE);
	assert_shown(fs_crash_renderer, ask_crash(), "b (3), a (1)", "▃█·········\n",
		     "3 later deaths were only counted", "by the core handler",
		     "inner at cart.c:12  (inlined, app)", "last frame repeated 3 times", "| \\x1b[2Jbye",
		     "rip 0x0000000000000abc", "\"inlined\":true", "\"registers\":{\"rip\":\"0xabc\"}",
		     "\"notes\":[\"set-uid\"]", "\"abridged\":false",
		     "\"exception\":{\"type\":\"Oops\",\"message\":\"\"}",
		     "\"message\":\"free(): invalid pointer\"");
}

static Fs__Exception *make_exception(const char *type, uint32_t depth)
{
	Fs__Exception *exception;
	require(FS_MESSAGE_NEW(&arena, exception, exception));
	exception->type = type;
	exception->depth = depth;
	return exception;
}

static void a_crash_shows_its_exceptions_as_a_tree_and_the_runtime_in_one_line(void)
{
	Fs__Batch *batch = make_death("clr!0x1|clr!0x2|clr!0x3|Shop.dll!Charge|clr!0x4", "1");
	Fs__Crash *crash = batch->crashes[0];
	for (size_t i = 0; i < crash->n_frames; i++)
		crash->frames[i]->flags = *crash->frames[i]->function ? 0 : FS_FRAME_MACHINERY;
	Fs__Stack trace = FS__STACK__INIT;
	trace.frames = &crash->threads[0]->stack->frames[3];
	trace.n_frames = 1;
	Fs__Exception *inner[] = { make_exception("B", 1), make_exception("C", 2), make_exception("D", 1) };
	inner[1]->stack = &trace;
	inner[1]->message = "two\nlines";
	crash->exception = make_exception("A", 0);
	crash->inner_exceptions = inner;
	crash->n_inner_exceptions = FS_COUNT(inner);
	batch->n_profiles = 0;
	put(batch, EPOCH);
	assert_shown(fs_crash_renderer, ask_crash(), "Inner exception 1, B\n    No trace is known.",
		     "Inner exception 2, C: two\\x0alines\n    Charge  (Shop.dll)\n",
		     "Inner exception 3, also held by the outermost, D",
		     "#0    [3 frames of the runtime]  (clr)\n  #3    Charge  (Shop.dll)\n  #4    clr+0x4",
		     "\"inner\":[{\"type\":\"B\",\"message\":\"\",\"frames\":[],\"inner\":[{\"type\":\"C\"",
		     "\"inner\":[]}]},{\"type\":\"D\"", "No samples are known");
}

static void a_crash_without_threads_says_so(void)
{
	Fs__Batch *batch = make_death("f", "");
	batch->crashes[0]->n_threads = batch->n_profiles = 0;
	batch->crashes[0]->kind = "oom-kill";
	batch->crashes[0]->method = "kernel-log";
	put(batch, EPOCH);
	assert_shown(fs_crash_renderer, ask_crash(), "No stack is known", "from the kernel's log",
		     "\"threads\":[]", "\"hot_before\":[]");
}

static void hot_before_ends_with_the_profile_that_covers_the_death(void)
{
	put_status((Fs__AgentStatus)FS__AGENT_STATUS__INIT, "a", "1");
	put(make_batch("a", 9001, "too_early", 9), EPOCH - 61 * FS_SECOND);
	put(make_batch("a", 9002, "before", 3), EPOCH - 6 * FS_SECOND);
	put(make_batch("b", 9003, "elsewhere", 9), EPOCH - 6 * FS_SECOND);
	put(make_batch("a", 9005, "afterwards", 9), EPOCH + 14 * FS_SECOND);
	Fs__Batch *batch = make_death("f", "");
	batch->n_profiles = 0;
	put(batch, EPOCH);
	assert_shown(fs_crash_renderer, ask_crash(), "of shop on a: 3 samples", "100.0%  before",
		     "No profile covers the last moments");
	put(make_batch("a", 9004, "during", 1), EPOCH + 4 * FS_SECOND);
	assert_shown(fs_crash_renderer, ask_crash(), "75.0%  before", "25.0%  during",
		     "\"reaches_death\":true");
}

static size_t count_new_in(const char *release)
{
	Fs__CrashesRequest request = FS__CRASHES_REQUEST__INIT;
	Fs__Filter filter = FS__FILTER__INIT;
	filter.releases = &release;
	filter.n_releases = release != NULL;
	request.filter = &filter;
	request.only_new = true;
	return ((Fs__CrashesReply *)ask(fs_query_crashes, &request, &fs__crashes_reply__descriptor))
		->n_signatures;
}

static void a_release_is_blamed_for_what_it_introduced_or_brought_back(void)
{
	put(make_deep("idle", "1", 1), EPOCH - 9 * FS_DAY);
	die("f", "2", EPOCH - 3 * FS_DAY);
	die("g", "2", EPOCH - 3 * FS_DAY);
	assert_true(count_new_in("2") == 2 && count_new_in(NULL) == 0);
	die("g", "1", EPOCH - 2 * FS_DAY);
	die("f", "3", EPOCH - 2 * FS_DAY);
	assert_true(count_new_in("2") == 1 && count_new_in("3") == 0);
	act("segfault in f", "resolved", EPOCH - FS_HOUR, 0);
	die("f", "4", EPOCH);
	die("f", "5", EPOCH + 1);
	assert_true(count_new_in("4") == 1 && count_new_in("5") == 0 && count_new_in(NULL) == 1);
	act("segfault in f", "muted", EPOCH + 2, 0);
	assert_true(count_new_in("4") == 0 && count_new_in(NULL) == 0);
}

static void the_deepest_stacks_come_first_and_few_are_kept(void)
{
	put(make_batch("b", 1, "hot", 50), EPOCH);
	const Fs__StacksReply *reply = ask(fs_query_deepest, NULL, &fs__stacks_reply__descriptor);
	assert_true(!reply->n_stacks && strstr(reply->scope->empty_reason, "how much stack"));
	for (uint64_t i = 1; i <= 20; i++)
		put(make_deep(fs_arena_printf(&arena, "f%d", (int)i), "1", 10 * i), EPOCH);
	put(make_deep("f15", "1", 700), EPOCH + 1);
	put(make_deep("f15", "1", 5), EPOCH + 2);
	reply = ask(fs_query_deepest, NULL, &fs__stacks_reply__descriptor);
	require(reply->n_stacks == 8 && reply->stacks[1]->stack_used_bytes == 200);
	assert_shown(fs_stacks_renderer, reply,
		     "70.0% of the stack in use: 700 B of 1000 B, 3 samples, 1 host\n    f15",
		     "\"stack_used_percent\":70.0,\"stack_used_bytes\":700,\"stack_size_bytes\":1000");
}

static const Fs__ExceptionsReply *ask_exceptions(const char *host)
{
	Fs__Filter filter = FS__FILTER__INIT;
	filter.hosts = &host;
	filter.n_hosts = 1;
	filter.span_ns = FS_HOUR;
	return ask(fs_query_exceptions, &filter, &fs__exceptions_reply__descriptor);
}

static void throws_merge_by_site_and_show_the_fullest_stack(void)
{
	put(make_batch("a", 9001, "f", 1), EPOCH);
	assert_non_null(strstr(ask_exceptions("*")->scope->empty_reason, "with --exceptions"));
	put(make_throws("a", "reserve|checkout|serve|main", 1, 0), EPOCH - FS_DAY);
	put(make_throws("a", "reserve|checkout", 1, 100), EPOCH - FS_DAY);
	put(make_throws("a", "reserve|checkout", 1, 3), EPOCH);
	put(make_throws("b", "reserve|restock", 1, 4), EPOCH);
	Fs__Batch *late = make_throws("c", "refund|main", 1, 1);
	late->throws[0]->workload->service = "ledger";
	late->throws[0]->late_processes = 2;
	put(late, EPOCH);
	const Fs__ExceptionsReply *reply = ask_exceptions("*");
	require(reply->n_sites == 2 && reply->sites[0]->stack->n_frames == 4);
	assert_shown(
		fs_exceptions_renderer, reply, "  7 throws in shop on 2 hosts", "at least 1 throw in ledger",
		"could not be counted whole (2 times)",
		"\"type\":\"Error0\",\"message\":\"no stock\",\"count\":7,\"lower_bound\":false,\"hosts\":2");
	reply = ask_exceptions("b");
	assert_true(reply->n_sites == 1 && reply->sites[0]->count == 4 && !reply->late_processes);
}

static void the_rarest_throws_of_an_oversized_batch_become_uncounted(void)
{
	put(make_throws("a", "f|main", FS_THROWN_MAX + 3, 1), EPOCH);
	const Fs__ExceptionsReply *reply = ask_exceptions("a");
	assert_true(reply->n_sites == FS_THROWN_MAX && reply->uncounted == 1 + 2 + 3 &&
		    reply->sites[0]->lower_bound);
}

static void capture_methods_merge_over_agents_and_print_once_for_a_fleet(void)
{
	Fs__AgentStatus status = FS__AGENT_STATUS__INIT;
	Fs__ServiceCapture capture = FS__SERVICE_CAPTURE__INIT;
	capture.service = "shop";
	capture.method = "core";
	capture.processes = 2;
	capture.unseen = &(const char *){ "exit statuses" };
	capture.n_unseen = status.n_captures = 1;
	status.captures = &(Fs__ServiceCapture *){ &capture };
	for (int i = 0; i < 9; i++)
		put_status(status, fs_arena_printf(&arena, "h%d", i), "1");
	put_status(status, "h0", "2");
	assert_shown(fs_hosts_renderer, ask(fs_query_hosts, NULL, &fs__hosts_reply__descriptor),
		     "'core' for shop on h0, h1, h2, h3, h4, h5 and 3 more\n  cannot see exit statuses\n{",
		     "\"captures\":[{\"service\":\"shop\",\"method\":\"core\",\"processes\":4,\"unseen\":["
		     "\"exit statuses\"]}]");
}

TEST(depths_and_throws_that_break_a_rule_are_refused)
{
	struct fs_delivery delivery;
	Fs__Batch *batches[8];
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		batches[i] = i < 3 ? make_deep("f", "1", 0) : make_throws("a", "f", 1, 1);
	batches[0]->profiles[0]->deepest[0]->stack = 1;
	batches[1]->profiles[0]->deepest[0]->size_bytes = 0;
	batches[2]->profiles[0]->deepest[0]->used_bytes = 1001;
	batches[3]->throws[0]->workload = NULL;
	batches[4]->throws[0]->thrown[0]->exception = NULL;
	batches[5]->throws[0]->thrown[0]->stack = NULL;
	batches[6]->throws[0]->thrown[0]->count = UINT64_MAX;
	batches[7]->throws[0]->n_frames = 0;
	for (size_t i = 0; i < FS_COUNT(batches); i++)
		assert_fails(prepare(batches[i], EPOCH, &delivery), FS_MALFORMED, "");
}

CONTRACT(a_crash_shows_all_that_its_report_holds)
CONTRACT(a_crash_shows_its_exceptions_as_a_tree_and_the_runtime_in_one_line)
CONTRACT(a_crash_without_threads_says_so)
CONTRACT(hot_before_ends_with_the_profile_that_covers_the_death)
CONTRACT(a_release_is_blamed_for_what_it_introduced_or_brought_back)
CONTRACT(the_deepest_stacks_come_first_and_few_are_kept)
CONTRACT(throws_merge_by_site_and_show_the_fullest_stack)
CONTRACT(the_rarest_throws_of_an_oversized_batch_become_uncounted)
CONTRACT(capture_methods_merge_over_agents_and_print_once_for_a_fleet)

RUN_CASES(CASE(every_store_a_crash_shows_all_that_its_report_holds),
	  CASE(every_store_a_crash_shows_its_exceptions_as_a_tree_and_the_runtime_in_one_line),
	  CASE(every_store_a_crash_without_threads_says_so),
	  CASE(every_store_hot_before_ends_with_the_profile_that_covers_the_death),
	  CASE(every_store_a_release_is_blamed_for_what_it_introduced_or_brought_back),
	  CASE(every_store_the_deepest_stacks_come_first_and_few_are_kept),
	  CASE(every_store_throws_merge_by_site_and_show_the_fullest_stack),
	  CASE(every_store_the_rarest_throws_of_an_oversized_batch_become_uncounted),
	  CASE(every_store_capture_methods_merge_over_agents_and_print_once_for_a_fleet),
	  CASE(depths_and_throws_that_break_a_rule_are_refused))
