/* Names, IL offsets and lines, against what a running program says of its own frames. */
#include "agent/runtime/dotnet/assembly/entry_points.h"
#include "agent/runtime/dotnet/assembly/il_map.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/pdb.h"
#include "agent/runtime/dotnet/assembly/precompiled.h"
#include "tests/unit/assembly_support.h"

enum {
	SPOTS = 35
};

/* One line that Spots.cs prints. */
struct spot {
	bool is_own;
	uint32_t row, offset, il_offset, line;
	uint64_t debug_info;
	const char *file, *name;
};

struct program {
	unsigned version;
	struct fs_assembly *assembly, *core;
	struct fs_pdb *pdb;
	pid_t pid;
	int input, memory_fd;
	struct fs_memory memory;
	FILE *output;
};

static bool read_process(const void *context, uint64_t address, void *out, size_t size)
{
	return fs_read_at(*(const int *)context, out, size, address);
}

static void start(struct program *program, const char *stem, const char *setting)
{
	int input[2], output[2];
	posix_spawn_file_actions_t actions;
	require(pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	const char *words[] = { fs_arena_printf(&arena, "%s.dll", stem), NULL };
	program->pid = start_dotnet(program->version, words, setting, &actions);
	posix_spawn_file_actions_destroy(&actions);
	close(input[0]);
	close(output[1]);
	program->input = input[1];
	program->output = fdopen(output[0], "r");
	program->memory_fd =
		open(fs_arena_printf(&arena, "/proc/%d/mem", program->pid), O_RDONLY | O_CLOEXEC);
	program->memory = (struct fs_memory){ .read = read_process, .context = &program->memory_fd };
}

static void finish(struct program *program)
{
	close(program->input);
	await_success(program->pid);
	fclose(program->output);
	close(program->memory_fd);
}

static uint64_t next_number(char **rest)
{
	uint64_t number;
	require(*rest && fs_parse_uint(strsep(rest, " "), &number));
	return number;
}

static bool next_spot(struct program *program, struct spot *ret)
{
	char line[256];
	require(fgets(line, sizeof line, program->output));
	char *rest = fs_arena_strdup(&arena, fs_text_trim(line));
	if (fs_equal(rest, "ready"))
		return false;
	ret->is_own = fs_equal(strsep(&rest, " "), "own");
	ret->row = next_number(&rest);
	ret->offset = next_number(&rest) - 1; /* within the call */
	ret->il_offset = next_number(&rest);
	ret->debug_info = next_number(&rest);
	ret->line = next_number(&rest);
	ret->file = strsep(&rest, " ");
	ret->name = rest;
	return true;
}

static void check_own_spot(struct program *program, const struct spot *spot)
{
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	require(fs_assembly_put_method(program->assembly, spot->row, &name));
	assert_string_equal(fs_buffer_text(&name), spot->name);
	uint32_t il_offset, line;
	require(fs_il_offset_of_jitted(&program->memory, spot->debug_info, program->version, spot->offset,
				       &il_offset));
	assert_int_equal(il_offset, spot->il_offset);
	require(fs_pdb_find_line(program->pdb, spot->row, il_offset, &file, &line));
	assert_string_equal(fs_buffer_text(&file), fs_arena_printf(&arena, DOTNET_SOURCES "/%s", spot->file));
	assert_int_equal(line, spot->line);
}

/* The runtime does not tell where the code lies, so this looks for the part that is said to be that row. */
static bool find_row(struct fs_assembly *core, uint32_t row, struct fs_precompiled *ret)
{
	const struct fs_entry_points *points = fs_entry_points_get(core);
	require(points);
	struct fs_code_part part;
	for (uint32_t i = 0; i < points->count; i++)
		if (points->entries[i] == row)
			return fs_assembly_read(core, core->image.functions.rva + i * sizeof part, &part,
						sizeof part) &&
			       fs_precompiled_find(core, part.begin, ret);
	return false;
}

/* True if it had a place other than the start. */
static bool check_core_spot(struct program *program, const struct spot *spot)
{
	struct fs_precompiled code;
	if (!find_row(program->core, spot->row, &code))
		return false;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_definition definition;
	uint32_t rva = code.method_begin + spot->offset, il_offset;
	require(fs_precompiled_find(program->core, rva, &code));
	require(fs_precompiled_put_method(program->core, &code, NULL, NULL, &name, &definition));
	require(definition.assembly == program->core && definition.method_row == spot->row);
	require(strchr(spot->name, '<') || fs_ends_with(fs_buffer_text(&name), spot->name));
	if (!fs_precompiled_il_offset(program->core, &code, rva, &il_offset))
		il_offset = 0; /* what the runtime says of code that has no place */
	assert_int_equal(il_offset, spot->il_offset);
	return il_offset;
}

/* The core library is mapped twice: flat, and by section. Its code maps the headers a third time. */
static void check_loaded_core(struct program *program)
{
	FS_AUTO(buffer) struct fs_buffer maps = { 0 };
	assert_ok(fs_file_read(AT_FDCWD, fs_arena_printf(&arena, "/proc/%d/maps", program->pid), FS_MIB,
			       &maps));
	char *rest = (char *)maps.data, *line;
	do
		line = fs_text_next_line(&rest);
	while (line && !(strstr(line, " r-xp ") && fs_ends_with(line, "/" CORE_LIBRARY ".dll")));
	require(line);
	uint64_t code = strtoull(line, NULL, 16) + 16 * FS_KIB;
	struct fs_assembly_place place;
	FS_AUTO(assembly) struct fs_assembly *loaded = NULL;
	require(fs_assembly_locate(&program->memory, code, 0, true, &place) && place.is_loaded);
	assert_ok(fs_assembly_open(&program->memory, &place, &loaded));
	assert_memory_equal(fs_assembly_version_id(loaded), fs_assembly_version_id(program->core), 16);
	uint32_t rva;
	uint64_t stored;
	require(fs_assembly_rva(loaded, code, &rva) &&
		fs_assembly_read(program->core, rva, &stored, sizeof stored));
	assert_int_equal(fs_memory_word(&program->memory, code, sizeof stored), stored);
}

static void check_run(struct program *program, const char *stem, const char *setting)
{
	start(program, stem, setting);
	unsigned own = 0, core = 0;
	for (struct spot spot; next_spot(program, &spot); own += spot.is_own)
		if (spot.is_own)
			check_own_spot(program, &spot);
		else
			core += check_core_spot(program, &spot);
	assert_int_equal(own, SPOTS);
	assert_true(core >= 10);
	check_loaded_core(program);
	finish(program);
}

/* Each on a line of its own, and with "!" before those that are hidden. */
static const char *all_methods(struct fs_assembly *assembly)
{
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	for (uint32_t row = 1; fs_assembly_method_owner(assembly, row); row++) {
		fs_buffer_puts(&all, fs_assembly_method_is_hidden(assembly, row) ? "\n!" : "\n");
		require(fs_assembly_put_method(assembly, row, &all));
	}
	return fs_arena_printf(&arena, "%s\n", fs_buffer_text(&all));
}

static void check_other_names(struct fs_assembly *assembly)
{
	const char *all = all_methods(assembly);
	static const char *const expected[] = {
		"!Shop.Guards.Check",
		"!Shop.Tour.Throw",
		"Shop.Tour.All",
		"Shop.Cart.<closure>.<constructor>",
		"Shop.Tour.Nest.<state machine>.SetStateMachine",
		"Shop.Tour.Stream.<state machine>.IAsyncDisposable.DisposeAsync",
	};
	for (size_t i = 0; i < FS_COUNT(expected); i++)
		if (!strstr(all, fs_arena_printf(&arena, "\n%s\n", expected[i])))
			fail_msg("%s is not among%s", expected[i], all);
	if (strpbrk(all, "$|`") || strstr(all, "__") || strstr(all, "<>"))
		fail_msg("the compiler's marks are left in%s", all);
}

static void check_version(unsigned version)
{
	const char *stem = compile_spots(version);
	FS_AUTO(assembly)
	struct fs_assembly *assembly = open_bytes(load(fs_arena_printf(&arena, "%s.dll", stem)));
	FS_AUTO(assembly) struct fs_assembly *core = open_bytes(load_framework(version, CORE_LIBRARY));
	struct fs_pdb *embedded = fs_pdb_open_embedded(assembly);
	const char *sidecar = fs_arena_printf(&arena, "%s.pdb", stem);
	require(!embedded == (version == 8) && !fs_pdb_open(core, open(sidecar, O_RDONLY | O_CLOEXEC)));
	struct program program = { .version = version, .assembly = assembly, .core = core };
	program.pdb = embedded ? embedded : fs_pdb_open(assembly, open(sidecar, O_RDONLY | O_CLOEXEC));
	require(program.pdb);
	check_other_names(assembly);
	check_run(&program, stem, "DOTNET_RichDebugInfo=0");
	check_run(&program, stem, "DOTNET_RichDebugInfo=1");
	fs_pdb_close(program.pdb);
}

TEST(frames_of_dotnet_8_have_their_names_and_lines)
{
	check_version(8);
}

TEST(frames_of_dotnet_10_have_their_names_and_lines)
{
	check_version(10);
}

RUN_CASES(CASE(frames_of_dotnet_8_have_their_names_and_lines),
	  CASE(frames_of_dotnet_10_have_their_names_and_lines))
