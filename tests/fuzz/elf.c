/* Files of code, and cores. */
#include "agent/crash/report.h"
#include "agent/runtime/go/pclntab.h"
#include "agent/unwind/cfi.h"
#include "common/elf/debug_file.h"
#include "common/elf/demangle.h"
#include "common/elf/functions.h"
#include "common/elf/needed.h"
#include "common/elf/plt.h"
#include "common/elf/source_table.h"
#include "common/elf/symbol_file.h"
#include "tests/fuzz/damage.h"
#include "tests/unit/assembly_exercise.h"

enum {
	PROBES = 12, /* addresses that are asked about in one file */
	SUBJECTS_MAX = 8,
};

static void ask_dwarf(struct fs_source *source, uint64_t address)
{
	struct fs_source_chain chain;
	struct fs_source_function function;
	struct fs_scope scope = { 0 };
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	if (!fs_failed(fs_source_find(source, address, &chain)))
		for (size_t i = 0; i < chain.count; i++)
			fs_buffer_printf(&all, "%s%s", chain.places[i].function, chain.places[i].file);
	fs_failed(fs_source_function(source, address, &function));
	fs_failed(fs_source_scope(source, address, &scope));
	for (size_t i = 0; i < scope.variable_count; i++)
		fs_buffer_printf(&all, "%s%s", scope.variables[i].name, scope.variables[i].type->name);
}

static void ask_symbols(const struct fs_elf *elf, const struct fs_symbols *symbols, uint64_t address)
{
	FS_AUTO(buffer) struct fs_buffer name = { 0 }, plain = { 0 };
	struct fs_plt_stub stub;
	uint64_t start;
	if (fs_symbols_find(symbols, address, address, &start))
		fs_symbols_name(symbols, start, &name);
	if (name.size)
		fs_demangle((char *)name.data, &plain);
	if (fs_plt_find(elf, address, &stub))
		fs_plt_target(elf, symbols, &stub, &name);
}

static uint64_t probe(const struct fs_elf *elf, enum fs_elf_part part, unsigned number)
{
	return elf->parts[part].address + elf->parts[part].size / PROBES * number;
}

static void run_elf(const uint8_t *data, size_t size)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	if (fs_failed(fs_elf_open(fuzz_descriptor(data, size), &elf)))
		return;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	FS_AUTO(fd) int table = fuzz_descriptor("", 0);
	FS_AUTO(fd) int root = open(fuzz_directory(), O_PATH | O_CLOEXEC);
	uint64_t number;
	for (struct fs_needed needed = { 0 }; fs_elf_next_needed(elf, &needed);)
		fuzz_require(strlen(needed.name) <= NAME_MAX);
	fs_elf_close(fs_debug_file_find(elf, root, "/app", true, "/debug"));
	fs_elf_close(fs_debug_file_find_shared(elf, root, "/debug"));
	fs_symbol_file_needs(elf, (uint8_t[FS_ELF_BUILD_ID_MAX]){ 0 });
	fs_symbol_file_is_shared(elf);
	fs_elf_load_bias(elf, 0x400000, 0x1000, &number);
	fs_go_is_program(elf);
	fs_symbol_object_name(elf, fs_symbol_address(elf, "main"), &name);
	fs_symbol_variable(elf, fs_elf_find_section(elf, ".bss").address + 8, false, &name, &number);
	fs_symbol_variable(elf, 0, true, &name, &number);
	fs_failed(fs_functions_write(elf, table, &number));

	struct fs_symbols *symbols = NULL;
	struct fs_cfi *cfi = NULL;
	struct fs_cfi_answer answer;
	struct fs_function function;
	if (!fs_failed(fs_symbols_load(elf, NULL, &symbols)) && !fs_failed(fs_cfi_new(elf, &cfi))) {
		for (unsigned i = 0; i < PROBES; i++) {
			uint64_t address = probe(elf, FS_ELF_TEXT, i);
			ask_symbols(elf, symbols, address);
			ask_symbols(elf, symbols, probe(elf, FS_ELF_PLT + i % 4, i));
			fs_failed(fs_cfi_find(cfi, address, &fuzz_arena, &answer));
			fs_failed(fs_functions_find(table, 0, address, 0, &fuzz_arena, &function));
		}
	}
	fs_cfi_free(cfi);
	fs_symbols_free(symbols);
}

static void sow_elf(void)
{
	fuzz_seed_files("elf/*");
}

static void run_dwarf(const uint8_t *data, size_t size)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	FS_AUTO(source) struct fs_source *source = NULL;
	if (fs_failed(fs_elf_open(fuzz_descriptor(data, size), &elf)) ||
	    fs_failed(fs_source_open(elf, NULL, (struct fs_source_needs){ .variables = true }, &source)))
		return;
	FS_AUTO(fd) int table = fuzz_descriptor("", 0);
	fs_failed(fs_source_table_write(elf, NULL, table));
	struct fs_source_place places[FS_INLINING_MAX + 1];
	size_t count;
	for (unsigned i = 0; i < PROBES; i++) {
		ask_dwarf(source, probe(elf, FS_ELF_TEXT, i));
		fs_failed(
			fs_source_table_find(table, probe(elf, FS_ELF_TEXT, i), &fuzz_arena, places, &count));
	}
}

static void sow_dwarf(void)
{
	fuzz_seed_files("dwarf/*");
}

static void run_symbol(const uint8_t *data, size_t size)
{
	FS_AUTO(free) char *symbol = fuzz_text(data, size);
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	fs_demangle(symbol, &name);
}

static void sow_symbol(void)
{
	FUZZ_SEED_TEXTS("_ZNSt6vectorIiSaIiEE9push_backERKi.constprop.0", "memcpy@@GLIBC_2.14", "main.cold.1",
			"_ZN4shop4cart5total17h0123456789abcdefE.llvm.123",
			"_RNCINvMs_NtCs1234_4shop4cartNtB7_4Cart3addmE0B9_",
			"_RNvXs_Cs1234_4shopINtB4_3BoxmENtNtCs9_4core3fmt5Debug3fmt");
}

/* A core names its files by path. The ones that the seeds name are opened, and nothing else. */
// NOLINTBEGIN(clang-diagnostic-reserved-*): the linker's --wrap sets these names
__typeof__(fs_open_regular) __real_fs_open_regular, __wrap_fs_open_regular;
__typeof__(fs_read_at) __real_fs_read_at, __wrap_fs_read_at;

int __wrap_fs_open_regular(int root, const char *path)
{
	char **found = fuzz_material("elf/*");
	while (*found && !fs_equal(fs_path_name(*found), fs_path_name(path)))
		found++;
	return root != AT_FDCWD ? __real_fs_open_regular(root, path)
	       : *found		? __real_fs_open_regular(root, *found)
				: -1;
}

/* A large, real file, which inputs patch. */
static struct subject {
	struct fs_buffer file;
	struct fuzz_damage damage;
	int fd;
} * reading;

bool __wrap_fs_read_at(int fd, void *out, size_t size, uint64_t offset)
{
	return reading && fd == reading->fd ? fuzz_damage_read(&reading->damage, offset, out, size)
					    : __real_fs_read_at(fd, out, size, offset);
}
// NOLINTEND(clang-diagnostic-reserved-*)

static void run_core(const uint8_t *data, size_t size)
{
	FS_AUTO(core_notes) struct fs_core_notes notes = { 0 };
	fs_failed(fs_core_notes_parse(data, size, &notes));
	FS_AUTO(modules) struct fs_modules *modules = NULL;
	fuzz_ok(fs_modules_new(&(struct fs_strings){ 0 }, &modules));
	fs_modules_set_detail(modules, FS_DETAIL_SYMBOLS);
	struct fs_remains remains = { 0 };
	Fs__Crash *crash;
	if (!fs_failed(fs_remains_open_core(&remains, fuzz_file("core", data, size),
					    &(struct fs_core_options){ .cancel = -1, .executable = "" },
					    modules)))
		fs_failed(fs_crash_report(&fuzz_arena, &remains, 0, &crash));
	fs_remains_close(&remains);
}

static void sow_core(void)
{
	fuzz_seed_files("{cores,live/cores}/*");
}

static bool read_file(const void *context, uint64_t offset, void *out, size_t size)
{
	const struct fs_buffer *file = context;
	return fs_region_read(&(struct fs_region){ 0, file->data, file->size }, offset, out, size);
}

/* The first byte picks one of the files that fit the pattern. */
static void run_patched(struct subject all[static SUBJECTS_MAX], const char *pattern,
			void (*exercise)(struct subject *), const uint8_t *data, size_t size)
{
	if (!size || data[0] >= SUBJECTS_MAX)
		return;
	struct subject *subject = &all[data[0]];
	if (!subject->file.size) {
		char **paths = fuzz_material(pattern);
		for (size_t i = 0; *paths && i < data[0]; i++)
			paths++;
		if (!*paths)
			return;
		fuzz_load(*paths, &subject->file);
		subject->fd = fuzz_descriptor(subject->file.data, subject->file.size);
		subject->damage = (struct fuzz_damage){ .read = read_file, .context = &subject->file };
		exercise(subject);
	}
	fuzz_damage_plan(&subject->damage, data + 1, size - 1);
	exercise(subject);
}

static void sow_patched(const char *pattern)
{
	char **paths = fuzz_material(pattern);
	for (size_t i = 0; paths[i] && i < SUBJECTS_MAX; i++)
		fuzz_seed_after(i, "", 0);
}

static void exercise_go(struct subject *subject)
{
	static struct fs_go_binary binary;
	static struct fs_go_source source;
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	int original = subject->fd;
	reading = subject;
	subject->fd = dup(original);
	memset(&binary, 0, sizeof binary);
	bool is_go = !fs_failed(fs_elf_open(subject->fd, &elf)) && fs_go_binary_open(&binary, elf);
	for (uint32_t i = 0; is_go && binary.function_count && i < PROBES; i++) {
		struct fs_go_function function;
		int32_t frame_size;
		if (!fs_go_function_get(&binary, binary.function_count / PROBES * i, &function))
			continue;
		uint64_t address = function.entry + (function.end - function.entry) / 2;
		if (!fs_go_function_at(&binary, address, &function))
			continue;
		fs_go_frame_size(&binary, &function, address, &frame_size);
		for (unsigned depth = 0; address && depth < 4; depth++, address = source.caller)
			fs_go_source_at(&binary, &function, address, &source);
	}
	subject->fd = original;
	reading = NULL;
}

static void run_go(const uint8_t *data, size_t size)
{
	static struct subject subjects[SUBJECTS_MAX];
	run_patched(subjects, "go/*", exercise_go, data, size);
}

static void sow_go(void)
{
	sow_patched("go/*");
}

static void ignore(const char *answer FS_UNUSED)
{
}

static void exercise_dotnet(struct subject *subject)
{
	exercise_image(&(struct fs_memory){ .read = fuzz_damage_read, .context = &subject->damage },
		       (struct selection){ 3, subject->file.size > 64 * FS_KIB ? 23 : 5, PROBES }, ignore);
}

static void run_assembly(const uint8_t *data, size_t size)
{
	static struct subject subjects[SUBJECTS_MAX];
	run_patched(subjects, "dotnet/*.dll", exercise_dotnet, data, size);
}

static void sow_assembly(void)
{
	sow_patched("dotnet/*.dll");
}

static void run_pdb(const uint8_t *data, size_t size)
{
	static struct fs_buffer file;
	char **path = fuzz_material("dotnet/Spots.dll");
	if (!*path)
		return;
	if (!file.size)
		fuzz_load(*path, &file);
	const struct fs_memory memory = { .stack = { 0, file.data, file.size } };
	struct fs_assembly_place place;
	FS_AUTO(assembly) struct fs_assembly *assembly = NULL;
	fuzz_require(fs_assembly_locate(&memory, 0, 0, false, &place));
	fuzz_ok(fs_assembly_open(&memory, &place, &assembly));
	exercise_pdb(fs_pdb_open(assembly, fuzz_descriptor(data, size)), (struct selection){ 1, 3, 24 },
		     ignore);
}

static void sow_pdb(void)
{
	fuzz_seed_files("dotnet/Spots.pdb");
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'e', "elf", run_elf, sow_elf, FUZZ_BYTES },
	{ 'd', "dwarf", run_dwarf, sow_dwarf, FUZZ_BYTES },
	{ 's', "symbol", run_symbol, sow_symbol, FUZZ_BYTES },
	{ 'c', "core", run_core, sow_core, FUZZ_BYTES },
	{ 'g', "go", run_go, sow_go, FUZZ_PATCHES },
	{ 'a', "assembly", run_assembly, sow_assembly, FUZZ_PATCHES },
	{ 'p', "pdb", run_pdb, sow_pdb, FUZZ_BYTES },
	{ 0 },
};
