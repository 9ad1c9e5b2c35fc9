/* How the crashes of runtimes other than .NET are grouped. */
#include "aggregator/signature/fingerprint.h"
#include "tests/unit/support.h"

#define HOST "|python3!0x10|python3!main|libc.so.6!0x20"

/* Frames of a "*.py" are Python's, and those of "runpy.py" and "python3" its machinery. */
static struct fs_stack managed(const char *text)
{
	struct fs_stack stack = make_stack(text);
	for (size_t i = 0; i < stack.frame_count; i++) {
		struct fs_frame *frame = (struct fs_frame *)stack.frames[i];
		frame->runtime = fs_ends_with(frame->module, ".py") ? "python" : frame->runtime;
		if (fs_equal(frame->module, "runpy.py") || fs_equal(frame->module, "python3"))
			frame->flags |= FS_FRAME_MACHINERY;
	}
	return stack;
}

static struct fs_crash_facts facts_of(const char *kind, const char *stack)
{
	return (struct fs_crash_facts){ .kind = kind,
					.signal = "",
					.program = "python3",
					.application = "shop",
					.stack = managed(stack) };
}

static struct fs_fingerprint judge(struct fs_crash_facts facts)
{
	struct fs_fingerprint fingerprint = { 0 };
	assert_ok(fs_fingerprint(&arena, &facts, &fingerprint));
	return fingerprint;
}

static struct fs_fingerprint died(const char *kind, const char *stack)
{
	return judge(facts_of(kind, stack));
}

static bool agree(struct fs_fingerprint a, struct fs_fingerprint b)
{
	return fs_hash_equal(&a.hash, &b.hash);
}

TEST(a_name_is_kept_as_its_language_spells_it_and_no_rule_of_c_skips_it)
{
	assert_string_equal(died("panic", "a.py!Cart.<init>" HOST).title, "panic in Cart.<init>");
	assert_string_equal(died("panic", "runpy.py!run|a.py!clone|a.py!serve" HOST).title, "panic in clone");
	assert_false(agree(died("panic", "a.py!get|a.py!serve"), died("panic", "b.py!get|a.py!serve")));
}

TEST(a_native_fault_names_its_caller_and_native_frames_beneath_have_no_say)
{
	struct fs_fingerprint fault =
		died("segfault", "png.so!png_read|python3!0x30|a.py!load|a.py!serve" HOST);
	assert_string_equal(fault.title, "segfault in png_read, called by load");
	assert_true(agree(died("panic", "a.py!load|libuv.so!uv_run" HOST), died("panic", "a.py!load" HOST)));
}

TEST(the_first_trace_with_a_function_of_the_programs_counts)
{
	struct fs_exception thrown[] = { { "ImportError", "", 0, managed("runpy.py!run") },
					 { "KeyError", "", 1, managed("a.py!price|a.py!serve") } };
	struct fs_crash_facts facts = facts_of("unhandled-exception", "libc.so.6!exit" HOST);
	facts.exception = thrown->type;
	facts.exceptions = (struct fs_exceptions){ thrown, FS_COUNT(thrown) };
	assert_string_equal(judge(facts).title, "unhandled-exception KeyError in price");
}

TEST(a_full_heap_is_the_applications_and_a_killing_stays_the_programs)
{
	struct fs_fingerprint full = died("out-of-memory", "a.py!hoard" HOST);
	assert_string_equal(full.title, "out-of-memory in shop, first seen in hoard");
	assert_true(agree(full, died("out-of-memory", "a.py!serve" HOST)));
	struct fs_crash_facts released = facts_of("oom-kill", "libc.so.6!read" HOST);
	released.application = NULL;
	assert_true(agree(judge(released), died("oom-kill", "a.py!hoard" HOST)));
}

TEST(a_panic_that_aborts_meets_the_abort_that_an_older_agent_reports)
{
	const char *stack =
		"libc.so.6!abort|__rust_start_panic|core::panicking::panic_fmt|shop::charge|shop::main";
	struct fs_crash_facts facts = facts_of("panic", stack);
	facts.signal = "SIGABRT";
	((struct fs_frame *)facts.stack.frames[1])->flags = FS_FRAME_MACHINERY;
	struct fs_fingerprint panic = judge(facts), old = died("abort", stack);
	assert_true(panic.plain_count == 1 && fs_hash_equal(panic.plain_hashes, &old.hash));
}

TEST(panics_whose_stacks_end_early_differ_by_their_place)
{
	struct fs_crash_facts one = facts_of("panic", "libc.so.6!raise|libc.so.6!abort");
	one.stack.end = FS_END_NO_RULE;
	struct fs_crash_facts same = one, other = one;
	one.message = "panicked at a.rs:1:2: index 3";
	same.message = "panicked at a.rs:1:2: index 4";
	other.message = "panicked at a.rs:7:2: index 3";
	assert_true(agree(judge(one), judge(same)) && !agree(judge(one), judge(other)));
}

RUN_CASES(CASE(a_name_is_kept_as_its_language_spells_it_and_no_rule_of_c_skips_it),
	  CASE(a_native_fault_names_its_caller_and_native_frames_beneath_have_no_say),
	  CASE(the_first_trace_with_a_function_of_the_programs_counts),
	  CASE(a_full_heap_is_the_applications_and_a_killing_stays_the_programs),
	  CASE(a_panic_that_aborts_meets_the_abort_that_an_older_agent_reports),
	  CASE(panics_whose_stacks_end_early_differ_by_their_place))
