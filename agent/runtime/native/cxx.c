#include "agent/runtime/native/cxx.h"

#include <stdio.h>

#include "agent/runtime/native/arguments_x86_64.h"
#include "common/base/map.h"
#include "common/base/text.h"
#include "common/elf/demangle.h"

#define THREAD_VARIABLES_MAX (64 * FS_KIB)

enum {
	MANGLED_MAX = 1024,
	BASES_MAX = 16,
	CANDIDATES_MAX = 2048,
	LIBRARIES_MAX = 128, /* with thread-local variables */
	LIBRARY_WORDS = 64,
	HOOKS_KNOWN_MAX = 4096,
	/* In the header that precedes every exception object. */
	UNWIND_HEADER_SIZE = 32,
};

/* Sizes that depend on the width of a pointer: the distance of a field from the unwind header, below it. */
static uint64_t type_below(size_t word)
{
	return word == 8 ? 80 : 48;
}

static uint64_t handler_count_below(size_t word)
{
	return word == 8 ? 40 : 28;
}

/* `mangled` is a type_info's name. */
static void put_type_name(const char *mangled, struct fs_buffer *out)
{
	static const char lead[] = "typeinfo name for ";
	char symbol[MANGLED_MAX + sizeof "_ZTS"];
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	mangled += *mangled == '*'; /* marks a type that is local to its file */
	snprintf(symbol, sizeof symbol, "_ZTS%s", mangled);
	fs_demangle(symbol, &name);
	fs_buffer_puts(out, fs_starts_with(fs_buffer_text(&name), lead) ? fs_buffer_text(&name) + strlen(lead)
									: mangled);
}

/* A type_info is a table of virtual functions and then the name; with one base class, that follows. */
static bool read_mangled_name(const struct fs_memory *memory, uint64_t type, size_t word,
			      char name[static MANGLED_MAX])
{
	uint64_t text = fs_memory_word(memory, type + word, word);
	name[0] = '\0';
	return text && fs_memory_text(memory, text, name, MANGLED_MAX) && name[0];
}

static bool has_single_base(const struct fs_memory *memory, uint64_t type, size_t word)
{
	char kind[MANGLED_MAX];
	uint64_t own_type = fs_memory_word(memory, fs_memory_word(memory, type, word) - word, word);
	return read_mangled_name(memory, own_type, word, kind) &&
	       fs_equal(kind, "N10__cxxabiv120__si_class_type_infoE");
}

/* Before a vtable's functions come the distance to the whole object and the type_info, which has a class too.
 */
bool fs_cxx_put_class(const struct fs_memory *memory, uint64_t vtable, struct fs_buffer *out)
{
	uint64_t before[2];
	size_t word = sizeof *before;
	char name[MANGLED_MAX];
	if (!fs_memory_read(memory, vtable - sizeof before, before, sizeof before) || before[0] || !before[1])
		return false;
	uint64_t kind = fs_memory_word(memory, fs_memory_word(memory, before[1], word) - word, word);
	if (!read_mangled_name(memory, kind, word, name) || !fs_starts_with(name, "N10__cxxabiv1") ||
	    !fs_ends_with(name, "_class_type_infoE"))
		return false;
	read_mangled_name(memory, before[1], word, name); /* a name that is too long stays mangled */
	if (*name)
		put_type_name(name, out);
	return *name;
}

/* Where in the object the pointer to its text is. No code of the program's runs, so what() itself is out of
 * reach. */
static bool find_message(const struct fs_memory *memory, uint64_t type, size_t word, uint64_t *ret_offset)
{
	char name[MANGLED_MAX];
	for (int i = 0; i < BASES_MAX && read_mangled_name(memory, type, word, name); i++) {
		bool is_error = fs_equal(name, "St13runtime_error") || fs_equal(name, "St11logic_error");
		*ret_offset = is_error ? word : 0;
		if (is_error || fs_equal(name, "PKc") ||
		    fs_equal(name, "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"))
			return true;
		if (!has_single_base(memory, type, word))
			break;
		type = fs_memory_word(memory, type + 2 * word, word);
	}
	return false;
}

static void read_message(const struct fs_memory *memory, uint64_t object, uint64_t type, size_t word,
			 struct fs_last_words *words)
{
	uint64_t offset = 0;
	if (find_message(memory, type, word, &offset))
		fs_memory_text(memory, fs_memory_word(memory, object + offset, word),
			       words->exception_message, sizeof words->exception_message);
}

/* The object of the exception whose header is at `header`, if that is one which a handler has; else 0. */
static uint64_t caught_object(const struct fs_dying *dying, uint64_t header)
{
	size_t word = dying->word_size;
	uint64_t unwind = header + type_below(word);
	uint64_t class = fs_memory_word(&dying->memory, unwind, sizeof class);
	/* "GNUCC++", and then 1 if it only refers to an exception that was thrown before. */
	if (class >> 8 != 0x474e5543432b2b)
		return 0;
	if (!fs_memory_word(&dying->memory, unwind - handler_count_below(word), sizeof(int)))
		return 0;
	return class & 0xff ? fs_memory_word(&dying->memory, header, word) : unwind + UNWIND_HEADER_SIZE;
}

struct search {
	const struct fs_dying *dying;
	unsigned candidates;
	uint64_t object;
};

static const struct fs_proc_mapping *writable_mapping(const struct fs_dying *dying, uint64_t address)
{
	return fs_proc_writable_mapping(dying->mappings, dying->mapping_count, address);
}

/* From the highest word down. */
static void search_words(struct search *search, uint64_t low, uint64_t high)
{
	const struct fs_dying *dying = search->dying;
	size_t word = dying->word_size;
	FS_AUTO(free) uint8_t *copy = search->object || low >= high ? NULL : malloc(high - low);
	if (!copy || !fs_memory_read(&dying->memory, low, copy, high - low))
		return;
	for (size_t end = high - low; end >= word && !search->object && search->candidates < CANDIDATES_MAX;
	     end -= word) {
		uint64_t pointer = 0;
		memcpy(&pointer, copy + end - word, word);
		if (pointer % word || !writable_mapping(dying, pointer))
			continue;
		search->candidates++;
		search->object = caught_object(dying, pointer);
	}
}

/*
 * The library keeps the exception that is being handled in a thread-local variable without a symbol. A
 * pointer counts only if it leads to the header of one. The variables of a library that was loaded late are
 * found through the vector in the thread's control block, whose entries are two words, after their number.
 */
static uint64_t find_current_object(const struct fs_dying *dying)
{
	struct search search = { .dying = dying };
	size_t word = dying->word_size;
	uint64_t top = dying->thread_pointer;
	const struct fs_proc_mapping *own = writable_mapping(dying, top);
	if (!own)
		return 0;
	uint64_t vector = fs_memory_word(&dying->memory, top + word, word), lowest = top;
	uint64_t count = fs_memory_word(&dying->memory, vector - 2 * word, word);
	for (uint64_t i = 1; i <= FS_MIN(count, LIBRARIES_MAX); i++) {
		uint64_t block = fs_memory_word(&dying->memory, vector + 2 * word * i, word);
		const struct fs_proc_mapping *mapping = writable_mapping(dying, block);
		if (mapping == own && block < top && top - block <= THREAD_VARIABLES_MAX)
			lowest = FS_MIN(lowest, block);
		else if (mapping)
			search_words(&search, block, FS_MIN(block + LIBRARY_WORDS * word, mapping->end));
	}
	search_words(&search, lowest, top);
	return search.object;
}

void fs_cxx_read_current_exception(const struct fs_dying *dying, struct fs_last_words *words)
{
	const struct fs_memory *memory = &dying->memory;
	size_t word = dying->word_size;
	uint64_t object = find_current_object(dying);
	uint64_t type =
		object ? fs_memory_word(memory, object - UNWIND_HEADER_SIZE - type_below(word), word) : 0;
	char mangled[MANGLED_MAX];
	if (!type || !read_mangled_name(memory, type, word, mangled))
		return;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	put_type_name(mangled, &name);
	snprintf(words->exception_type, sizeof words->exception_type, "%s", fs_buffer_text(&name));
	read_message(memory, object, type, word, words);
}

bool fs_cxx_is_terminating(const struct fs_walk *walk)
{
	static const char *const functions[] = { "std::terminate()",
						 "__cxxabiv1::__terminate(*",
						 "__gxx_personality_v0",
						 "__cxa_throw",
						 "__cxa_rethrow",
						 "__cxa_call_terminate",
						 NULL };
	for (size_t i = 0; i < FS_MIN(walk->steps.count, FS_CYCLE_MAX); i++)
		if (fs_matches_any(functions, walk->steps.items[i].site->frame->function))
			return true;
	return false;
}

/* Every file of every process is searched, so the answer is kept for each file. */
static uint64_t find_throw_function(struct fs_module *module)
{
	static struct fs_map known;
	if (!module || !fs_module_is_readable(module))
		return 0;
	const struct stat *status = &module->elf->status;
	uint64_t key[] = { status->st_dev, status->st_ino, (uint64_t)status->st_ctim.tv_sec,
			   (uint64_t)status->st_ctim.tv_nsec };
	if (fs_map_count(&known) > HOOKS_KNOWN_MAX)
		fs_map_fini(&known);
	bool added = false;
	uint64_t *address = fs_map_put(&known, key, sizeof key, sizeof *address, &added);
	if (added)
		*address = fs_symbol_address(module->elf, "__cxa_throw");
	return address ? *address : 0;
}

/* The program's own copy is the one that it calls, and else the shared library's. */
struct fs_throw_hook fs_cxx_find_throw_hook(const void *state FS_UNUSED, const struct fs_target *target)
{
	static const char *const libraries[] = { "libstdc++*.so*", "libc++abi*.so*", NULL };
	struct fs_throw_hook hook = { 0 };
	int best = 0;
	FS_ARRAY_EACH(mapping, &target->mappings) {
		uint64_t function = mapping->has_bias ? find_throw_function(mapping->module) : 0,
			 address = function + mapping->bias;
		if (!function || address < mapping->start || address >= mapping->end)
			continue;
		int rank = mapping->module == target->executable
				   ? 3
				   : 1 + fs_matches_any(libraries, mapping->module->name);
		hook = (struct fs_throw_hook){ rank > best ? address : hook.address, .has_others = best > 0 };
		best = FS_MAX(best, rank);
	}
	return hook;
}

uint64_t fs_cxx_thrown_type(void *state FS_UNUSED, const struct fs_throwing *throwing)
{
	return fs_second_argument(throwing->registers, throwing->stack);
}

void fs_cxx_read_message(const struct fs_registers *registers, const struct fs_memory *live,
			 struct fs_last_words *words)
{
	read_message(live, fs_first_argument(registers, live), fs_second_argument(registers, live),
		     fs_word_size(registers->is_32_bit), words);
}

static bool read_file(const void *context, uint64_t address, void *out, size_t size)
{
	return fs_elf_read(context, address, out, size);
}

/* The file first, as the process may have ended. It has the name's address unless only a relocation does. */
void fs_cxx_name_type(void *state FS_UNUSED, const struct fs_target *target, const struct fs_memory *live,
		      uint64_t type, struct fs_buffer *out)
{
	/* A file's data follows its code. */
	size_t count = fs_array_count_up_to(&target->mappings, type);
	const struct fs_mapping *mapping = count ? &target->mappings.items[count - 1] : NULL;
	if (!mapping || !mapping->has_bias || !fs_module_is_readable(mapping->module))
		return;
	const struct fs_elf *elf = mapping->module->elf;
	size_t word = elf->is_64_bit ? 8 : 4;
	char mangled[MANGLED_MAX];
	if (read_mangled_name(&(struct fs_memory){ .read = read_file, .context = elf }, type - mapping->bias,
			      word, mangled)) {
		put_type_name(mangled, out);
		return;
	}
	FS_AUTO(buffer) struct fs_buffer symbol = { 0 };
	fs_symbol_object_name(elf, type - mapping->bias, &symbol);
	if (fs_starts_with(fs_buffer_text(&symbol), "_ZTI"))
		put_type_name(fs_buffer_text(&symbol) + strlen("_ZTI"), out);
	else if (read_mangled_name(live, type, word, mangled))
		put_type_name(mangled, out);
}
