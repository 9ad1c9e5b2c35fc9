/* The parts of the JVM's plug-in that need no process. */
#include "agent/runtime/jvm/internal.h"
#include "agent/runtime/jvm/loops.h"
#include "tests/unit/support.h"

enum {
	BASE = 0x10000,
	WORDS = 4096,
};

static struct fs_memory memory_of(const void *data, size_t size)
{
	return (struct fs_memory){ .stack = { BASE, data, size } };
}

TEST(packed_integers_are_read_in_both_formats_and_fail_for_good)
{
	uint8_t bytes[64] = { 5, 200, 3, 3, 0, 7 };
	struct fs_memory memory = memory_of(bytes, sizeof bytes);
	struct fs_jvm_stream old = { &memory, BASE, .version = 17 }, new = { &memory, BASE, .version = 25 };
	assert_int_equal(fs_jvm_stream_unsigned(&old), 5);
	assert_int_equal(fs_jvm_stream_unsigned(&old), 200 + 3 * 64);
	assert_int_equal(fs_jvm_stream_signed(&old), -2);
	assert_int_equal(fs_jvm_stream_unsigned(&new), 4);
	assert_int_equal(fs_jvm_stream_unsigned(&new), 199 + 2 * 64);
	assert_int_equal(fs_jvm_stream_signed(&new), 1);
	assert_int_equal(fs_jvm_stream_unsigned(&new) + fs_jvm_stream_unsigned(&new), 0);
	assert_true(new.failed);
	old.address = BASE + sizeof bytes;
	assert_int_equal(fs_jvm_stream_unsigned(&old), 0);
	assert_true(old.failed);
}

TEST(the_return_address_is_found_at_each_instruction_of_a_method)
{
	static const struct {
		const char *bytes;
		size_t size;
		struct fs_jvm_shape before;
	} method[] = {
		{ "\x89\x84\x24\x00\xc0\xfe\xff", 7, { 0, false } }, /* the probe of the stack */
		{ "\x55", 1, { 0, false } },
		{ "\x48\x83\xec\x20", 4, { 8, true } },
		{ "\x48\x8b\xc6", 3, { 40, true } },
		{ "\x48\x83\xc4\x20", 4, { 40, true } },
		{ "\x5d", 1, { 8, true } },
		{ "\x49\x3b\x67\x28", 4, { 0, false } }, /* the poll */
		{ "\x0f\x87\x01\x00\x00\x00", 6, { 0, false } },
		{ "\xc3", 1, { 0, false } },
	};
	const uint32_t frame_size = 48;
	uint8_t code[FS_JVM_AROUND + FS_JVM_PROLOGUE_MAX] = { 0 };
	for (size_t i = 0, at = FS_JVM_AROUND; i < FS_COUNT(method); at += method[i++].size)
		memcpy(code + at, method[i].bytes, method[i].size);
	struct fs_jvm_prologue prologue = fs_jvm_find_prologue(code + FS_JVM_AROUND, frame_size);
	for (size_t i = 0, at = 0; i < FS_COUNT(method); at += method[i++].size) {
		struct fs_jvm_code around;
		memcpy(around.bytes, code + at, sizeof around.bytes);
		struct fs_jvm_shape shape = fs_jvm_shape_at(&around, (int64_t)at, prologue, frame_size);
		assert_int_equal(shape.depth, method[i].before.depth);
		assert_int_equal(shape.has_saved_fp, method[i].before.has_saved_fp);
	}
}

TEST(only_code_that_goes_round_with_a_poll_is_in_its_loop)
{
	static const uint8_t code[] = {
		0xeb, 0x05,	  /* 0: into the loop */
		0x41, 0x85, 0x02, /* 2: the poll */
		0x7d, 0x06,	  /* 5: out of it */
		0xff, 0xc0,	  /* 7: an inner loop without a poll */
		0x7c, 0xfc,	  /* 9 */
		0xeb, 0xf5,	  /* 11: to the poll */
		0xff, 0xd0,	  /* 13: a call */
		0x90,		  /* 15 */
		0xeb, 0xee,	  /* 16: the caller's own loop */
	};
	struct fs_memory memory = memory_of(code, sizeof code);
	struct fs_jvm_body body = { &memory, BASE, BASE + sizeof code, (const int32_t[]){ -1, 2, 15 }, 3 };
	static const size_t cases[][2] = { { 0, 3 },  { 5, 1 },	 { 7, 1 }, { 9, 1 },
					   { 11, 1 }, { 13, 3 }, { 16, 3 } };
	for (size_t i = 0; i < FS_COUNT(cases); i++)
		assert_int_equal(fs_jvm_find_loop(&body, BASE + cases[i][0]), cases[i][1]);
}

static uint64_t random_address(void)
{
	return BASE + (uint64_t)(next_random() % WORDS) * WORD;
}

/* Mostly pointers into itself and small numbers, so that the readers get far. */
static void scramble(uint64_t words[static WORDS])
{
	for (size_t i = 0; i < WORDS; i++) {
		uint32_t choice = next_random() % 10;
		words[i] = choice < 6	? random_address()
			   : choice < 9 ? next_random() % 300
					: (uint64_t)next_random() << 32 | next_random();
	}
}

static uint64_t find_any_symbol(const void *context FS_UNUSED, const char *name FS_UNUSED)
{
	return random_address();
}

static void make_layout(struct jvm *vm)
{
	static const uint8_t widths[] = { 1, 2, 8, 8, 8, 8 };
	for (size_t key = 0; key < KEYS_ALL; key++) {
		vm->layout.at[key] =
			key <= VM_MIRROR_CLASS ? random_address() : (uint64_t)(next_random() % 8 + 1) * WORD;
		vm->layout.width[key] =
			key < KEYS_REQUIRED || next_random() % 2 ? widths[next_random() % 6] : 0;
	}
	vm->layout.version = 17 + next_random() % 9;
	vm->knowledge = LAYOUT_KNOWN;
	vm->has_started = vm->wants_lines = vm->flags.polls_in_all_loops = true;
	vm->flags.compresses_oops = next_random() % 2;
	vm->heaps[vm->heap_count++] = (struct code_heap){ BASE, BASE + WORDS * WORD, random_address(), 6 };
	vm->interpreter = (struct fs_span){ BASE, BASE + WORDS };
}

TEST(every_reader_ends_on_a_damaged_vm)
{
	static uint64_t words[WORDS];
	struct fs_space space = { .memory = memory_of(words, sizeof words) };
	for (size_t round = 0; round < 300; round++) {
		scramble(words);
		struct jvm vm = { .space = &space,
				  .library = { &space.memory, .find_symbol = find_any_symbol } };
		assert_int_not_equal(fs_jvm_layout_read(&vm.library, &vm.layout), LAYOUT_KNOWN);
		make_layout(&vm);
		for (size_t i = 0; i < 50; i++) {
			struct fs_registers registers = { .known = UINT32_MAX };
			for (size_t number = 0; number < FS_COUNT(registers.value); number++)
				registers.value[number] = random_address();
			fs_jvm_step(&vm, &(struct fs_stepping){ &space.memory, &registers,
								.is_interrupted = i % 2 });
			const struct method *method = fs_jvm_method_at(&vm, random_address(), 0);
			if (method)
				fs_jvm_method_site(&vm, method, 0, false, 0);
			FS_AUTO(buffer) struct fs_buffer text = { 0 };
			fs_jvm_put_string(&vm, random_address(), &text);
			fs_jvm_field_offset(&vm, random_address(), "value");
			fs_jvm_read_exceptions(&vm, random_address());
			struct fs_jvm_body body = { &space.memory, BASE, BASE + sizeof words,
						    (const int32_t[]){ 64 }, 1 };
			fs_jvm_find_loop(&body, random_address());
			struct fs_jvm_code code = fs_jvm_code_at(&vm, random_address());
			fs_jvm_find_prologue(code.bytes, next_random() % 64);
			fs_jvm_shape_at(&code, 1, (struct fs_jvm_prologue){ 0 }, next_random() % 64);
			fs_jvm_forwards_exception(&code, &(struct fs_jvm_shape){ 0 });
		}
		fs_jvm_exception_behind_halt(&vm);
		fs_jvm_forget(&vm);
	}
}

TEST(the_application_is_the_first_word_that_is_no_option)
{
	static const char *const cases[][3] = {
		{ "java -Xmx1g -cp a:b shop.Main x ", "shop.Main", "" },
		{ "java --add-opens a/b=c -jar /srv/web-shop-2.1-rc1.jar ", "web-shop", "2.1-rc1" },
		{ "java -p mods -m shop/shop.Main ", "shop.Main", "" },
		{ "java --source 21 tools/Report.java ", "Report", "" },
		{ "java @options shop.Main ", "", "" },
		{ "java -cp a shop.Ma", "", "" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		char *line = fs_arena_strdup(&arena, cases[i][0]);
		struct fs_space space = { .command_line = { 0, (const uint8_t *)line, strlen(line) } };
		while (line)
			strsep(&line, " ");
		struct fs_application application = { 0 };
		fs_jvm_describe(&(struct jvm){ .space = &space }, &(struct fs_target){ .program = "java" },
				&application);
		assert_string_equal(application.name, cases[i][1]);
		assert_string_equal(application.release, cases[i][2]);
	}
}

RUN_CASES(CASE(packed_integers_are_read_in_both_formats_and_fail_for_good),
	  CASE(the_return_address_is_found_at_each_instruction_of_a_method),
	  CASE(only_code_that_goes_round_with_a_poll_is_in_its_loop), CASE(every_reader_ends_on_a_damaged_vm),
	  CASE(the_application_is_the_first_word_that_is_no_option))
