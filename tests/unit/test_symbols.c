/* The tables that the aggregator keeps, drawn from this very program. */
#include "common/elf/demangle.h"
#include "common/elf/dwarf_file.h"
#include "common/elf/functions.h"
#include "common/elf/inlines.h"
#include "common/elf/lines.h"
#include "common/elf/symbol_order.h"
#include "common/elf/symbols.h"
#include "tests/unit/support.h"

struct tables {
	struct fs_elf *elf;
	int fd;
	uint64_t inlines, lines, end;
};

static void fs_cleanup_tables(struct tables *tables)
{
	fs_elf_close(tables->elf);
	fs_cleanup_fd(&tables->fd);
}

static struct tables write_tables(void)
{
	struct tables tables = { .fd = -1 };
	struct fs_dwarf_file file = { 0 };
	uint64_t count = 0;
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, "/proc/self/exe"), &tables.elf));
	assert_ok(fs_file_in_memory("", 0, &tables.fd));
	require(tables.elf && fs_dwarf_file_open_whole(&file, tables.elf));
	assert_ok(fs_functions_write(tables.elf, tables.fd, &count));
	tables.inlines = (uint64_t)lseek(tables.fd, 0, SEEK_CUR);
	assert_ok(fs_inlines_write_with_lines(file.dwarf, tables.fd));
	tables.lines = (uint64_t)lseek(tables.fd, 0, SEEK_CUR);
	assert_ok(fs_lines_write(file.dwarf, tables.fd));
	tables.end = (uint64_t)lseek(tables.fd, 0, SEEK_CUR);
	fs_dwarf_file_close(&file);
	return tables;
}

struct answer {
	struct fs_function function;
	struct fs_source_place places[FS_INLINING_MAX + 1];
	size_t count;
};

static void look_up(const struct tables *tables, uint64_t address, struct answer *out)
{
	assert_ok(fs_functions_find(tables->fd, 0, address, 0, &arena, &out->function));
	assert_ok(fs_inlines_find_places(tables->fd, tables->inlines, address, &arena, out->places,
					 &out->count));
	assert_ok(fs_lines_find(tables->fd, tables->lines, address, &arena, out->places));
}

static void check_function(const struct fs_symbols *symbols, uint64_t address,
			   const struct fs_function *function)
{
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	uint64_t start = 0;
	if (fs_symbols_find(symbols, address, 0, &start))
		fs_symbols_name(symbols, start, &symbol);
	assert_string_equal(function->variant, symbol.size ? fs_demangle((char *)symbol.data, &name) : "");
	assert_string_equal(function->name, fs_buffer_text(&name));
	assert_int_equal(function->start, start);
}

/* Or a crash that a host has named would not meet the same one that the aggregator has. */
TEST(the_tables_say_what_a_host_reads_from_the_file)
{
	FS_AUTO(tables) struct tables tables = write_tables();
	FS_AUTO(source) struct fs_source *source = NULL;
	struct fs_symbols *symbols = NULL;
	assert_ok(fs_symbols_load(tables.elf, NULL, &symbols));
	assert_ok(fs_source_open(tables.elf, NULL, (struct fs_source_needs){ .is_patient = true }, &source));
	struct fs_elf_range text = tables.elf->parts[FS_ELF_TEXT];
	size_t inlined = 0;
	for (uint64_t address = text.address; address < text.address + text.size;
	     address += 1 + next_random() % 64) {
		struct answer answer;
		struct fs_source_chain chain = { 0 };
		look_up(&tables, address, &answer);
		check_function(symbols, address, &answer.function);
		assert_ok(fs_source_find(source, address, &chain));
		assert_int_equal(answer.count, FS_MAX(chain.count, 1));
		for (size_t i = 0; i < chain.count; i++) {
			assert_string_equal(answer.places[i].function, chain.places[i].function);
			assert_string_equal(answer.places[i].file, chain.places[i].file);
			assert_int_equal(answer.places[i].line, chain.places[i].line);
		}
		inlined += chain.count > 1;
	}
	fs_symbols_free(symbols);
	assert_true(inlined > 100);
}

TEST(damaged_tables_are_read_without_harm)
{
	FS_AUTO(tables) struct tables tables = write_tables();
	struct fs_elf_range text = tables.elf->parts[FS_ELF_TEXT];
	const uint64_t starts[] = { 0, tables.inlines, tables.lines };
	for (unsigned round = 0; round < 200; round++) {
		for (unsigned i = 0; i < 50; i++) {
			uint32_t noise = next_random() >> next_random() % 32;
			uint64_t at = round > 100 && !i ? starts[round % 3] : next_random() % tables.end;
			require(pwrite(tables.fd, &noise, sizeof noise, (off_t)at) == sizeof noise);
		}
		require(round < 150 || ftruncate(tables.fd, (off_t)(next_random() % tables.end)) == 0);
		for (unsigned i = 0; i < 50; i++) {
			struct answer answer;
			look_up(&tables, text.address + next_random() % text.size, &answer);
			assert_in_range(answer.count, 0, FS_INLINING_MAX + 1);
		}
		fs_arena_fini(&arena);
	}
}

/* Spans from one address to all, so that there are aliases, clusters and outliers. */
TEST(symbols_are_sorted_by_address_with_the_preferred_alias_last)
{
	static struct fs_symbol symbols[5000];
	for (unsigned bits = 0; bits <= 64; bits++) {
		size_t count = bits % 8 == 3 ? bits : FS_COUNT(symbols);
		uint64_t addresses[FS_COUNT(symbols)];
		for (uint32_t i = 0; i < count; i++) {
			uint64_t noise = (uint64_t)next_random() << 32 | next_random();
			addresses[i] = bits ? noise >> (64 - bits) >> next_random() % bits : 7;
			symbols[i] =
				(struct fs_symbol){ addresses[i], .size = 1, .source = i % 3, .name = i };
		}
		fs_symbols_sort(symbols, count);
		for (const struct fs_symbol *at = symbols; at < symbols + count; at++) {
			assert_int_equal(at->address, addresses[at->name]);
			/* Strictly in order, so none stands twice and none is lost. */
			assert_true(at == symbols || (FS_COMPARE(at[-1].address, at->address) ?: FS_COMPARE(at->source, at[-1].source) ?: FS_COMPARE(at->name, at[-1].name)) < 0);
		}
	}
}

TEST(only_what_a_file_defines_for_others_is_exported)
{
	FS_AUTO(elf) struct fs_elf *own = NULL;
	FS_AUTO(elf) struct fs_elf *library = NULL;
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, "/proc/self/exe"), &own));
	assert_ok(fs_elf_open(fs_open_regular(AT_FDCWD, "/lib/x86_64-linux-gnu/libc.so.6"), &library));
	assert_true(fs_symbol_address(own, "fs_symbols_sort"));
	assert_false(fs_symbol_is_exported(own, "fs_symbols_sort"));
	assert_false(fs_symbol_is_exported(own, "ftruncate"));
	assert_true(fs_symbol_is_exported(library, "ftruncate"));
}

RUN_CASES(CASE(symbols_are_sorted_by_address_with_the_preferred_alias_last),
	  CASE(only_what_a_file_defines_for_others_is_exported),
	  CASE(the_tables_say_what_a_host_reads_from_the_file), CASE(damaged_tables_are_read_without_harm))
