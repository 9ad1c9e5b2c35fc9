#include "agent/runtime/rust/panic.h"

#include <utf8proc.h>

#define WORD sizeof(uint64_t)
#define TEXT_MAX (16 * FS_MIB)
/* No pointer is lower, and no length is higher. */
#define ADDRESS_MIN (64 * FS_KIB)

enum {
	/* From the call that aborts or unwinds to the function that began the panic. */
	WINDOW_WORDS = 256,
	ARGUMENTS_DISTANCE_MAX = 16384,
	LINE_MAX_NUMBER = 10000000,
};

struct window {
	uint64_t start, words[WINDOW_WORDS];
	size_t count;
};

/* Cuts a long text between two characters. Leaves `out` empty unless it is UTF-8. */
static bool read_text(const struct fs_memory *memory, uint64_t address, uint64_t length, char *out,
		      size_t size)
{
	size_t taken = FS_MIN(length, size - 1), valid = 0;
	bool is_read = length && length <= TEXT_MAX && fs_memory_read(memory, address, out, taken);
	for (int32_t code = 0; is_read && valid < taken;) {
		utf8proc_ssize_t step =
			utf8proc_iterate((uint8_t *)out + valid, (utf8proc_ssize_t)(taken - valid), &code);
		if (step <= 0 || !code)
			break;
		valid += (size_t)step;
	}
	bool is_text = is_read && (valid == length || (taken < length && taken - valid < sizeof(int32_t)));
	out[is_text ? valid : 0] = '\0';
	return is_text;
}

/* Its capacity comes before or after its pointer, by the version; its length is last. */
static bool read_string(const struct fs_memory *memory, const uint64_t string[static 3],
			struct fs_rust_panic *panic)
{
	uint64_t pointer = FS_MAX(string[0], string[1]), capacity = FS_MIN(string[0], string[1]);
	return pointer >= ADDRESS_MIN && capacity <= TEXT_MAX && string[2] <= capacity &&
	       read_text(memory, pointer, string[2], panic->message, sizeof panic->message);
}

static bool read_str(const struct fs_memory *memory, uint64_t address, struct fs_rust_panic *panic)
{
	uint64_t str[2];
	return fs_memory_read(memory, address, str, sizeof str) &&
	       read_text(memory, str[0], str[1], panic->message, sizeof panic->message);
}

static bool read_location(const struct fs_memory *memory, uint64_t address, struct fs_rust_panic *ret)
{
	struct {
		uint64_t file, length;
		uint32_t line, column;
	} location;
	if (address % WORD || !fs_memory_read(memory, address, &location, sizeof location) ||
	    !location.line || location.line > LINE_MAX_NUMBER || !location.column ||
	    location.length < strlen(".rs") || location.length >= sizeof ret->file ||
	    !read_text(memory, location.file, location.length, ret->file, sizeof ret->file))
		return false;
	ret->line = location.line;
	ret->column = location.column;
	return strcmp(ret->file + location.length - strlen(".rs"), ".rs") == 0;
}

/*
 * A PanicInfo has the arguments of its message, the location, and a flag. Old versions put two words before
 * them. A frame further in has its address.
 */
static bool may_be_info(const struct window *window, size_t at)
{
	uint64_t address = window->start + at * WORD;
	if (window->words[at] - window->start > ARGUMENTS_DISTANCE_MAX || (uint8_t)window->words[at + 2] > 1)
		return false;
	for (size_t i = 0; i < at; i++)
		if (window->words[i] == address || window->words[i] == address - 2 * WORD)
			return true;
	return false;
}

/* By the version, directly or through another word of the stack. */
static bool leads_to(const struct window *window, uint64_t pointer, uint64_t target)
{
	uint64_t at = (pointer - window->start) / WORD;
	return pointer == target || (at < window->count && window->words[at] == target);
}

/* The hook has had the message formatted, into a string that lies beside a pointer to the arguments. */
static bool read_formatted(const struct fs_memory *memory, const struct window *window, size_t info,
			   struct fs_rust_panic *panic)
{
	const uint64_t *words = window->words;
	for (size_t i = info; i--;)
		if (leads_to(window, words[i], words[info]) &&
		    ((i >= 3 && read_string(memory, &words[i - 3], panic)) ||
		     read_string(memory, &words[i + 1], panic)))
			return true;
	return false;
}

/* Arguments that are only a literal: a list of one piece with no values or, of late, a tagged length. */
static bool read_literal(const struct fs_memory *memory, uint64_t address, struct fs_rust_panic *panic)
{
	uint64_t words[6];
	if (!fs_memory_read(memory, address, words, sizeof words))
		return false;
	if (words[1] == 1)
		return !words[words[2] ? 3 : 5] && read_str(memory, words[0], panic);
	/* A number of pieces is odd too, but a list of them is no text. */
	return words[1] & 1 && !read_str(memory, words[0], &(struct fs_rust_panic){ 0 }) &&
	       read_text(memory, words[0], words[1] / 2, panic->message, sizeof panic->message);
}

bool fs_rust_find_panic(const struct fs_memory *memory, uint64_t sp, struct fs_rust_panic *ret)
{
	struct window window = { .start = sp - sp % WORD, .count = WINDOW_WORDS };
	/* The stack may end sooner. */
	while (window.count && !fs_memory_read(memory, window.start, window.words, window.count * WORD))
		window.count -= WINDOW_WORDS / 16;
	struct fs_rust_panic other;
	size_t info = 0;
	for (size_t at = 1; at + 2 < window.count; at++) {
		if (!may_be_info(&window, at) ||
		    !read_location(memory, window.words[at + 1], info ? &other : ret))
			continue;
		if (info && window.words[at + 1] != window.words[info + 1])
			return false;
		info = at;
	}
	ret->message[0] = '\0';
	if (info && !read_literal(memory, window.words[info], ret))
		read_formatted(memory, &window, info, ret);
	return info;
}

bool fs_rust_is_exception(const struct fs_memory *memory, uint64_t exception)
{
	/* Old versions made a number of these letters, and so have them backwards. */
	char class[WORD];
	return fs_memory_read(memory, exception, class, sizeof class) &&
	       (memcmp(class, "MOZ\0RUST", WORD) == 0 || memcmp(class, "TSUR\0ZOM", WORD) == 0);
}

void fs_rust_read_exception(const struct fs_memory *memory, uint64_t exception, struct fs_rust_panic *panic)
{
	/* Of the boxed payload, newest version first. Its table of methods starts with its size and
	 * alignment. */
	static const uint64_t offsets[] = { 40, 72, 64 };
	for (size_t i = 0; i < FS_COUNT(offsets); i++) {
		uint64_t box[2], table[3], string[3];
		if (!fs_memory_read(memory, exception + offsets[i], box, sizeof box) ||
		    !fs_memory_read(memory, box[1], table, sizeof table) || table[2] != WORD)
			continue;
		if (table[1] == 2 * WORD ? read_str(memory, box[0], panic)
					 : table[1] == sizeof string &&
						   fs_memory_read(memory, box[0], string, sizeof string) &&
						   read_string(memory, string, panic))
			return;
	}
}
