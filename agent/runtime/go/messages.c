#include "agent/runtime/go/messages.h"

#include <inttypes.h>
#include <signal.h>

#include "common/base/reader.h"
#include "common/base/text.h"

enum {
	WORD = sizeof(uint64_t),
	TEXT_MAX = 1000,
	TYPE_NAME_MAX = 256,
	PANICS_MAX = 4,
	FRAME_WORDS_MAX = 32,
	G_WORDS = 48,
};

/* The start of abi.Type. */
struct type {
	uint64_t size, pointer_bytes;
	uint32_t hash;
	uint8_t flags, alignments[2], kind;
	uint64_t equal, pointer_map;
	uint32_t name, pointer_type;
};

enum {
	HAS_EXTRA_STAR = 2, /* a flag: it shares its pointer type's name */
	KIND_MASK = 31,
	BOOLEAN = 1,
	LAST_SIGNED = 6,
	LAST_UNSIGNED = 12,
	FLOAT = 13,
	DOUBLE = 14,
	STRING = 24,
};

static bool read_any(const struct fs_go_process *process, uint64_t address, void *out, size_t size)
{
	return fs_memory_read(process->memory, address, out, size) ||
	       fs_go_read(process->binary, address - process->bias, out, size);
}

/* `string` is its address and its length. */
static bool put_string(const struct fs_go_process *process, const uint64_t string[static 2],
		       struct fs_buffer *out)
{
	char text[TEXT_MAX + 1] = "";
	bool is_read = read_any(process, string[0], text, FS_MIN(string[1], TEXT_MAX));
	if (is_read)
		fs_buffer_puts(out, text);
	return is_read;
}

/* A name is a byte of flags, its length and its text. */
static void put_type(const struct fs_go_process *process, const struct type *type, struct fs_buffer *out)
{
	uint8_t name[TYPE_NAME_MAX] = { 0 };
	struct fs_reader reader = { .data = name, .size = sizeof name, .pos = 1 };
	if (process->binary->types)
		fs_go_read(process->binary, process->binary->types + type->name, name, sizeof name);
	uint64_t length = fs_reader_varint(&reader), star = type->flags & HAS_EXTRA_STAR ? 1 : 0;
	const char *text = (const char *)fs_reader_bytes(&reader, length);
	if (text && length > star)
		fs_buffer_printf(out, "a value of the type %.*s", (int)(length - star), text + star);
	else
		fs_buffer_puts(out, "a value of an unknown type");
}

/* An error or a Stringer has been replaced with its text by now. */
static void put_value(const struct fs_go_process *process, const uint64_t interface[static 2],
		      struct fs_buffer *out)
{
	struct type type;
	union {
		uint64_t words[2];
		float narrow;
		double wide;
	} value = { { 0 } };
	if (!interface[0] || !read_any(process, interface[0], &type, sizeof type)) {
		fs_buffer_puts(out, interface[0] ? "a value that cannot be read" : "nil");
		return;
	}
	unsigned kind = type.kind & KIND_MASK;
	bool is_plain = kind && type.size &&
			(kind == STRING ? type.size == sizeof value : kind <= DOUBLE && type.size <= WORD) &&
			read_any(process, interface[1], &value, type.size);
	uint64_t sign = is_plain && kind <= LAST_SIGNED ? UINT64_C(1) << (8 * type.size - 1) : 0;
	if (!is_plain || (kind == STRING && !put_string(process, value.words, out)))
		put_type(process, &type, out);
	else if (kind == BOOLEAN)
		fs_buffer_puts(out, value.words[0] ? "true" : "false");
	else if (kind <= LAST_SIGNED)
		fs_buffer_printf(out, "%" PRId64, (int64_t)((value.words[0] ^ sign) - sign));
	else if (kind <= LAST_UNSIGNED)
		fs_buffer_printf(out, "%" PRIu64, value.words[0]);
	else if (kind != STRING)
		fs_buffer_printf(out, "%g", kind == FLOAT ? (double)value.narrow : value.wide);
}

/* A record has the value, and then the link to the one before. In older versions a word of its own comes
 * first. */
void fs_go_put_panic(const struct fs_go_process *process, uint64_t goroutine, struct fs_buffer *out)
{
	const struct fs_memory *memory = process->memory;
	uint64_t record = fs_memory_word(memory, goroutine + FS_GO_G_PANIC, WORD), words[4], later[2] = { 0 };
	uint64_t low = fs_memory_word(memory, goroutine + FS_GO_G_LOW, WORD),
		 high = fs_memory_word(memory, goroutine + FS_GO_G_HIGH, WORD);
	const uint64_t *value = NULL;
	for (size_t i = 0; i < PANICS_MAX && record && fs_memory_read(memory, record, words, sizeof words);
	     i++) {
		/* That word leads into the stack or is 0, and no type lies there. */
		value = value ?: words + (!words[0] || (words[0] >= low && words[0] < high));
		/* A value that is raised again is told once, and runtime.Goexit has none. */
		if (!i || (value[0] && memcmp(value, later, sizeof later) != 0)) {
			fs_buffer_puts(out, i ? "; during the panic: " : "");
			put_value(process, value, out);
		}
		memcpy(later, value, sizeof later);
		record = value[2];
	}
}

static bool is_printing_closure(const struct fs_go_process *process, uint64_t address)
{
	struct fs_go_function function;
	char name[32];
	if (!fs_go_function_at(process->binary, address - process->bias, &function) ||
	    function.entry != address - process->bias)
		return false;
	fs_go_function_name(process->binary, &function, name, sizeof name);
	return fs_equal(name, "runtime.throw.func1") || fs_equal(name, "runtime.fatal.func1");
}

/* The argument came in registers. But the frame holds the closure that printed it, which may also have a
 * panic. */
void fs_go_put_thrown(const struct fs_go_process *process, uint64_t sp, size_t frame_size,
		      struct fs_buffer *out)
{
	uint64_t words[FRAME_WORDS_MAX + 3] = { 0 };
	size_t count = FS_MIN(frame_size / WORD, FRAME_WORDS_MAX);
	if (!fs_memory_read(process->memory, sp, words, count * WORD))
		return;
	for (size_t i = 0; i < count; i++) {
		if (!is_printing_closure(process, words[i]))
			continue;
		const uint64_t *string = words + i + (words[i + 2] > UINT16_MAX ? 2 : 1);
		if (string[1] <= UINT16_MAX)
			put_string(process, string, out);
		return;
	}
}

/* Their place in a g changes, but not their order: the signal, a slice, the code, the address and the
 * instruction. */
bool fs_go_find_fault(const struct fs_memory *memory, uint64_t goroutine, uint64_t ip,
		      struct fs_go_signal *ret)
{
	uint64_t words[G_WORDS];
	if (!fs_memory_read(memory, goroutine, words, sizeof words))
		return false;
	for (size_t i = FS_GO_G_PC / WORD + 6; i < G_WORDS; i++) {
		uint32_t signal = (uint32_t)words[i - 6];
		if (words[i] == ip && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE)) {
			*ret = (struct fs_go_signal){ .number = (int)signal,
						      .code = (int)words[i - 2],
						      .address = words[i - 1] };
			return true;
		}
	}
	return false;
}
