#include "aggregator/alert/webhook.h"
#include "aggregator/signature/fingerprint.h"
#include "aggregator/signature/name.h"
#include "tests/unit/support.h"

#define START "|main|libc.so.6!__libc_start_main|_start"

static struct fs_fingerprint fingerprint_of(const char *kind, const char *program, const char *stack)
{
	struct fs_crash_facts facts = {
		.kind = kind, .signal = "SIGSEGV", .program = program, .stack = make_stack(stack)
	};
	struct fs_fingerprint fingerprint;
	assert_ok(fs_fingerprint(&arena, &facts, &fingerprint));
	return fingerprint;
}

static bool same_as(const char *kind, const char *a, const char *b)
{
	struct fs_fingerprint left = fingerprint_of(kind, "app", a), right = fingerprint_of(kind, "app", b);
	return fs_hash_equal(&left.hash, &right.hash);
}

static bool same(const char *a, const char *b)
{
	return same_as("segfault", a, b);
}

TEST(the_c_library_does_not_matter_with_or_without_its_symbols_or_linked_in)
{
	const char *with_symbols = "libc.so.6!__strlen_avx2|greet|serve" START;
	assert_true(same(with_symbols, "libc.so.6!0x156219|strlen@plt|greet|serve|main|libc.so.6!0x271d0"));
	assert_true(same(with_symbols, "__strlen_evex|greet|serve|main|__libc_start_main|_start"));
	assert_false(same(with_symbols, "libc.so.6!__strlen_avx2|wave|serve" START));
	assert_false(same("__list_del|serve" START, "__hash_put|serve" START));
}

TEST(the_kind_and_three_functions_count_and_their_depth_of_recursion_does_not)
{
	assert_true(same("a|b|c|d" START, "a|b|c|e" START));
	assert_false(same("a|b|c" START, "a|b|e" START));
	assert_true(same("a|a|b|a|b|c" START, "a|b|c" START));
	struct fs_fingerprint segfault = fingerprint_of("segfault", "app", "a|b"),
			      abort = fingerprint_of("abort", "app", "a|b");
	assert_false(fs_hash_equal(&segfault.hash, &abort.hash));
}

TEST(a_lone_name_is_not_shared_between_programs)
{
	const char *stack = "worker|libc.so.6!start_thread";
	struct fs_fingerprint shop = fingerprint_of("segfault", "shop", stack),
			      mail = fingerprint_of("segfault", "mail", stack);
	assert_false(fs_hash_equal(&shop.hash, &mail.hash));
	assert_string_equal(fingerprint_of("abort", "shop", "libc.so.6!abort" START).title,
			    "abort in main (shop)");
}

TEST(stripped_callers_do_not_tie_a_named_function_to_a_build)
{
	assert_true(same("parse|0x100" START, "parse|0x200" START));
	assert_false(same("0x100|parse" START, "0x200|parse" START));
	assert_false(same("0x1|0x2|0x3|0x4|0x100|0x9", "0x1|0x2|0x3|0x4|0x200|0x9"));
}

static const char *overflow(const char *tip, const char *cycle, size_t times)
{
	return fs_arena_printf(&arena, "%s%sserve" START, tip, repeated(cycle, times));
}

TEST(an_overflow_is_its_cycle_whichever_frame_comes_first)
{
	const char *first = overflow("", "a|b|c|", 900);
	assert_true(same_as("stack-overflow", first, overflow("libc.so.6!malloc|log|c|", "a|b|c|", 500)));
	assert_true(same_as("stack-overflow", first, overflow("x|x|x|x|x|x|x|x|x|", "b|c|a|", 5000)));
	assert_false(same_as("stack-overflow", first, overflow("", "a|c|b|", 900)));
	assert_false(same_as("stack-overflow", first, overflow("", "a|b|", 900)));
	assert_string_equal(fingerprint_of("stack-overflow", "app", first).title,
			    "stack-overflow in a, c, b");
	assert_string_equal(fingerprint_of("stack-overflow", "app", "huge|serve" START).title,
			    "stack-overflow in huge");
}

static const char *normalised(const char *function, bool with_parameters)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	fs_name_normalise(&out, function, with_parameters);
	return fs_arena_strdup(&arena, fs_buffer_text(&out));
}

TEST(template_arguments_and_lambda_numbers_go_and_overloads_stay)
{
	assert_string_equal(normalised("shop::Cart<std::pair<int, long> >::add(int) const", true),
			    "shop::Cart::add");
	assert_string_equal(normalised("shop::add(std::vector<int> const&)", true),
			    "shop::add(std::vector const&)");
	assert_string_equal(normalised("(anonymous namespace)::Key::operator<(Key const&) const", false),
			    "(anonymous namespace)::Key::operator<");
	assert_string_equal(normalised("serve(int)::{lambda(char)#2}::operator()(char) const", true),
			    "serve(int)::{lambda(char)}");
}

TEST(a_lambda_is_blamed_also_where_it_was_inlined_into_its_invoker)
{
	const char *inlined = "std::_Function_handler<void (), "
			      "login(int)::{lambda()#1}>::_M_invoke(std::_Any_data const&)|dispatch" START;
	assert_string_equal(fingerprint_of("segfault", "app", inlined).title, "segfault in login::{lambda}");
	assert_true(
		same(inlined,
		     fs_arena_printf(&arena,
				     "login(int)::{lambda()#3}::operator()() const|std::__invoke_r<void>|%s",
				     inlined)));
	assert_false(same(inlined,
			  "std::_Function_handler<void (), "
			  "logout()::{lambda()#1}>::_M_invoke(std::_Any_data const&)|dispatch" START));
}

TEST(tags_cpu_versions_and_the_lambdas_of_clang_lose_what_differs_between_builds)
{
	assert_string_equal(normalised("shop::label[abi:cxx11](int)", true), "shop::label(int)");
	assert_string_equal(normalised("blend.avx2", true), "blend");
	assert_string_equal(normalised("blend(int) [clone .arch_haswell]", true), "blend(int)");
	assert_string_equal(normalised("main.serve", true), "main.serve");
	assert_true(same("serve(int)::$_3::operator()() const" START,
			 "serve(int)::{lambda()#1}::operator()() const" START));
	assert_true(
		same("f()::{lambda(auto:1 const&, int)#1}::operator()<char>(char const&, int) const" START,
		     "f()::{lambda(auto:1)#2}::operator()<long>(long const&, int) const" START));
	assert_true(same("libc.so.6!__strlen_avx2|libc.so.6!start_thread",
			 "libc.so.6!__strlen_evex|libc.so.6!start_thread"));
}

#define ABORT "libc.so.6!raise|libc.so.6!abort|"

static const char *beneath(const char *wrappers, const char *guilty)
{
	return fs_arena_printf(&arena, ABORT "%s|%s|dispatch|serve" START, wrappers, guilty);
}

TEST(a_shared_wrapper_neither_merges_two_bugs_nor_takes_the_title)
{
	static const char *const chains[] = {
		"die",
		"xmalloc|xcalloc|xstrdup",
		"stop_now|drain_queues|say_goodbye|close_files|log_fatal",
		"vdie|fatalf|check_failed|require|app_assert",
		"util::Logger::flush()|util::Logger::write(int)|util::Logger::fatal(char const*)",
		"ngx_log_error_core|srv_panic|parse_or_die",
		"libglog.so.1!0x10|libglog.so.1!google::LogMessage::Fail()|libglog.so.1!google::"
		"LogMessageFatal::~LogMessageFatal()",
		"absl::lts_2022::log_internal::LogMessage::Die()|absl::lts_2022::log_internal::LogMessage::"
		"Flush()",
		"dump_state|boost::assertion_failed(char const*)",
		"libglib-2.0.so.0!0x20|libglib-2.0.so.0!g_assertion_message_expr",
		"on_terminate()|libstdc++.so.6!0x30|libstdc++.so.6!std::terminate()|libstdc++.so.6!__cxa_"
		"throw",
	};
	for (size_t i = 0; i < FS_COUNT(chains); i++) {
		assert_false(same_as("abort", beneath(chains[i], "charge"), beneath(chains[i], "refund")));
		assert_string_equal(fingerprint_of("abort", "app", beneath(chains[i], "charge")).title,
				    "abort in charge");
	}
	assert_false(same_as("abort", beneath("0x1|0x2|0x3|0x4|0x5", "0x100"),
			     beneath("0x1|0x2|0x3|0x4|0x5", "0x200")));
	assert_true(same_as("abort", beneath("die|xmalloc", "charge"), beneath("die", "charge")));
	assert_false(
		same("libc.so.6!strlen|0x1|0x2|0x3|0x100" START, "libc.so.6!strlen|0x1|0x2|0x3|0x200" START));
	assert_true(same_as("abort", beneath("libglib-2.0.so.0!0x20|libglib-2.0.so.0!g_log", "charge"),
			    beneath("libglib-2.0.so.0!breakpoint|libglib-2.0.so.0!g_log", "charge")));
	assert_string_equal(
		fingerprint_of("segfault", "app", "libc.so.6!strlen|log_v|log_info|greet" START).title,
		"segfault in greet");
}

TEST(a_function_that_only_sounds_like_a_wrapper_merges_nothing)
{
	static const char *const innocents[] = { "replay_log",	   "double_free", "bounds_check",
						 "abort_transfer", "parse_error", "Account::check()" };
	for (size_t i = 0; i < FS_COUNT(innocents); i++)
		assert_null(strstr(fingerprint_of("abort", "app", beneath(innocents[i], "charge")).title,
				   "charge"));
	assert_false(
		same_as("abort", beneath("Order::abort()", "charge"), beneath("Refund::abort()", "charge")));
	assert_false(same_as("abort", beneath("pick|roll_die", "play"), beneath("seed|roll_die", "play")));
	assert_string_equal(fingerprint_of("abort", "app", ABORT "do_abort" START).title,
			    "abort in do_abort");
	assert_string_equal(fingerprint_of("segfault", "app", "log_write|greet" START).title,
			    "segfault in log_write");
}

static struct fs_fingerprint judge(struct fs_crash_facts facts, const char *stack)
{
	struct fs_fingerprint fingerprint;
	facts.signal = "SIGABRT";
	facts.program = "app";
	if (stack)
		facts.stack = make_stack(stack);
	assert_ok(fs_fingerprint(&arena, &facts, &fingerprint));
	return fingerprint;
}

static bool agree(struct fs_fingerprint a, struct fs_fingerprint b)
{
	return fs_hash_equal(&a.hash, &b.hash);
}

static struct fs_fingerprint aborted(const char *message, const char *stack)
{
	return judge((struct fs_crash_facts){ .kind = "abort", .message = message }, stack);
}

TEST(an_assertion_counts_by_its_expression_and_the_c_librarys_own_checks_not_at_all)
{
	const char *stack = ABORT "libc.so.6!__assert_fail|charge" START;
	struct fs_fingerprint first = aborted("app: a.c:12: charge: Assertion `x > 0' failed.", stack);
	assert_true(agree(
		first, aborted("b: ../a.c:99: int charge(T) [T = int]: Assertion `x > 0' failed.", stack)));
	assert_false(agree(first, aborted("app: a.c:13: charge: Assertion `x < 9' failed.", stack)));
	assert_true(agree(aborted("free(): double free detected in tcache 2", stack),
			  aborted("double free or corruption (fasttop)", stack)));
	stack = ABORT "libc.so.6!__assert_fail|libc.so.6!pthread_mutex_lock|charge" START;
	assert_true(agree(
		aborted("app: pthread_mutex_lock.c:94: lock: Assertion `owner == 0' failed.", stack),
		aborted("Fatal glibc error: pthread_mutex_lock.c:94: assertion failed: owner == 0", stack)));
}

TEST(an_uncaught_exception_counts_by_its_type_and_its_plain_hash_is_an_older_agents)
{
	const char *stack =
		ABORT "libstdc++.so.6!__cxa_throw|~std::vector<int>::at(int)|~shop::reserve(int)|serve" START;
	struct fs_crash_facts facts = { .kind = "unhandled-exception", .exception = "std::out_of_range" };
	struct fs_fingerprint range = judge(facts, stack);
	assert_string_equal(range.title, "unhandled-exception std::out_of_range in shop::reserve");
	assert_int_equal(range.guilty, 4);
	facts.exception = "std::length_error";
	assert_false(agree(range, judge(facts, stack)));
	struct fs_fingerprint old = aborted(NULL, ABORT "libstdc++.so.6!__cxa_throw|serve" START);
	assert_true(range.plain_count == 1 && fs_hash_equal(range.plain_hashes, &old.hash) &&
		    !old.plain_count);

	struct fs_fingerprint inlined =
				      fingerprint_of("stack-overflow", "app", overflow("", "~a|b|~c|d|", 90)),
			      plain = fingerprint_of("stack-overflow", "app", overflow("", "d|b|", 70));
	assert_true(inlined.plain_count == 1 && fs_hash_equal(inlined.plain_hashes, &plain.hash) &&
		    !agree(inlined, plain));
}

TEST(an_oom_kill_is_its_program_with_a_stack_or_without)
{
	struct fs_fingerprint bare = judge((struct fs_crash_facts){ .kind = "oom-kill" }, NULL);
	assert_true(agree(bare, judge((struct fs_crash_facts){ .kind = "oom-kill",
							       .sent_from_outside = true,
							       .message = "Killed process 7" },
				      "grow" START)));
	assert_false(agree(bare, fingerprint_of("oom-kill", "mail", "grow" START)));
	assert_string_equal(bare.title, "oom-kill of app");
}

TEST(the_operators_rules_skip_frames_and_are_named_for_it)
{
	struct fs_skip_rules rules = { 0 };
	assert_ok(fs_strings_add(&rules.functions, &arena, "util::Box<int>::get"));
	assert_ok(fs_strings_add(&rules.functions, &arena, "trace(int)"));
	assert_ok(fs_strings_add(&rules.modules, &arena, "libshim*"));
	struct fs_fingerprint ruled =
		judge((struct fs_crash_facts){ .kind = "segfault", .rules = &rules },
		      "util::Box<int>::get() const|trace(int)|trace(char)|libshim.so!hop" START);
	assert_true(agree(ruled, fingerprint_of("segfault", "app", "trace(char)" START)));
	assert_int_equal(ruled.guilty, 2);
	assert_int_equal(ruled.explanation.count, 4);
	assert_string_equal(ruled.explanation.items[1],
			    "trace is skipped as a match for the configured function rule \"trace(int)\".");
	assert_string_equal(ruled.explanation.items[2],
			    "hop is skipped as a match for the configured module rule \"libshim*\".");
}

static bool same_overflow(const char *a, const char *b)
{
	return same_as("stack-overflow", a, b);
}

TEST(an_overflow_is_the_same_when_it_is_interrupted_short_or_reached_through_another)
{
	const char *first = overflow("", "a|b|c|", 900);
	assert_true(same_overflow(
		first, overflow(fs_arena_printf(&arena, "%son_alarm|<signal>|", repeated("b|c|a|", 400)),
				"c|a|b|", 500)));
	assert_true(same_overflow(first, overflow("c|", "a|b|c|", 3)));
	assert_true(same_overflow(first, overflow("", "a|a|b|c|", 900)));
	assert_true(same_overflow(first, overflow("c|a|", "b|c|a|", 900)));
	assert_true(same_overflow(first, overflow("c|", "b|c|a|", 900)));
	assert_true(same_overflow(first, overflow(repeated("a|b|c|", 900), "walk|", 2000)));
	assert_true(same_overflow(overflow("compare|", "std::sort<int>|", 900),
				  overflow("", "std::sort<int>|", 700)));
	assert_false(same_overflow("huge|x|y|z|hop|hop|hop" START, "vast|x|y|z|hop|hop|hop" START));
}

static struct fs_fingerprint thrown(const char *type, const char *frames)
{
	struct fs_fingerprint fingerprint;
	struct fs_stack stack = make_stack(frames);
	assert_ok(fs_throw_fingerprint(&arena, NULL, type, &stack, &fingerprint));
	return fingerprint;
}

TEST(a_throw_is_its_type_and_its_site_however_much_of_the_stack_is_known)
{
	struct fs_fingerprint whole =
		thrown("Late", "libstdc++.so.6!__cxa_throw|throw_error(int)|ship<int>(int)|serve" START);
	assert_string_equal(whole.title, "Late in ship");
	assert_int_equal(whole.guilty, 2);
	assert_true(agree(whole, thrown("Late", "__cxa_throw|ship<long>(long)")));
	assert_false(agree(whole, thrown("Lost", "__cxa_throw|ship<long>(long)")));
	assert_true(agree(thrown("Late", "__cxa_throw|0x10|0x30" START), thrown("Late", "__cxa_throw|0x10")));
	assert_false(agree(thrown("Late", "__cxa_throw|0x10|0x30"), thrown("Late", "__cxa_throw|0x20|0x30")));
}

/* Stores hold fingerprints. If this one changes, known crashes alert again: raise FS_RULES_VERSION and
 * migrate. */
TEST(fingerprints_are_those_of_the_first_rules)
{
	char digits[33];
	struct fs_fingerprint fingerprint =
		fingerprint_of("abort", "app", "libc.so.6!abort|shop::reserve(int)|0x10" START);
	assert_string_equal(fs_text_hex(digits, &fingerprint.hash, sizeof fingerprint.hash),
			    "7ccca05015d1a5088c69ee151e876f2a");
}

TEST(a_webhook_signature_matches_the_specifications)
{
	uint8_t key[32];
	for (size_t i = 0; i < sizeof key; i++)
		key[i] = (uint8_t)i;
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	fs_webhook_sign(&out, key, sizeof key, "msg_1", 1700000000, "{\"a\":1}");
	assert_string_equal(fs_buffer_text(&out), "v1,AMaOha7DUT/0J0JMycRuYOBSvbx3WtwLd2khXXbaVj4=");
}

RUN_CASES(CASE(the_c_library_does_not_matter_with_or_without_its_symbols_or_linked_in),
	  CASE(the_kind_and_three_functions_count_and_their_depth_of_recursion_does_not),
	  CASE(a_lone_name_is_not_shared_between_programs),
	  CASE(stripped_callers_do_not_tie_a_named_function_to_a_build),
	  CASE(an_overflow_is_its_cycle_whichever_frame_comes_first),
	  CASE(template_arguments_and_lambda_numbers_go_and_overloads_stay),
	  CASE(a_lambda_is_blamed_also_where_it_was_inlined_into_its_invoker),
	  CASE(tags_cpu_versions_and_the_lambdas_of_clang_lose_what_differs_between_builds),
	  CASE(a_shared_wrapper_neither_merges_two_bugs_nor_takes_the_title),
	  CASE(a_function_that_only_sounds_like_a_wrapper_merges_nothing),
	  CASE(an_assertion_counts_by_its_expression_and_the_c_librarys_own_checks_not_at_all),
	  CASE(an_uncaught_exception_counts_by_its_type_and_its_plain_hash_is_an_older_agents),
	  CASE(an_oom_kill_is_its_program_with_a_stack_or_without),
	  CASE(the_operators_rules_skip_frames_and_are_named_for_it),
	  CASE(an_overflow_is_the_same_when_it_is_interrupted_short_or_reached_through_another),
	  CASE(a_throw_is_its_type_and_its_site_however_much_of_the_stack_is_known),
	  CASE(fingerprints_are_those_of_the_first_rules),
	  CASE(a_webhook_signature_matches_the_specifications))
