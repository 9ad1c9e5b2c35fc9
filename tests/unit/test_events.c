/* The exceptions of .NET: the event stream, its summary, and the balance of throws that went unheard. */
#include "agent/runtime/dotnet/events/balance.h"
#include "agent/runtime/dotnet/events/rethrows.h"
#include "agent/runtime/dotnet/events/wording.h"
#include "tests/unit/nettrace_support.h"
#include "tests/unit/support.h"

static void summarise(void *summary, const struct fs_throw_event *event)
{
	fs_summary_add(summary, event, true);
}

struct outcome {
	bool failed, has_ended;
	uint64_t heard, unsorted, dropped, merged;
};

/* In a first read of `first` bytes, and then in reads of `step`. */
static struct outcome parse(const uint8_t *data, size_t size, size_t first, size_t step)
{
	FS_AUTO(nettrace) struct fs_nettrace stream = { 0 };
	struct fs_summary summary = { 0 };
	bool failed = false;
	for (size_t at = 0, length = first; at < size && !failed;
	     at += length, length = FS_MIN(step, size - at))
		failed = fs_failed(fs_nettrace_feed(&stream, data + at, length, summarise, &summary));
	struct outcome outcome = { failed,	     stream.has_ended, summary.heard,
				   summary.unsorted, stream.dropped,   0 };
	struct fs_reader reader = { .data = summary.encoded.data, .size = summary.encoded.size };
	for (struct fs_throw_kind kind; fs_summary_next(&reader, &kind);) {
		outcome.merged = FS_MAX(outcome.merged, kind.count);
		assert_true(fs_text_is_clean(kind.type, 2000) && fs_text_is_clean(kind.message, 1000));
	}
	fs_summary_fini(&summary);
	return outcome;
}

TEST(a_stream_reads_the_same_however_it_is_split)
{
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	make_stream(&stream);
	for (size_t at = 1; at <= 2 * stream.size; at++) {
		struct outcome outcome = at <= stream.size
						 ? parse(stream.data, stream.size, at, stream.size)
						 : parse(stream.data, stream.size, 0, at - stream.size);
		assert_true(!outcome.failed && outcome.has_ended);
		assert_true(outcome.heard == 4 && outcome.merged == 2 && outcome.unsorted == 1);
		assert_int_equal(outcome.dropped, 5);
	}
}

TEST(a_cut_stream_gives_its_whole_blocks_and_has_not_ended)
{
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	make_stream(&stream);
	for (size_t size = 0; size < stream.size; size++) {
		struct outcome outcome = parse(stream.data, size, size, size);
		assert_true(!outcome.failed && !outcome.has_ended);
		assert_true(outcome.heard == 0 || outcome.heard == (size == stream.size - 1 ? 4 : 3));
	}
}

TEST(a_damaged_stream_does_no_harm)
{
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	make_stream(&stream);
	uint8_t *copy = fs_arena_alloc(&arena, stream.size, 1);
	require(copy);
	size_t failures = 0;
	for (int round = 0; round < 50000; round++) {
		static const uint8_t edges[] = { 0, 1, 0x7f, 0x80, 0xd8, 0xff };
		memcpy(copy, stream.data, stream.size);
		for (uint32_t changes = 1 + next_random() % 4; changes; changes--)
			copy[next_random() % stream.size] = next_random() % 2
								    ? (uint8_t)next_random()
								    : edges[next_random() % FS_COUNT(edges)];
		failures += parse(copy, stream.size, 0, 1 + next_random() % stream.size).failed;
	}
	assert_in_range(failures, 1000, 49000);
}

TEST(a_block_of_an_absurd_size_is_refused_before_it_arrives)
{
	static const char block[] =
		"Nettrace\x14\0\0\0!FastSerialization.1\5\5\1\2\0\0\0\2\0\0\0\7\0\0\0SPBlock\6\0\0\0\x7f";
	FS_AUTO(nettrace) struct fs_nettrace stream = { 0 };
	assert_fails(fs_nettrace_feed(&stream, block, sizeof block - 1, summarise, NULL), FS_MALFORMED,
		     "offset 32");
}

TEST(types_read_as_in_c_sharp_and_messages_are_whole_characters)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_event_put_type(&text, wide(u"A.B`2[System.Int32,C+D`1[System.String[,][]]]"));
	fs_event_put_message(&text, wide(u"NULL"));
	fs_event_put_message(&text, wide(u" é💳\xd800!"));
	assert_string_equal(fs_buffer_text(&text), "A.B<int, C.D<string[,][]>> é💳\uFFFD!");
}

static void add(struct fs_summary *summary, const char16_t *message, uint64_t top, uint64_t caller)
{
	uint64_t addresses[20] = { DISPATCH, top, [19] = caller };
	fs_summary_add(summary,
		       &(struct fs_throw_event){ wide(u"E"), wide(message), false, (uint8_t *)addresses,
						 FS_COUNT(addresses) },
		       true);
}

TEST(a_summary_is_bounded_and_loses_callers_before_it_loses_sites)
{
	struct fs_summary summary = { 0 };
	for (uint64_t i = 0; i < 5000; i++)
		add(&summary, u"", CHARGE, i);
	assert_int_equal(summary.unsorted, 0);
	for (uint64_t i = 0; i < 5000; i++)
		add(&summary, u"", CHARGE + 1 + i, 0);
	assert_true(summary.heard == 10000 && fs_map_count(&summary.kinds) == 1024);
	assert_int_equal(summary.unsorted, 5000 - (1024 - 257));
	fs_summary_fini(&summary);
}

static const char *name_function(void *context FS_UNUSED, void *process FS_UNUSED, uint64_t address)
{
	if (address == DISPATCH + 1)
		return "System.Runtime.EH.DispatchEx";
	return address == RETHROW + 1 ? "System.Runtime.ExceptionServices.ExceptionDispatchInfo.Throw"
				      : "Shop.Charge";
}

static void note_throws(void *log, void *process FS_UNUSED, const struct fs_heard *heard)
{
	fs_buffer_printf(log, "%s@%x ", heard->message, (unsigned)heard->addresses[0]);
}

TEST(an_await_counts_only_for_an_exception_that_was_never_thrown)
{
	FS_AUTO(buffer) struct fs_buffer log = { 0 };
	struct fs_summary summary = { 0 };
	struct fs_rethrows rethrows = { 0 };
	add(&summary, u"thrown", RETHROW, 1);
	add(&summary, u"thrown", CHARGE, 1);
	add(&summary, u"made", RETHROW, 2);
	fs_rethrows_sift(
		&rethrows, &summary.encoded, FS_HOUR,
		&(struct fs_listener_hooks){ name_function, .on_throws = note_throws, .context = &log },
		NULL);
	assert_string_equal(fs_buffer_text(&log), "thrown@3001 made@2001 ");
	fs_rethrows_fini(&rethrows);
	fs_summary_fini(&summary);
}

/* The counter at `time`, and then a report of what was heard, whole up to 10 before. Gives what was missed.
 */
static uint64_t hear(struct fs_balance *balance, int64_t time, uint32_t counter, uint64_t heard, bool had_gap)
{
	fs_balance_read(balance, counter, time);
	fs_balance_report(balance, &(struct fs_events_report){
					   .heard = heard, .complete = time - 10, .had_gap = had_gap });
	return fs_balance_take(balance);
}

TEST(a_gap_is_told_exactly_once_the_process_is_quiet)
{
	struct fs_balance balance = { .has_base = true };
	uint64_t missed = hear(&balance, 100, 50, 0, true);
	missed += hear(&balance, 110, 1040, 900, false);
	missed += hear(&balance, 120, 2040, 1000, false);
	assert_true(missed <= 40 && fs_balance_is_short(&balance));
	missed += hear(&balance, 130, 2040, 100, false);
	assert_true(missed == 40 && !fs_balance_is_short(&balance));
}

TEST(throws_without_an_event_count_only_in_a_gap)
{
	struct fs_balance balance = { 0 };
	uint32_t base = UINT32_MAX - 100;
	assert_int_equal(hear(&balance, 100, base, 0, true), 0);
	assert_int_equal(hear(&balance, 110, base + 600, 300, false), 0);
	assert_int_equal(hear(&balance, 120, base + 600, 0, false), 0);
	fs_balance_report(&balance, &(struct fs_events_report){ .is_deaf = true, .complete = 200 });
	fs_balance_read(&balance, base + 670, 150);
	assert_int_equal(fs_balance_take(&balance), 70);
	/* By now a session may be open again, and hear these. */
	fs_balance_read(&balance, base + 700, 201);
	assert_int_equal(fs_balance_take(&balance), 0);
}

RUN_CASES(CASE(a_stream_reads_the_same_however_it_is_split),
	  CASE(a_cut_stream_gives_its_whole_blocks_and_has_not_ended), CASE(a_damaged_stream_does_no_harm),
	  CASE(a_block_of_an_absurd_size_is_refused_before_it_arrives),
	  CASE(types_read_as_in_c_sharp_and_messages_are_whole_characters),
	  CASE(a_summary_is_bounded_and_loses_callers_before_it_loses_sites),
	  CASE(an_await_counts_only_for_an_exception_that_was_never_thrown),
	  CASE(a_gap_is_told_exactly_once_the_process_is_quiet),
	  CASE(throws_without_an_event_count_only_in_a_gap))
