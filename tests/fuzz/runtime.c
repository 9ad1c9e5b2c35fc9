/* What the plug-ins read of a process: its runtime's structures, its generated code, and what it writes. */
#include "agent/runtime/dotnet/assembly/il_map.h"
#include "agent/runtime/dotnet/code_x86_64.h"
#include "agent/runtime/dotnet/events/summary.h"
#include "agent/runtime/go/binary.h"
#include "agent/runtime/jvm/code_x86_64.h"
#include "agent/runtime/jvm/loops.h"
#include "agent/runtime/jvm/stream.h"
#include "agent/runtime/node/names.h"
#include "agent/runtime/perfmap/lookahead.h"
#include "agent/runtime/python/internal.h"
#include "tests/fuzz/scenes.h"
#include "tests/unit/nettrace_support.h"

enum {
	BASE = 0x10000,
	PAGE = 4096,
};

/* The input at BASE, and zeros to the end of its page. */
static struct fs_memory memory_of(const uint8_t *data, size_t size)
{
	size_t whole = size + PAGE - size % PAGE;
	uint8_t *pages = fs_arena_alloc(&fuzz_arena, whole, 1);
	fuzz_require(pages);
	memcpy(pages, data, size);
	return (struct fs_memory){ .stack = { BASE, pages, whole } };
}

static void summarise(void *summary, const struct fs_throw_event *event)
{
	fs_summary_add(summary, event, true);
}

static void read_summary(const uint8_t *data, size_t size)
{
	struct fs_reader encoded = { .data = data, .size = size };
	for (struct fs_throw_kind kind; fs_summary_next(&encoded, &kind);)
		fuzz_require(kind.depth <= FS_EVENT_FRAMES_MAX &&
			     strlen(kind.type) + strlen(kind.message) < size);
}

static void run_nettrace(const uint8_t *data, size_t size)
{
	FS_AUTO(nettrace) struct fs_nettrace stream = { 0 };
	struct fs_summary summary = { 0 };
	size_t step = 1 + size % 97 * 5;
	for (size_t at = 0; at < size; at += step)
		if (fs_failed(fs_nettrace_feed(&stream, data + at, FS_MIN(step, size - at), summarise,
					       &summary)))
			break;
	read_summary(summary.encoded.data, summary.encoded.size);
	read_summary(data, size);
	fs_summary_fini(&summary);
}

static void sow_nettrace(void)
{
	FS_AUTO(buffer) struct fs_buffer stream = { 0 };
	make_stream(&stream);
	fuzz_seed(stream.data, stream.size);
}

static enum fs_own_file open_map(void *context, const char *pattern FS_UNUSED, int *ret_fd)
{
	*ret_fd = dup(*(int *)context);
	return FS_OWN_FILE_FOUND;
}

/* It is read when half is written, and again when all is. */
static void run_perf_map(const uint8_t *data, size_t size)
{
	FS_AUTO(fd) int fd = fuzz_descriptor(data, size / 2);
	const struct fs_space space = { .open_own = open_map, .context = &fd };
	struct fs_perf_map map;
	fs_perf_map_init(&map, &space, &fs_node_dialect, &(bool){ false });
	for (uint64_t walk = 1; walk <= 2; walk++) {
		fs_perf_map_refresh(&map, FS_NEVER / 4 * walk);
		for (uint64_t address = BASE; address < BASE + 0x400; address += 0x50)
			fs_perf_map_find(&map, address, FS_NEVER / 4 * walk, walk);
		fuzz_require(pwrite(fd, data, size, 0) == (ssize_t)size);
	}
	fs_perf_map_fini(&map);

	FS_AUTO(free) char *line = fuzz_text(data, size);
	struct fs_frame frame = { 0 };
	if (fs_node_parse_trace_line(line, &frame))
		fs_node_number_anonymous(&frame);
}

static void sow_perf_map(void)
{
	FUZZ_SEED_TEXTS(
		"10000 60 JS:*total /srv/cart.js:3:9\n10060 80 JS:~ node:internal/main:1:1\n"
		"0x10040 0x100 LazyCompile:^Cart.add file:///srv/a b.mjs:10:2\n10200 40 Builtin:Call\n"
		"10240 90 RegExp:a+\n10300 99 Eval:~ :1:1\n");
	FUZZ_SEED_TEXTS("    at async Cart.add [as put] (/srv/cart.js:3:9)", "    at new Cart (<anonymous>)",
			"    at file:///srv/cart.mjs:3:9");
}

static void read_as_java(const struct fs_memory *memory, size_t size)
{
	const uint8_t *bytes = memory->stack.data;
	struct fs_jvm_code code;
	memcpy(&code, bytes + size % 64, sizeof code);
	uint32_t frame_size = 8 * (size % 16);
	fs_jvm_shape_at(&code, (int64_t)(size % 128) - 8, fs_jvm_find_prologue(bytes, frame_size),
			frame_size);
	fs_jvm_pending_pops(&code, frame_size);
	fs_jvm_forwards_exception(&code, &(struct fs_jvm_shape){ 0 });
	fs_jvm_follows_call(&code);
	fs_jvm_call_target(&code, BASE);
	fs_jvm_is_leaving(&code, &(struct fs_jvm_leaving){ 0 });
	const uint8_t *exact = fs_arena_copy(&fuzz_arena, bytes, size);
	fs_jvm_find_frame_start(exact, size);
	for (size_t offset = 0; fs_jvm_next_variable(exact, size, BASE, &offset);)
		continue;
	const int32_t records[] = { size / 4, size / 2, size - size / 4 };
	fs_jvm_find_loop(&(struct fs_jvm_body){ memory, BASE, BASE + size, records, FS_COUNT(records) },
			 BASE + size / 3);
}

static struct fs_registers registers_at(uint64_t address)
{
	struct fs_registers registers = { .known = 0x1ffff };
	for (size_t i = 0; i < FS_REGISTER_COUNT; i++)
		registers.value[i] = BASE + 16 * i;
	registers.value[FS_REGISTER_IP] = address;
	return registers;
}

/* Code without unwind information, which is its own stack too. */
static void run_code(const uint8_t *data, size_t size)
{
	const struct fs_space space = { .memory = memory_of(data, size) };
	struct fs_mapping mapping = { .start = BASE, .end = BASE + space.memory.stack.size };
	const struct fs_target target = { .mappings = { &mapping, 1, 1 } };
	const struct fs_code_source source = { &target, &space };
	for (unsigned i = 0; size && i < 6; i++) {
		struct fs_registers registers = registers_at(BASE + (i < 3 ? 0 : size / 2));
		struct fs_stepping stepping = { .memory = &space.memory,
						.registers = &registers,
						.is_interrupted = i % 2 };
		struct fs_way_out way = fs_look_ahead(&(struct fs_lookahead){
			source, i % 3, registers.value[FS_REGISTER_IP], i % 2, { BASE, BASE + size } });
		fs_way_out_take(&way, &source, true, &stepping);
	}
	read_as_java(&space.memory, size);
}

static void sow_code(void)
{
	for (char **path = fuzz_material("elf/*"); *path; path++) {
		FS_AUTO(elf) struct fs_elf *elf = NULL;
		uint8_t code[256];
		fuzz_ok(fs_elf_open(open(*path, O_RDONLY | O_CLOEXEC), &elf));
		for (size_t at = 0; fs_elf_read_part(elf, FS_ELF_TEXT, at, code, sizeof code);
		     at += sizeof code)
			fuzz_seed(code, sizeof code);
	}
}

/* The runtimes' packed tables: lines, scopes, unwind codes and build information. */
static void run_tables(const uint8_t *data, size_t size)
{
	const struct fs_memory memory = memory_of(data, size);
	const struct fs_buffer table = { .data = (uint8_t *)data, .size = size };
	uint32_t il_offset;
	for (unsigned i = 0; i < 4; i++) {
		fs_python_line(10 + i, &table, size % 2 ? 1 : INT32_MAX, (int64_t)size);
		fs_il_offset_of_jitted(&memory, BASE, 8 + i, size, &il_offset);
		struct fs_jvm_stream stream = { .memory = &memory, .address = BASE, .version = 17 + 4 * i };
		while (stream.address < BASE + size && !stream.failed)
			fs_jvm_stream_signed(&stream);
	}
	fs_go_build_parse(data, size, &(struct fs_go_build){ 0 });

	size_t codes_size = fs_unwind_codes_size(memory.stack.data);
	for (unsigned is_interrupted = 0; codes_size && is_interrupted < 2; is_interrupted++) {
		struct fs_registers registers = registers_at(BASE + size % 32);
		struct fs_stepping stepping = { .memory = &memory,
						.registers = &registers,
						.is_interrupted = is_interrupted };
		const struct fs_unwindable part = {
			BASE, BASE + 64, fs_arena_copy(&fuzz_arena, memory.stack.data, codes_size)
		};
		fs_unwind_managed(&part, is_interrupted ? memory.stack.data + codes_size : NULL, &stepping);
	}
}

static void sow_tables(void)
{
	static const char lines[] = "\x80\0\xd8\x04\x05\xe8\x42\x01\xf0\x02\x01\x05\x09\xf8";
	static const char codes[] = "\1\x0a\3\0\x0a\x42\x02\x30\x01\x50\0\0\x48\x83\xc4\x28\x5b\x5d\xc3";
	static const char build[] =
		"\xff Go buildinf:\x08\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x08go1.22.3\x39"
		"0123456789abcdefpath\ta/b\nmod\ta\tv1.2.3\tx\n\n0123456789abcdef";
	fuzz_seed(lines, sizeof lines - 1);
	fuzz_seed(codes, sizeof codes - 1);
	fuzz_seed(build, sizeof build - 1);
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'd', "death", fuzz_run_death, fuzz_sow_deaths, FUZZ_PATCHES },
	{ 'h', "heap", fuzz_run_heap, fuzz_sow_heaps, FUZZ_PATCHES },
	{ 'n', "nettrace", run_nettrace, sow_nettrace, FUZZ_BYTES },
	{ 'm', "perf-map", run_perf_map, sow_perf_map, FUZZ_BYTES },
	{ 'x', "code", run_code, sow_code, FUZZ_BYTES },
	{ 't', "tables", run_tables, sow_tables, FUZZ_BYTES },
	{ 0 },
};
