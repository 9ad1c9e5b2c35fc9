/* The parts of the perf map's reader and of the node plug-in that need no process. */
#include "agent/runtime/node/names.h"
#include "agent/runtime/perfmap/lookahead.h"
#include "tests/unit/support.h"

enum {
	CODE = 0x10000,
	CALLER = CODE + 0x805, /* after a call */
	STACK = 0x70000,
	LINK = 0x7f000, /* the caller's frame pointer */
	WORD = 8,
};

static void a_later_range_ends_all_that_it_touches(void **state FS_UNUSED)
{
	static uint32_t model[1 << 17]; /* the serial at each address */
	struct fs_ranges ranges = { 0 };
	for (uint32_t serial = 1; serial < 30000; serial++) {
		uint32_t size = 1 + next_random() % (serial % 5000 ? 12 : 9000);
		uint64_t start = 1 + next_random() % (FS_COUNT(model) - size - 2);
		for (uint64_t at = start - 1; model[at] && model[at] == model[start]; at--)
			model[at] = 0;
		for (uint64_t at = start + size; model[at] && model[at] == model[start + size - 1]; at++)
			model[at] = 0;
		for (uint64_t at = start; at < start + size; at++)
			model[at] = serial;
		assert_true(fs_ranges_add(&ranges, (struct fs_range){ start, serial, size, 0 }, 1));
	}
	for (uint64_t at = 0; at < FS_COUNT(model); at++) {
		const struct fs_range *range = fs_ranges_find(&ranges, at);
		assert_int_equal(range ? range->serial : 0, model[at]);
	}
	fs_ranges_fini(&ranges);
}

static void only_the_newest_ranges_are_kept(void **state FS_UNUSED)
{
	struct fs_ranges ranges = { 0 };
	const uint64_t count = 2 * (uint64_t)FS_RANGES_MAX;
	for (uint64_t serial = 0; serial < count; serial++)
		assert_true(fs_ranges_add(&ranges, (struct fs_range){ serial, serial, 1, 0 }, 1));
	assert_in_range(ranges.settled.count, FS_RANGES_MAX / 2, FS_RANGES_MAX);
	assert_null(fs_ranges_find(&ranges, 0));
	assert_non_null(fs_ranges_find(&ranges, count - FS_RANGES_MAX / 2));
	fs_ranges_fini(&ranges);
}

struct scene {
	uint8_t code[0x1000];
	struct fs_mapping mapping;
	struct fs_target target;
	struct fs_space space;
};

static struct fs_code_source set_scene(struct scene *scene, const char *code, size_t size)
{
	memset(scene->code, 0xcc, sizeof scene->code);
	memcpy(scene->code, code, size);
	memcpy(scene->code + (CALLER - CODE) - 5, (const uint8_t[]){ 0xe8, 0, 0, 0, 0 }, 5);
	scene->mapping = (struct fs_mapping){ .start = CODE, .end = CODE + sizeof scene->code };
	scene->target = (struct fs_target){ .mappings = { &scene->mapping, 1, 1 } };
	scene->space = (struct fs_space){ .memory.stack = { CODE, scene->code, sizeof scene->code } };
	return (struct fs_code_source){ &scene->target, &scene->space };
}

/* A frame's words, of which the last is its return address, and its registers at one instruction. */
struct moment {
	unsigned offset, words;
	bool is_linked;
};

static void assert_finds_caller(const struct fs_code_source *source, enum fs_convention convention,
				struct moment moment)
{
	const uint64_t stack[] = { 1, 1, LINK, CALLER, 1 };
	struct fs_memory memory = { .stack = { STACK, (const uint8_t *)stack, sizeof stack } };
	struct fs_registers registers = { .known = UINT32_MAX };
	registers.value[FS_REGISTER_IP] = CODE + moment.offset;
	registers.value[FS_REGISTER_SP] = STACK + WORD * (4 - moment.words);
	registers.value[FS_REGISTER_FP] = moment.is_linked ? STACK + 2 * WORD : LINK;
	registers.value[2] = CALLER; /* rcx */
	struct fs_stepping stepping = { .memory = &memory, .registers = &registers, .is_interrupted = true };
	struct fs_way_out way = fs_look_ahead(&(struct fs_lookahead){
		*source, convention, CODE + moment.offset, true, { CODE, CODE + 0x800 } });
	assert_true(fs_way_out_take(&way, source, true, &stepping));
	assert_int_equal(registers.value[FS_REGISTER_IP], CALLER);
	assert_int_equal(registers.value[FS_REGISTER_FP], LINK);
}

static void the_caller_is_found_at_each_instruction(void **state FS_UNUSED)
{
	/* push rbp; mov rbp, rsp; push rsi; push rdi; call rax; leave; pop rcx; push rcx; ret */
	static const char code[] = "\x55\x48\x89\xe5\x56\x57\xff\xd0\xc9\x59\x51\xc3";
	static const struct moment moments[] = { { 0, 1, false }, { 1, 2, false },  { 4, 2, true },
						 { 5, 3, true },  { 6, 4, true },   { 8, 4, true },
						 { 9, 1, false }, { 10, 0, false }, { 11, 1, false } };
	struct scene scene;
	struct fs_code_source source = set_scene(&scene, code, sizeof code - 1);
	for (enum fs_convention convention = 0; convention <= FS_CONVENTION_V8_GENERATED; convention++)
		for (size_t i = 0; i < FS_COUNT(moments); i++)
			assert_finds_caller(&source, convention, moments[i]);
}

static void arguments_may_be_dropped_by_way_of_another_register(void **state FS_UNUSED)
{
	/* leave; pop rcx; lea rsp, [r15+8]; push rcx; ret */
	static const char code[] = "\xc9\x59\x49\x8d\x67\x08\x51\xc3";
	static const struct moment moments[] = {
		{ 0, 4, true }, { 1, 1, false }, { 2, 0, false }, { 6, 0, false }, { 7, 1, false }
	};
	struct scene scene;
	struct fs_code_source source = set_scene(&scene, code, sizeof code - 1);
	for (size_t i = 0; i < FS_COUNT(moments); i++)
		assert_finds_caller(&source, FS_CONVENTION_V8_BUILTIN, moments[i]);
}

static void a_return_address_must_follow_a_call(void **state FS_UNUSED)
{
	struct scene scene;
	struct fs_code_source source = set_scene(&scene, "\xc3", 1);
	const uint64_t word = CALLER + 1;
	struct fs_memory memory = { .stack = { STACK, (const uint8_t *)&word, sizeof word } };
	struct fs_registers registers = { .value[FS_REGISTER_SP] = STACK, .known = UINT32_MAX };
	struct fs_stepping stepping = { .memory = &memory, .registers = &registers };
	struct fs_way_out way = fs_way_out_bare();
	assert_false(fs_way_out_take(&way, &source, true, &stepping));
	assert_int_equal(stepping.end, FS_END_CORRUPT);
}

static void looking_ahead_ends_on_any_bytes(void **state FS_UNUSED)
{
	struct scene scene;
	struct fs_code_source source = set_scene(&scene, "\xeb\xfe", 2);
	struct fs_lookahead lookahead = { source, FS_CONVENTION_C, CODE, true, { CODE, scene.mapping.end } };
	assert_int_equal(fs_look_ahead(&lookahead).ip.kind, FS_TERM_UNKNOWN);
	for (unsigned round = 0; round < 30; round++) {
		for (size_t i = 0; i < sizeof scene.code; i++)
			scene.code[i] = (uint8_t)next_random();
		lookahead.convention = round % 3;
		for (lookahead.address = CODE; lookahead.address <= scene.mapping.end; lookahead.address++)
			assert_false(fs_look_ahead(&lookahead).was_unreadable);
	}
}

static void assert_frame(const struct fs_frame *frame, const char *expected)
{
	char text[256];
	snprintf(text, sizeof text, "%s|%s|%s|%u|%u", frame->function, frame->module, frame->file,
		 frame->line, frame->flags);
	assert_string_equal(text, expected);
}

static void a_function_of_nodes_has_one_name_in_every_tier(void **state FS_UNUSED)
{
	static const char *const cases[][2] = {
		{ "JS:~add /srv/cart.js:3:9", "add|cart.js|/srv/cart.js|3|0" },
		{ "JS:^add /srv/cart.js:3:9", "add|cart.js|/srv/cart.js|3|0" },
		{ "LazyCompile:*add file:///srv/cart.js:3", "add|cart.js|/srv/cart.js|3|0" },
		{ "JS:*get total /my shop/a.js:4:1", "get total|a.js|/my shop/a.js|4|0" },
		{ "Eval:~ /srv/a.js:1:1", "<anonymous:1>|a.js|/srv/a.js|1|0" },
		{ "JS:~emit node:events:467:44", "emit|node:events|node:events|467|1" },
		{ "JS:*get x node:internal/url:5:1", "get x|node:internal/url|node:internal/url|5|1" },
		{ "JS:mix-liftoff", "mix|[node]||0|0" },
		{ "RegExp:secret", "[regular expression]|[node]||0|1" },
		{ ":", "<anonymous>|[node]||0|0" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		FS_AUTO(free) char *text = strdup(cases[i][0]);
		struct fs_frame frame = { 0 };
		fs_node_dialect.parse(text, &frame);
		assert_frame(&frame, cases[i][1]);
	}
}

static void each_form_of_a_line_in_an_errors_stack_is_read(void **state FS_UNUSED)
{
	static const char *const cases[][2] = {
		{ "    at Cart.add [as put] (/srv (old)/cart.js:3:9)",
		  "Cart.add|cart.js|/srv (old)/cart.js|3|0" },
		{ "    at async pay (file:///srv/a.mjs:7:1)", "pay|a.mjs|/srv/a.mjs|7|0" },
		{ "    at async /srv/a.js:7:1", "<anonymous>|a.js|/srv/a.js|7|0" },
		{ "    at Object.<anonymous> (/srv/a.js:1:1)", "<anonymous>|a.js|/srv/a.js|1|0" },
		{ "    at Array.map (<anonymous>)", "Array.map|[node]||0|1" },
		{ "    at eval (eval at f (/srv/a.js:1:2), <anonymous>:1:1)", "eval|[node]||0|0" },
		{ "    at ", "<anonymous>|[node]||0|1" },
	};
	struct fs_frame frame;
	for (size_t i = 0; i < FS_COUNT(cases); i++) {
		FS_AUTO(free) char *text = strdup(cases[i][0]);
		assert_true(fs_node_parse_trace_line(text, &frame));
		assert_frame(&frame, cases[i][1]);
	}
	assert_false(fs_node_parse_trace_line((char[]){ "TypeError: at once" }, &frame));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_later_range_ends_all_that_it_touches),
		cmocka_unit_test(only_the_newest_ranges_are_kept),
		cmocka_unit_test(the_caller_is_found_at_each_instruction),
		cmocka_unit_test(arguments_may_be_dropped_by_way_of_another_register),
		cmocka_unit_test(a_return_address_must_follow_a_call),
		cmocka_unit_test(looking_ahead_ends_on_any_bytes),
		cmocka_unit_test(a_function_of_nodes_has_one_name_in_every_tier),
		cmocka_unit_test(each_form_of_a_line_in_an_errors_stack_is_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
