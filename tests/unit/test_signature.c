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
	  CASE(fingerprints_are_those_of_the_first_rules),
	  CASE(a_webhook_signature_matches_the_specifications))
