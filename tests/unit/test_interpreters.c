/* The parts of the interpreters' plug-ins that need no process: following a chain, and Python's line tables.
 */
#include "agent/runtime/python/internal.h"
#include "tests/unit/support.h"

enum {
	BASE = 0x10000,
	WORDS = 512,
	WORD = 8,
};

static uint64_t words[WORDS];

static uint64_t at(size_t position)
{
	return BASE + position * WORD;
}

static struct fs_chain follow(const struct fs_chain_plan *plan, uint64_t thread, size_t most,
			      fs_chain_words *out)
{
	struct fs_memory memory = { .stack = { BASE, (const uint8_t *)words, sizeof words } };
	struct fs_chain chain;
	assert_true(fs_chain_plan_is_sound(plan));
	assert_ok(fs_chain_follow(plan, &memory, thread, most, out));
	assert_true(fs_chain_view(plan, out->items, out->count, &chain));
	return chain;
}

/* A list of threads {next, ID, frame} from the first word, and frames {previous, value}. */
static const struct fs_chain_plan plan = {
	.anchor = BASE,
	.head = { { FS_HEAD_ANCHOR, 0 }, { FS_HEAD_GIVEN, 2 * WORD } },
	.head_reads = 2,
	.search_word = FS_HEAD_GIVEN,
	.search_key = WORD,
	.link = { { FS_LINK_ADDRESS, 0 }, { FS_LINK_ADDRESS, WORD } },
	.link_reads = 2,
};

static void lay_out(void)
{
	memset(words, 0, sizeof words);
	words[0] = at(10);
	memcpy(&words[10], (uint64_t[]){ at(20), 111, 0 }, sizeof(uint64_t[3]));
	memcpy(&words[20], (uint64_t[]){ 0, 222, at(100) }, sizeof(uint64_t[3]));
	memcpy(&words[100], (uint64_t[]){ at(102), 1, at(104), 2, 0, 3 }, sizeof(uint64_t[6]));
}

static void a_chain_is_that_of_its_thread_and_says_when_it_is_cut(void **state FS_UNUSED)
{
	FS_AUTO(array) fs_chain_words out = { 0 };
	lay_out();
	struct fs_chain chain = follow(&plan, 222, 10, &out);
	assert_int_equal(chain.link_count, 3);
	assert_false(chain.is_cut);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(fs_chain_link(&chain, i)[2], i + 1);
	assert_true(follow(&plan, 222, 2, &out).is_cut);
	assert_int_equal(follow(&plan, 111, 10, &out).link_count, 0);
	assert_int_equal(follow(&plan, 333, 10, &out).head[FS_HEAD_GIVEN], 0);
}

static void cycles_and_wild_pointers_end_a_chain(void **state FS_UNUSED)
{
	FS_AUTO(array) fs_chain_words out = { 0 };
	lay_out();
	words[104] = at(102);
	struct fs_chain chain = follow(&plan, 222, 1000, &out);
	assert_true(chain.is_cut && chain.link_count < 10);
	words[20] = at(10);
	assert_int_equal(follow(&plan, 333, 10, &out).link_count, 0);
	for (int round = 0; round < 200; round++) {
		for (size_t i = 0; i < WORDS; i++)
			words[i] = next_random() % 8 ? at(next_random() % (WORDS + 8)) : next_random();
		assert_true(follow(&plan, words[next_random() % WORDS], 50, &out).link_count <= 50);
	}
}

static void a_plan_may_read_only_from_earlier_words(void **state FS_UNUSED)
{
	struct fs_chain_plan wrong[] = { plan, plan, plan, plan };
	wrong[0].link[1].from = 2;
	wrong[1].head_reads = FS_CHAIN_WORDS_MAX;
	wrong[2].search_word = FS_HEAD_GIVEN + 2;
	wrong[3].link_reads = 0;
	for (size_t i = 0; i < FS_COUNT(wrong); i++)
		assert_false(fs_chain_plan_is_sound(&wrong[i]));
}

static uint32_t line_of(unsigned minor, const uint8_t *bytes, size_t size, int64_t offset)
{
	FS_AUTO(buffer) struct fs_buffer table = { 0 };
	fs_buffer_append(&table, bytes, size);
	return fs_python_line(minor, &table, 100, offset);
}

static void lines_move_both_ways_and_may_be_absent(void **state FS_UNUSED)
{
	/* Each: 2 bytes one line down, 4 bytes 40 further, 2 bytes on no line, 2 bytes 3 lines up. */
	static const uint8_t pairs[] = { 2, 1, 4, 40, 2, 0x80, 2, 0xfd };
	static const uint8_t entries[] = { 0xd8, 0, 4, 0xe9, 0x50, 0x01, 0xf8, 0xf0, 0x07, 0, 1, 2 };
	static const uint32_t lines[] = { 101, 141, 141, 0, 138, 0 };
	for (size_t i = 0; i < FS_COUNT(lines); i++) {
		assert_int_equal(line_of(10, pairs, sizeof pairs, 2 * (int64_t)i), lines[i]);
		assert_int_equal(line_of(11, entries, sizeof entries, 2 * (int64_t)i), lines[i]);
	}
	assert_int_equal(line_of(10, pairs, sizeof pairs, -2), 100);
}

static void a_damaged_line_table_gives_a_line_or_none(void **state FS_UNUSED)
{
	uint8_t bytes[64];
	for (int round = 0; round < 20000; round++) {
		for (size_t i = 0; i < sizeof bytes; i++)
			bytes[i] = (uint8_t)next_random();
		assert_true(line_of(10 + round % 2, bytes, next_random() % sizeof bytes,
				    next_random() % 200) <= INT32_MAX);
	}
}

/* The size of the object at BASE is right for `sound_reads` reads, and vast from then on. */
static bool read_growing(const void *sound_reads, uint64_t address, void *out, size_t size)
{
	if (address == BASE + OBJECT_SIZE && (*(int *)sound_reads)-- <= 0)
		words[OBJECT_SIZE / WORD] = 1 << 20;
	if (!fs_region_read(&(struct fs_region){ BASE, (const uint8_t *)words, sizeof words }, address, out,
			    size))
		memset(out, 'x', size);
	return true;
}

static void a_size_that_changes_between_two_reads_is_still_bounded(void **state FS_UNUSED)
{
	const struct python_layout layout = { .minor = 11, .text = { .ascii = 48 } };
	for (int sound_reads = 0; sound_reads < 3; sound_reads++) {
		for (int is_text = 0; is_text < 2; is_text++) {
			/* A compact ASCII string of 3 characters, whose type is also named "bytes". */
			memcpy(words, (uint64_t[]){ 1, at(100), 3, 0, 0x64 }, sizeof(uint64_t[5]));
			words[103] = at(200);
			words[121] = 1 << 28;
			memcpy(&words[200], "bytes", sizeof "bytes");
			const struct fs_memory memory = { .read = read_growing,
							  .context = &(int){ sound_reads } };
			FS_AUTO(buffer) struct fs_buffer out = { 0 };
			assert_true(is_text ? fs_python_put_text(&layout, &memory, BASE, &out)
					    : fs_python_put_bytes(&memory, BASE, &out));
			assert_true(out.size <= 64 * FS_KIB);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chain_is_that_of_its_thread_and_says_when_it_is_cut),
		cmocka_unit_test(cycles_and_wild_pointers_end_a_chain),
		cmocka_unit_test(a_plan_may_read_only_from_earlier_words),
		cmocka_unit_test(lines_move_both_ways_and_may_be_absent),
		cmocka_unit_test(a_damaged_line_table_gives_a_line_or_none),
		cmocka_unit_test(a_size_that_changes_between_two_reads_is_still_bounded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
