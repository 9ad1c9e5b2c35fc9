/* How the crashes and throws of .NET are grouped. */
#include "aggregator/signature/crash.h"
#include "proto/stacks.h"
#include "tests/unit/support.h"

#define SHOP "Shop.dll!Shop."
#define CORE "System.Private.CoreLib.dll!System."
#define ABORT "libc.so.6!raise|libc.so.6!abort|libcoreclr.so!0x10|libcoreclr.so!0x20|"
#define HOST "|libcoreclr.so!0x30|libhostpolicy.so!0x40|libhostfxr.so!0x50|Shop!0x60|libc.so.6!0x70"
#define MAIN "|" SHOP "Program.Main" HOST
#define POOL "|" CORE "Threading.ThreadPoolWorkQueue.Dispatch|libcoreclr.so!0x80|libc.so.6!start_thread"
#define RETHROWN ABORT CORE "Runtime.ExceptionServices.ExceptionDispatchInfo.Throw" POOL
#define INVALID "System.InvalidOperationException"
#define AGGREGATE "System.AggregateException"

struct thrown {
	const char *type, *trace; /* the trace may be NULL */
	uint32_t depth;
};

#define THROWN(...) ((const struct thrown[]){ __VA_ARGS__, { 0 } })

static Fs__Stack *encode(struct fs_frame_table *table, const char *text)
{
	struct fs_stack stack = make_stack(text);
	Fs__Stack *message = NULL;
	assert_ok(fs_stack_encode(table, &stack, &message));
	require(message);
	return message;
}

static void add_exception(Fs__Crash *crash, struct fs_frame_table *table, const struct thrown *thrown)
{
	Fs__Exception *exception;
	require(FS_MESSAGE_NEW(&arena, exception, exception));
	exception->type = thrown->type;
	exception->depth = thrown->depth;
	exception->stack = thrown->trace ? encode(table, thrown->trace) : NULL;
	*(crash->exception ? &crash->inner_exceptions[crash->n_inner_exceptions++] : &crash->exception) =
		exception;
}

static Fs__Crash *make_crash(const char *kind, const char *stack, const struct thrown *thrown)
{
	FS_AUTO(frame_table) struct fs_frame_table table = { .arena = &arena };
	Fs__Crash *crash;
	Fs__Thread *thread;
	require(FS_MESSAGE_NEW(&arena, crash, crash) && FS_MESSAGE_NEW(&arena, crash->workload, workload) &&
		FS_MESSAGE_NEW(&arena, thread, thread) && FS_ARENA_NEW(&arena, crash->threads, 1) &&
		FS_ARENA_NEW(&arena, crash->inner_exceptions, 8));
	crash->kind = kind;
	crash->program = "dotnet";
	crash->workload->service = "shop";
	crash->threads[crash->n_threads++] = thread;
	thread->crashed = true;
	thread->stack = encode(&table, stack);
	thread->n_places = thread->stack->n_frames;
	for (; thrown && thrown->type; thrown++)
		add_exception(crash, &table, thrown);
	assert_ok(fs_frame_table_export(&table, &crash->frames, &crash->n_frames));
	return crash;
}

static struct fs_fingerprint judge(const Fs__Crash *crash)
{
	struct fs_fingerprint fingerprint = { 0 };
	assert_ok(fs_crash_fingerprint(&arena, NULL, crash, &fingerprint));
	return fingerprint;
}

static struct fs_fingerprint died(const char *kind, const char *stack)
{
	return judge(make_crash(kind, stack, NULL));
}

static struct fs_fingerprint unhandled(const char *stack, const struct thrown *thrown)
{
	return judge(make_crash("unhandled-exception", stack, thrown));
}

static struct fs_fingerprint threw(const char *trace)
{
	return unhandled(RETHROWN, THROWN({ .type = INVALID, trace }));
}

static bool agree(struct fs_fingerprint a, struct fs_fingerprint b)
{
	return fs_hash_equal(&a.hash, &b.hash);
}

static const char *blamed(const char *trace)
{
	return threw(trace).title + strlen("unhandled-exception " INVALID " in ");
}

TEST(an_exception_is_its_type_and_one_method_whoever_called_that)
{
	struct fs_fingerprint charge = threw(SHOP "Till.Charge|" SHOP "Till.Pay|" SHOP "Program.Main");
	assert_string_equal(charge.title, "unhandled-exception " INVALID " in Shop.Till.Charge");
	assert_true(agree(charge, threw(CORE "Runtime.EH.DispatchEx|" SHOP "Till.Charge")));
	assert_true(agree(charge, unhandled(ABORT SHOP "Till.Charge" MAIN, THROWN({ .type = INVALID }))));
	assert_false(agree(charge, threw(SHOP "Till.Refund|" SHOP "Till.Pay|" SHOP "Program.Main")));
	assert_false(
		agree(charge, unhandled(RETHROWN, THROWN({ .type = "Shop.Declined", SHOP "Till.Charge" }))));
	assert_false(agree(threw("Shop.dll!Program.Main"), threw("Mail.dll!Program.Main")));
	assert_string_equal(charge.stack.frames[charge.guilty]->function, "Shop.Till.Charge");
}

TEST(the_framework_generated_code_and_wrappers_are_passed_over)
{
	static const char *const passed[] = {
		CORE "ThrowHelper.ThrowKeyNotFoundException<T>",
		"System.Linq.dll!System.Linq.Enumerable.First<TSource>",
		"Microsoft.Extensions.Options.dll!Microsoft.Extensions.Options.OptionsFactory<TOptions>."
		"Create",
		"Shop.dll!System.Collections.Generic.List<T>.Add",
		"Shop.dll!<PrivateImplementationDetails>.ThrowSwitchExpressionException",
		"[dynamic]!lambda_method12",
		"Shop.dll![P/Invoke stub]",
		SHOP "ThrowHelper.Invalid",
		SHOP "Guard.NotNull<T>",
		SHOP "Guard<TKey, TValue>.NotNull",
		SHOP "Till.ThrowIfClosed",
		"Shop.dll!Ensure.That",
	};
	for (size_t i = 0; i < FS_COUNT(passed); i++)
		assert_string_equal(blamed(fs_arena_printf(&arena, "%s|" SHOP "Till.Charge", passed[i])),
				    "Shop.Till.Charge");
}

TEST(the_names_of_c_sharp_stay_whole_and_meet_no_rule_for_c)
{
	static const char *const names[] = { "Shop.Program.Main.<lambda>",
					     "Shop.Cart<T>.Add<TItem>",
					     "Shop.Guard.Scanner.Run",
					     "Shop.Dice.Throwing",
					     "Shop.Till.Check.<lambda>",
					     "Shop.Order.Abort",
					     "Shop.Log.printf",
					     "Shop.Codec.avx2",
					     "Microsoft.Extensions.DependencyInjection.ShopSetup.AddShop",
					     ">.<<." };
	for (size_t i = 0; i < FS_COUNT(names); i++)
		assert_string_equal(blamed(fs_arena_printf(&arena, "Shop.dll!%s" MAIN, names[i])), names[i]);
}

TEST(a_mere_wrapper_is_its_inner_exception_and_another_is_not)
{
	struct fs_fingerprint charge = threw(SHOP "Till.Charge");
	assert_true(agree(
		charge, unhandled(ABORT CORE "Threading.Tasks.Task.Wait" MAIN,
				  THROWN({ .type = AGGREGATE, SHOP "Program.Main" },
					 { .type = "System.TypeInitializationException", SHOP "Till.Pay", 1 },
					 { .type = INVALID, SHOP "Till.Charge", 2 },
					 { .type = "Shop.Cause", SHOP "Bank.Ask", 3 },
					 { .type = "Shop.Other", SHOP "Till.Refund", 1 }))));
	assert_true(agree(charge, unhandled(RETHROWN, THROWN({ .type = AGGREGATE, SHOP "Till.Charge" },
							     { .type = INVALID, CORE "IO.File.Open", 1 }))));
	assert_string_equal(unhandled(RETHROWN, THROWN({ .type = AGGREGATE, SHOP "Till.Pay" })).title,
			    "unhandled-exception " AGGREGATE " in Shop.Till.Pay");
}

TEST(without_a_method_of_the_programs_the_framework_is_blamed_and_never_the_host)
{
	const char *trace = CORE "Runtime.EH.DispatchEx|" CORE "ThrowHelper.Throw|" CORE "IO.Pipe.Flush";
	assert_string_equal(blamed(trace), "System.IO.Pipe.Flush");
	assert_string_equal(died("abort", ABORT CORE "Environment.FailFast|" CORE "IO.Pipe.Flush" HOST).title,
			    "abort in System.IO.Pipe.Flush");
	assert_string_equal(died("abort", ABORT CORE "Environment.FailFast" HOST).title, "abort in shop");
	Fs__Crash *mail = make_crash("unhandled-exception", RETHROWN, THROWN({ .type = INVALID, trace }));
	mail->workload->service = "mail";
	assert_false(agree(threw(trace), judge(mail)));
}

TEST(a_full_heap_is_its_program_whichever_method_met_it)
{
	const char *type = "System.OutOfMemoryException";
	struct fs_fingerprint hoard = unhandled(RETHROWN, THROWN({ .type = type, SHOP "Cache.Hoard" }));
	assert_string_equal(hoard.title, "unhandled-exception System.OutOfMemoryException in shop, "
					 "first seen in Shop.Cache.Hoard");
	assert_true(agree(hoard, unhandled(ABORT SHOP "Till.Pay" MAIN, THROWN({ .type = type }))));
	Fs__Crash *mail =
		make_crash("unhandled-exception", RETHROWN, THROWN({ .type = type, SHOP "Cache.Hoard" }));
	mail->workload->service = "mail";
	assert_false(agree(hoard, judge(mail)));
}

TEST(native_code_counts_with_the_method_that_called_it)
{
	struct fs_fingerprint poke =
		died("segfault", "libx.so!poke|Shop.dll![P/Invoke stub]|" SHOP "Till.Pay" MAIN);
	assert_string_equal(poke.title, "segfault in poke, called by Shop.Till.Pay");
	assert_true(agree(poke, died("segfault", ABORT "libx.so!poke|" SHOP "Till.Pay" POOL)));
	assert_false(agree(poke, died("segfault", "libx.so!peek|" SHOP "Till.Pay" MAIN)));
	assert_false(agree(poke, died("segfault", "libx.so!poke|" SHOP "Till.Refund" MAIN)));
	assert_string_equal(
		died("segfault", "libc.so.6!strlen|libSystem.Native.so!0x9|" SHOP "Till.Pay" MAIN).title,
		"segfault in Shop.Till.Pay");
	assert_string_equal(died("abort", ABORT "libx.so!codec_abort" POOL).title, "abort in codec_abort");
}

TEST(a_fault_is_the_same_whether_or_not_the_runtime_made_an_exception_of_it)
{
	const char *stack = ABORT SHOP "Till.Pay" MAIN;
	assert_true(agree(
		died("segfault", stack),
		judge(make_crash("segfault", stack, THROWN({ .type = "System.AccessViolationException" })))));
}

static struct fs_fingerprint overflow(const char *tip, const char *cycle)
{
	return died("stack-overflow",
		    fs_arena_printf(&arena, ABORT "%s%s" SHOP "Site.Serve" POOL, tip, repeated(cycle, 700)));
}

#define IF SHOP "C.If|"
#define ELSE SHOP "C.Else|"
#define BLOCK SHOP "C.Block|"
#define START CORE "Runtime.CompilerServices.AsyncMethodBuilderCore.Start<T>|"

TEST(an_overflow_is_the_programs_methods_in_its_cycle)
{
	struct fs_fingerprint plain = overflow("", IF ELSE BLOCK);
	assert_string_equal(plain.title, "stack-overflow in Shop.C.Block, Shop.C.Else, Shop.C.If");
	assert_true(agree(plain, overflow(CORE "String.Concat|" SHOP "C.Emit|" BLOCK, IF ELSE BLOCK)));
	assert_true(agree(plain,
			  overflow("", ELSE CORE "Linq.Select.MoveNext|[dynamic]!lambda_method3|" BLOCK IF)));
	assert_true(agree(plain, overflow(START, IF START IF ELSE BLOCK)));
	assert_false(agree(plain, overflow("", IF ELSE SHOP "C.While|")));
	assert_string_equal(overflow("", CORE "Xml.Read|" CORE "Xml.ReadChild|").title,
			    "stack-overflow in Shop.Site.Serve");
}

#define AWAITED(method) SHOP method "|" START SHOP method "|"

TEST(an_overflow_without_recursion_is_not_blamed_on_the_async_calls_that_led_there)
{
	const char *title = "stack-overflow in Shop.Codec.Unpack";
	assert_string_equal(died("stack-overflow",
				 ABORT SHOP "Codec.Unpack|" AWAITED("Program.Main") SHOP "Program.Main" HOST)
				    .title,
			    title);
	const char *layers = "";
	for (int i = 0; i < 12; i++)
		layers = fs_arena_printf(&arena, "%s" AWAITED("Layer%d.Invoke"), layers, i, i);
	assert_string_equal(
		died("stack-overflow",
		     fs_arena_printf(&arena, ABORT SHOP "Codec.Unpack|%s" SHOP "Site.Serve" POOL, layers))
			.title,
		title);
}

TEST(a_throw_is_its_type_and_the_programs_method)
{
	struct fs_stack stack = make_stack("libcoreclr.so!0x10|" CORE "ThrowHelper.ThrowKeyNotFound|" SHOP
					   "Guard.Has|" SHOP "Cart<T>.Find.<lambda>" MAIN);
	struct fs_fingerprint fingerprint = { 0 };
	assert_ok(fs_throw_fingerprint(&arena, NULL, INVALID, &stack, &fingerprint));
	assert_string_equal(fingerprint.title, INVALID " in Shop.Cart<T>.Find.<lambda>");
}

static void assert_refused(const Fs__Crash *crash, const char *words)
{
	struct fs_fingerprint fingerprint;
	assert_fails(fs_crash_fingerprint(&arena, NULL, crash, &fingerprint), FS_MALFORMED, words);
}

static Fs__Crash *make_nested(uint32_t depth)
{
	return make_crash("unhandled-exception", RETHROWN,
			  THROWN({ .type = AGGREGATE, SHOP "Till.Pay" },
				 { .type = INVALID, SHOP "Till.Charge", depth }));
}

TEST(exceptions_that_do_not_fit_their_crash_are_refused)
{
	assert_refused(make_nested(0), "no exception holds");
	assert_refused(make_nested(2), "no exception holds");
	assert_refused(make_nested(UINT32_MAX), "no exception holds");
	Fs__Crash *orphan = make_nested(1), *short_of_frames = make_nested(1), *crowd = make_nested(1);
	orphan->exception = NULL;
	assert_refused(orphan, "outer one");
	short_of_frames->n_frames--;
	assert_refused(short_of_frames, "uses frame");

	Fs__Exception *inner = crowd->inner_exceptions[0];
	require(FS_ARENA_NEW(&arena, crowd->inner_exceptions, FS_INNER_EXCEPTIONS_MAX + 1));
	for (crowd->n_inner_exceptions = 0; crowd->n_inner_exceptions <= FS_INNER_EXCEPTIONS_MAX;)
		crowd->inner_exceptions[crowd->n_inner_exceptions++] = inner;
	assert_refused(crowd, "at most");
}

RUN_CASES(CASE(an_exception_is_its_type_and_one_method_whoever_called_that),
	  CASE(the_framework_generated_code_and_wrappers_are_passed_over),
	  CASE(the_names_of_c_sharp_stay_whole_and_meet_no_rule_for_c),
	  CASE(a_mere_wrapper_is_its_inner_exception_and_another_is_not),
	  CASE(without_a_method_of_the_programs_the_framework_is_blamed_and_never_the_host),
	  CASE(a_full_heap_is_its_program_whichever_method_met_it),
	  CASE(native_code_counts_with_the_method_that_called_it),
	  CASE(a_fault_is_the_same_whether_or_not_the_runtime_made_an_exception_of_it),
	  CASE(an_overflow_is_the_programs_methods_in_its_cycle),
	  CASE(an_overflow_without_recursion_is_not_blamed_on_the_async_calls_that_led_there),
	  CASE(a_throw_is_its_type_and_the_programs_method),
	  CASE(exceptions_that_do_not_fit_their_crash_are_refused))
