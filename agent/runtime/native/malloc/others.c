/* The heaps in a process that are not read, by name. */
#include "agent/runtime/native/malloc/reader.h"
#include "common/base/file.h"
#include "common/base/text.h"

static const struct other {
	const char *name;
	bool is_runtime;	/* it has a heap beside malloc's, and not in its place */
	const char *files[4];	/* globs */
	const char *symbols[4]; /* in a program that has it built in */
	const char *note;	/* an ELF note in that program's first page: its type, and then its name */
} others[] = {
	{ "jemalloc", false, { "libjemalloc*" }, .symbols = { "mallctl", "je_mallctl", "_rjem_malloc" } },
	{ "tcmalloc", false, { "libtcmalloc*" }, .symbols = { "tc_malloc", "TCMallocInternalMalloc" } },
	{ "mimalloc", false, { "libmimalloc*" }, .symbols = { "mi_malloc" } },
	{ "AddressSanitizer's allocator",
	  false,
	  { "libasan.so*", "libclang_rt.asan*" },
	  .symbols = { "__asan_init" } },
	{ "a sanitizer's allocator",
	  false,
	  { "lib[lt]san.so*", "libclang_rt.tsan*" },
	  .symbols = { "__tsan_init", "__lsan_init", "__msan_init" } },
	{ "musl's malloc", false, { "ld-musl-*", "libc.musl-*" }, .symbols = { "__malloc_context" } },
	{ "the Java heap", true, .files = { "libjvm.so", "libj9vm*.so" } },
	{ "Go's heap", true, .symbols = { "runtime.mheap_" }, .note = "\4\0\0\0Go\0" },
	{ "V8's JavaScript heap", true, .files = { "node", "nodejs", "libnode.so*" } },
	{ "CPython's heap of small objects", true, .files = { "python[23]*", "libpython[23]*" } },
	{ "PHP's request heap", true, .files = { "php", "php[-0-9]*", "libphp*" } },
	{ "the managed heap of .NET", true, .files = { "libcoreclr.so" } },
};

enum {
	NOTE_SIZE = 8
};

static bool is_built_in(struct fs_module *program, const struct other *other)
{
	uint8_t page[FS_PAGE];
	if (!program || !fs_module_is_readable(program))
		return false;
	for (const char *const *symbol = other->symbols; *symbol; symbol++)
		if (fs_symbol_address(program->elf, *symbol))
			return true;
	return other->note && fs_read_at(program->elf->fd, page, sizeof page, 0) &&
	       memmem(page, sizeof page, other->note, NOTE_SIZE);
}

static bool is_present(const struct fs_target *target, const struct other *other)
{
	FS_ARRAY_EACH(code, &target->mappings)
		if (code->module && fs_matches_any(other->files, code->module->name))
			return true;
	return is_built_in(target->executable, other);
}

/* A program or a library that has a malloc of its own. NULL if there is none. */
static const char *find_replacement(const struct fs_malloc *reader)
{
	const struct fs_malloc_image *home = fs_malloc_image_at(reader, reader->main_arena);
	FS_ARRAY_EACH(image, &reader->images)
		if (image != home && !fs_starts_with(image->module->name, "ld-") &&
		    fs_module_is_readable(image->module) && fs_symbol_address(image->module->elf, "malloc"))
			return image->module->name;
	return NULL;
}

struct fs_error *fs_malloc_name_others(struct fs_malloc *reader, bool is_used)
{
	for (const struct other *other = others; other < others + FS_COUNT(others); other++) {
		if (!is_present(reader->subject->target, other))
			continue;
		if (!is_used)
			return fs_error_remedy(
				fs_error_new(
					FS_UNSUPPORTED,
					"this process uses %s, which cannot be read, and not glibc's malloc",
					other->name),
				other->is_runtime
					? "use that runtime's own heap profiler"
					: "use that allocator's own profiler, or run it with glibc's malloc");
		FS_TRY(fs_heap_say(
			reader->heap, &reader->standing_notes,
			"This process also has %s, which is not read. Only what it has from glibc's "
			"malloc is here.",
			other->name));
	}
	const char *replacement = is_used || !reader->main_arena ? NULL : find_replacement(reader);
	return replacement
		       ? fs_error_new(
				 FS_UNSUPPORTED,
				 "this process uses the malloc of %s, which cannot be read, and not glibc's",
				 replacement)
		       : NULL;
}
