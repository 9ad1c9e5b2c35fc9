/* The files of the real frameworks, as they are and rewritten into what other settings of their compiler
 * give. */
#include "agent/runtime/dotnet/assembly/entry_points.h"
#include "agent/runtime/dotnet/assembly/names.h"
#include "agent/runtime/dotnet/assembly/precompiled.h"
#include "agent/runtime/dotnet/assembly/spelling.h"
#include "tests/unit/assembly_support.h"

enum {
	SECTION_METHODS = 103,
	SECTION_DEBUG_INFO = 105,
	SECTION_INSTANCES = 109,
	SECTION_MANIFEST = 112,
	SECTION_COLD_PARTS = 120,
};

#define SMALL_LIBRARY "System.Collections.NonGeneric"

static uint32_t count_parts(const struct fs_assembly *assembly)
{
	return assembly->image.functions.size / sizeof(struct fs_code_part);
}

static struct fs_precompiled part_at(struct fs_assembly *assembly, uint32_t index)
{
	struct fs_code_part part;
	struct fs_precompiled code;
	require(fs_assembly_read(assembly, assembly->image.functions.rva + index * sizeof part, &part,
				 sizeof part));
	require(fs_precompiled_find(assembly, part.end - 1, &code) && code.index == index);
	return code;
}

static struct fs_assembly *lend_core(void *core, const char *name)
{
	return fs_equal(name, CORE_LIBRARY) ? core : NULL;
}

static struct fs_definition definition;

/* "" if it has none. Sets `definition`. */
static const char *name_of_part(struct fs_assembly *assembly, uint32_t index, struct fs_assembly *core)
{
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_precompiled code = part_at(assembly, index);
	bool is_named = fs_precompiled_put_method(assembly, &code, lend_core, core, &name, &definition);
	require(is_named == (name.size > 0));
	return fs_arena_strdup(&arena, fs_buffer_text(&name));
}

static uint32_t row_of(struct fs_assembly *assembly, const char *method)
{
	const char *last_word = strrchr(method, '.') + 1;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	char stored[FS_IDENTIFIER_MAX];
	for (uint32_t row = 1;; row++) {
		require(fs_metadata_text(&assembly->metadata, FS_TABLE_METHOD, row, FS_METHOD_NAME, stored));
		fs_buffer_truncate(&name, 0);
		if (fs_starts_with(last_word, stored) && fs_assembly_put_method(assembly, row, &name) &&
		    fs_equal(fs_buffer_text(&name), method))
			return row;
	}
}

static uint32_t first_funclet(struct fs_assembly *assembly)
{
	for (uint32_t i = 0;; i++) {
		struct fs_precompiled code = part_at(assembly, i);
		if (code.method_begin != code.part.begin)
			return i;
	}
}

/* Where the ReadyToRun header lies in the file. */
static uint8_t *header_in(struct bytes file)
{
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(file);
	return file.data + fs_pe_from(&assembly->image, assembly->image.precompiled.rva).start;
}

/* Its kind, RVA and size. */
static uint32_t *section_in(struct bytes file, uint32_t kind)
{
	uint32_t *header = (uint32_t *)header_in(file);
	for (uint32_t i = 0;; i++) {
		require(i < header[3]);
		if (header[4 + 3 * i] == kind)
			return &header[4 + 3 * i];
	}
}

/* Makes the section `old_kind` one of `kind` that holds `data`, which overwrites the debug information. */
static void replace_section(struct bytes file, uint32_t old_kind, uint32_t kind, const void *data,
			    size_t size)
{
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(file);
	uint32_t *room = section_in(file, SECTION_DEBUG_INFO), *section = section_in(file, old_kind);
	require(size < room[2]);
	room[2] -= size;
	memcpy(section, (uint32_t[]){ kind, room[1] + room[2], size }, 3 * sizeof *section);
	memcpy(file.data + fs_pe_from(&assembly->image, section[1]).start, data, size);
}

static void check_all_parts(const char *path)
{
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(load(path));
	assert_string_equal(fs_assembly_file_name(assembly), fs_path_name(path));
	const struct fs_entry_points *points = fs_entry_points_get(assembly);
	/* Naming them all would take the sanitizers too long. */
	for (uint32_t i = 0; i < count_parts(assembly); i++) {
		require(points && points->count > i);
		if (!points->entries[i] || i % 16 == 0)
			require(part_at(assembly, i).method_begin);
		if (i % 16 == 0 && !*name_of_part(assembly, i, NULL))
			fail_msg("part %u of %s has no name", i, path);
	}
}

TEST(all_code_of_the_frameworks_has_an_owner)
{
	EACH_VERSION(version)
		for (char **path = dotnet_files(version, "shared/*", "*.dll"); *path; path++)
			check_all_parts(*path);
}

TEST(instances_and_funclets_are_named_as_their_method)
{
	EACH_VERSION(version) {
		FS_AUTO(assembly)
		struct fs_assembly *core = open_bytes(load_framework(version, CORE_LIBRARY));
		uint32_t funclet = first_funclet(core), instances = 0;
		assert_string_equal(name_of_part(core, funclet, NULL), name_of_part(core, funclet - 1, NULL));
		uint32_t row = row_of(core, "System.Collections.Generic.List<T>.AddWithResize");
		for (uint32_t i = count_parts(core) - 1; instances < 2; i--)
			instances += core->entry_points->entries[i] & FS_ENTRY_INSTANCE &&
				     *name_of_part(core, i, NULL) && definition.method_row == row;
	}
}

TEST(the_core_library_names_its_types_and_hides_its_helpers)
{
	FS_AUTO(assembly) struct fs_assembly *core = open_bytes(load_framework(10, CORE_LIBRARY));
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	uint32_t row =
		row_of(core, "System.Collections.Generic.Dictionary<TKey, TValue>.Enumerator.MoveNext");
	require(fs_assembly_put_type(core, fs_assembly_method_owner(core, row), &name));
	assert_string_equal(fs_buffer_text(&name),
			    "System.Collections.Generic.Dictionary<TKey, TValue>.Enumerator");
	assert_false(fs_assembly_method_is_hidden(core, row));
	assert_true(fs_assembly_method_is_hidden(
		core, row_of(core, "System.ThrowHelper.ThrowArgumentNullException")));
	assert_false(fs_assembly_put_type(core, 0, &name) || fs_assembly_put_method(core, 0, &name) ||
		     fs_assembly_put_method(core, FS_ROW_MAX, &name) ||
		     fs_assembly_method_owner(core, UINT32_MAX));
}

TEST(an_assembly_is_found_among_those_of_a_bundle)
{
	static const char *const names[] = { SMALL_LIBRARY, "System.Runtime", "System.Linq" };
	FS_AUTO(buffer) struct fs_buffer bundle = { 0 };
	size_t starts[FS_COUNT(names)];
	fs_buffer_puts(&bundle, repeated("MZ is no header.", 100));
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		struct bytes file = load_framework(8, names[i]);
		fs_buffer_puts(&bundle, repeated(" ", -bundle.size % 64));
		starts[i] = bundle.size;
		fs_buffer_append(&bundle, file.data, file.size);
	}
	struct fs_memory memory = memory_of((struct bytes){ bundle.data, bundle.size });
	struct fs_assembly_place place;
	assert_false(fs_assembly_locate(&memory, starts[0] - 1, 0, true, &place));
	for (size_t i = 0; i < FS_COUNT(names); i++) {
		assert_false(fs_assembly_locate(&memory, starts[i] + 9000, starts[i] + 1, true, &place));
		require(fs_assembly_locate(&memory, starts[i] + 9000, 0, true, &place));
		require(place.start == starts[i] && !place.is_loaded);
		FS_AUTO(assembly) struct fs_assembly *assembly = NULL;
		assert_ok(fs_assembly_open(&memory, &place, &assembly));
		assert_true(fs_starts_with(fs_assembly_file_name(assembly), names[i]));
	}
	struct fs_assembly *none = NULL;
	assert_fails(fs_assembly_open(&memory, &(struct fs_assembly_place){ 0 }, &none), FS_MALFORMED,
		     "not a .NET");
}

TEST(an_unknown_format_gives_parts_but_no_names)
{
	struct bytes file = load_framework(10, SMALL_LIBRARY);
	header_in(file)[4]++;
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(file);
	struct fs_precompiled code = part_at(assembly, 5);
	uint32_t il_offset;
	assert_int_equal(code.method_begin, 0);
	assert_string_equal(name_of_part(assembly, 5, NULL), "");
	assert_false(fs_precompiled_il_offset(assembly, &code, code.part.begin, &il_offset));
}

TEST(a_composite_image_gives_parts_but_no_names)
{
	struct bytes file = load_framework(10, SMALL_LIBRARY);
	FS_AUTO(assembly) struct fs_assembly *plain = open_bytes(file);
	uint32_t rva = plain->image.metadata.rva;
	const struct {
		uint32_t directory[10], address, name_rva;
		char name[12], own_name[12];
	} exports = { { [3] = rva + 60, [7] = rva + 40, [8] = rva + 44 },
		      plain->image.precompiled.rva,
		      rva + 48,
		      "RTR_HEADER",
		      "all.r2r.dll" };
	memcpy(file.data + fs_pe_from(&plain->image, rva).start, &exports, sizeof exports);
	struct fs_extent *directories =
		(struct fs_extent *)(file.data + ((uint32_t *)file.data)[15] + 24 + 112);
	directories[0] = (struct fs_extent){ rva, sizeof exports };
	directories[14] = (struct fs_extent){ 0 };
	FS_AUTO(assembly) struct fs_assembly *composite = open_bytes(file);
	assert_string_equal(fs_assembly_file_name(composite), "all.r2r.dll");
	assert_int_equal(part_at(composite, 5).method_begin, 0);
	assert_false(fs_assembly_method_owner(composite, 1));
}

TEST(a_method_that_the_index_lacks_is_not_taken_for_a_funclet)
{
	struct bytes file = load_framework(10, "System.Linq");
	FS_AUTO(assembly) struct fs_assembly *whole = open_bytes(file);
	const struct fs_entry_points *points = fs_entry_points_get(whole);
	require(points);
	section_in(file, SECTION_INSTANCES)[2] = 0;
	FS_AUTO(assembly) struct fs_assembly *lacking = open_bytes(file);
	bool is_instance = false;
	for (uint32_t i = 0; i < points->count; i++) {
		is_instance = points->entries[i] ? points->entries[i] & FS_ENTRY_INSTANCE : is_instance;
		assert_int_equal(part_at(lacking, i).method_begin,
				 is_instance ? 0 : part_at(whole, i).method_begin);
	}
}

TEST(a_cold_part_is_named_as_its_body)
{
	struct bytes file = load_framework(8, SMALL_LIBRARY);
	FS_AUTO(assembly) struct fs_assembly *plain = open_bytes(file);
	uint32_t last = count_parts(plain) - 1, other = 20;
	while (part_at(plain, other).method_begin != part_at(plain, other).part.begin)
		other++;
	const uint32_t pairs[] = { last - 2, other, last, 0 };
	replace_section(file, SECTION_MANIFEST, SECTION_COLD_PARTS, pairs, sizeof pairs);
	FS_AUTO(assembly) struct fs_assembly *split = open_bytes(file);
	assert_string_equal(name_of_part(split, last - 3, NULL), name_of_part(plain, last - 3, NULL));
	assert_string_equal(name_of_part(split, last - 1, NULL), name_of_part(plain, other, NULL));
	assert_string_equal(name_of_part(split, last, NULL), name_of_part(plain, 0, NULL));
}

/* Metadata that refers to the core library, and to two of its methods by name. */
static const struct manifest {
	char magic[4];
	uint32_t unused[3];
	uint16_t flags, stream_count;
	struct {
		uint32_t offset, size;
		char name[4];
	} rows;
	struct {
		uint32_t offset, size;
		char name[12];
	} strings;
	struct {
		uint32_t offset, size;
		char name[8];
	} blobs;
	uint32_t table_header[6], row_counts[4];
	uint16_t type_refs[2][3], member_refs[2][3], module_refs[1], assembly_refs[1][10];
	char string_heap[96];
	uint8_t blob_heap[8];
} manifest = {
	.magic = "BSJB",
	.stream_count = 3,
	.rows = { offsetof(struct manifest, table_header), 86, "#~" },
	.strings = { offsetof(struct manifest, string_heap), 96, "#Strings" },
	.blobs = { offsetof(struct manifest, blob_heap), 8, "#Blob" },
	.table_header = { [2] = 1 << 0x01 | 1 << 0x0a | 1 << 0x1a, [3] = 1 << (0x23 - 32) },
	.row_counts = { 2, 2, 1, 1 },
	.type_refs = { { 1 << 2 | 1, 51, 24 }, { 1 << 2 | 3, 58, 0 } },
	.member_refs = { { 2 << 3 | 1, 69, 1 }, { 1 << 3 | 1, 78, 4 } },
	.module_refs = { 1 },
	.assembly_refs = { { [7] = 1 } },
	.string_heap = "\0" CORE_LIBRARY "\0System.Collections.Generic\0List`1\0Enumerator\0MoveNext\0Sort",
	.blob_heap = { 0, 2, 0x20, 0, 2, 0x20, 1 },
};

/* The name of part 0, in an assembly whose only method has that signature. Its words are below 0x4000. */
static const char *name_of_instance(struct fs_assembly *core, const uint32_t *words, size_t count)
{
	uint8_t table[64] = { 0, 2, 4, 0, 2 }; /* one bucket with one entry */
	size_t size = 5;
	for (size_t i = 0; i < count; i++) {
		if (words[i] >= 0x80)
			table[size++] = 0x80 | words[i] >> 8;
		table[size++] = (uint8_t)words[i];
	}
	struct bytes file = load_framework(10, SMALL_LIBRARY);
	section_in(file, SECTION_METHODS)[2] = 0;
	replace_section(file, SECTION_INSTANCES, SECTION_INSTANCES, table, size + 1);
	replace_section(file, SECTION_MANIFEST, SECTION_MANIFEST, &manifest, sizeof manifest);
	FS_AUTO(assembly) struct fs_assembly *assembly = open_bytes(file);
	return name_of_part(assembly, 0, core);
}

#define INSTANCE(core, ...)                                                                                  \
	name_of_instance(core, (uint32_t[]){ __VA_ARGS__ }, FS_COUNT(((uint32_t[]){ __VA_ARGS__ })))

TEST(an_instance_is_named_from_the_assembly_that_defines_it)
{
	FS_AUTO(assembly) struct fs_assembly *core = open_bytes(load_framework(10, CORE_LIBRARY));
	FS_AUTO(assembly) struct fs_assembly *small = open_bytes(load_framework(10, SMALL_LIBRARY));
	uint32_t in_manifest = small->metadata.tables[FS_TABLE_ASSEMBLY_REF].rows + 1,
		 in_core = in_manifest + 1;
	const char *name = "System.ArraySegment<T>.Slice";
	uint32_t row = row_of(core, name), type = fs_assembly_method_owner(core, row) << 2;
	assert_string_equal(INSTANCE(core, 0x41, 0x3f, in_core, 0x15, 0x11, type, 1, 0x1d, 0x08, row), name);
	require(definition.assembly == core && definition.method_row == row);
	assert_string_equal(INSTANCE(NULL, 0x40, 0x3f, in_core, 0x15, 0x11, type, 1, 0x3e, row), "");
	assert_string_equal(INSTANCE(core, 0x40, 0x3f, in_core, 0x15, 0x11, type + 4, 1, 0x3e, row), "");
	assert_string_equal(INSTANCE(core, 0x84, in_core, row, 1, 0x14, 0x08, 2, 0, 0), name);
	name = "System.String.Create<TState>";
	assert_string_equal(INSTANCE(core, 0x44, 0x0e, row_of(core, name), 1, 0x1b, 0, 1, 0x01, 0x08), name);

	name = "System.Collections.Generic.List<T>.Enumerator.MoveNext";
	assert_string_equal(INSTANCE(core, 0xd0, in_manifest, 0x15, 0x11, 2 << 2 | 1, 1, 0x08, 1), name);
	require(definition.assembly == core && definition.method_row == row_of(core, name));
	assert_string_equal(INSTANCE(core, 0xd0, in_manifest, 0x15, 0x12, 1 << 2 | 1, 1, 0x08, 2),
			    "System.Collections.Generic.List<T>.Sort");
	assert_null(definition.assembly); /* two overloads take one parameter */
	assert_string_equal(INSTANCE(NULL, 0xd0, in_manifest, 0x15, 0x11, 2 << 2 | 1, 1, 0x08, 1), "");
}

static const char *spelled(const char *type, const char *method)
{
	FS_AUTO(buffer) struct fs_buffer out = { 0 };
	struct fs_stored_name name = { .space = "", .types = { type }, .depth = 1, .method = method };
	require(fs_spell(&name, &arena, &out));
	return fs_arena_strdup(&arena, fs_buffer_text(&out));
}

TEST(odd_names_stay_clean_and_bounded)
{
	assert_string_equal(spelled("<>f__AnonymousType3`2", "ToString"), "<anonymous>.ToString");
	assert_string_equal(spelled("Cart", "global::System.IDisposable.Dispose"),
			    "Cart.IDisposable.Dispose");
	assert_string_equal(spelled("Cart", "<>n__0"), "Cart.<base call>");
	assert_string_equal(spelled("main@12-3", "<<b"), "main@12-3.<<b");
	assert_true(fs_text_is_clean(spelled("\xff", repeated("long", 1000)), 1024));
}

RUN_CASES(CASE(all_code_of_the_frameworks_has_an_owner),
	  CASE(instances_and_funclets_are_named_as_their_method),
	  CASE(the_core_library_names_its_types_and_hides_its_helpers),
	  CASE(an_assembly_is_found_among_those_of_a_bundle),
	  CASE(an_unknown_format_gives_parts_but_no_names), CASE(a_composite_image_gives_parts_but_no_names),
	  CASE(a_method_that_the_index_lacks_is_not_taken_for_a_funclet),
	  CASE(a_cold_part_is_named_as_its_body),
	  CASE(an_instance_is_named_from_the_assembly_that_defines_it),
	  CASE(odd_names_stay_clean_and_bounded))
