#include "agent/inspect/locals_value.h"

#include <dwarf.h>
#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/text.h"

enum {
	TEXT_MAX = 256, /* bytes of a string that are shown */
	TEXT_STEP = 64, /* a copied stack ends at a multiple of this */
};

static const char *const excuses[] = {
	[FS_OPTIMISED_OUT] = "optimised out",
	[FS_UNREADABLE] = "unavailable: its memory cannot be read",
	[FS_UNRECORDED] = "unavailable: in a register that was not copied",
	[FS_NOT_UNDERSTOOD] = "unavailable: its location is not understood",
};

struct value {
	const struct fs_frame_state *frame;
	const struct fs_value_type *type;
	struct fs_location location;
	size_t word;
};

static enum fs_finding read_bytes(const struct value *value, uint64_t offset, void *out, size_t size)
{
	return fs_location_read(value->frame, &value->location, offset, out, size);
}

static void put_escaped(struct fs_buffer *out, const char *text, size_t size, char quote)
{
	static const char special[] = "\n\t\r\\", letters[] = "ntr\\";
	char plain[TEXT_MAX + 1];
	for (size_t i = 0, count = 0; i <= size; i++) {
		const char *found = i < size ? strchr(special, text[i]) : "";
		if (!found && text[i] != quote) {
			plain[count++] = text[i];
			continue;
		}
		plain[count] = '\0';
		count = 0;
		fs_text_escape(out, plain);
		if (i < size)
			fs_buffer_printf(out, "\\%c",
					 !found	  ? quote
					 : *found ? letters[found - special]
						  : '0');
	}
}

static void put_text(struct fs_buffer *out, const char *text, size_t size, bool is_cut)
{
	fs_buffer_puts(out, "\"");
	put_escaped(out, text, size, '"');
	fs_buffer_puts(out, is_cut ? "\"..." : "\"");
}

/* `length` is SIZE_MAX for text that ends at a NUL. */
static void put_text_at(struct fs_buffer *out, const struct fs_memory *memory, uint64_t address,
			uint64_t length)
{
	char text[TEXT_MAX];
	size_t size = 0;
	while (address && size < FS_MIN(length, sizeof text)) {
		size_t part =
			FS_MIN(FS_MIN(length, sizeof text) - size, TEXT_STEP - (address + size) % TEXT_STEP);
		if (!fs_memory_read(memory, address + size, text + size, part))
			break;
		const char *end = length == SIZE_MAX ? memchr(text + size, '\0', part) : NULL;
		size = end ? length = (size_t)(end - text) : size + part;
	}
	if (size || !length)
		put_text(out, text, size, size < length);
	else
		fs_buffer_printf(out, "0x%" PRIx64 "%s", address, address ? " (unreadable)" : "");
}

static void put_integer(struct fs_buffer *out, unsigned __int128 bits, const struct fs_value_type *type)
{
	if (type->is_signed && (bits >> (8 * type->size - 1) & 1)) {
		fs_buffer_puts(out, "-");
		bits = -bits & ~(unsigned __int128)0 >> 8 * (sizeof bits - type->size);
	}
	char digits[40], *first = digits + sizeof digits;
	do
		*--first = (char)('0' + bits % 10);
	while (bits /= 10);
	fs_buffer_append(out, first, (size_t)(digits + sizeof digits - first));
}

/* With the fewest digits that give the number back. */
static void put_real(struct fs_buffer *out, const void *bytes, size_t size)
{
	union {
		float narrow;
		double wide;
		long double widest;
	} real;
	memcpy(&real, bytes, sizeof real);
	long double number = size == sizeof(float)    ? real.narrow
			     : size == sizeof(double) ? real.wide
						      : real.widest;
	char text[64];
	for (int digits = size == sizeof(float) ? FLT_DIG : DBL_DIG; digits <= DECIMAL_DIG; digits++) {
		snprintf(text, sizeof text, "%.*Lg", digits, number);
		if (number == (size == sizeof(float)	? strtof(text, NULL)
			       : size == sizeof(double) ? strtod(text, NULL)
							: strtold(text, NULL)))
			break;
	}
	fs_buffer_puts(out, text);
}

static const char *find_enumerator(const struct fs_value_type *type, uint64_t bits)
{
	for (size_t i = 0; i < type->enumerator_count; i++)
		if ((type->enumerators[i].value & UINT64_MAX >> (64 - 8 * type->size)) == bits)
			return type->enumerators[i].name;
	return NULL;
}

static enum fs_finding put_scalar(struct fs_buffer *out, const struct value *value)
{
	const struct fs_value_type *type = value->type;
	bool is_pointer = type->kind == FS_VALUE_POINTER || type->kind == FS_VALUE_C_STRING;
	unsigned __int128 bits = 0;
	enum fs_finding finding = read_bytes(value, 0, &bits, is_pointer ? value->word : type->size);
	if (finding != FS_FOUND)
		return finding;
	const char *name = type->kind == FS_VALUE_ENUMERATION ? find_enumerator(type, (uint64_t)bits)
			   : type->kind == FS_VALUE_BOOLEAN && bits <= 1 ? (bits ? "true" : "false")
									 : NULL;
	if (name)
		put_escaped(out, name, strnlen(name, TEXT_MAX), '"');
	else if (type->kind == FS_VALUE_POINTER)
		fs_buffer_printf(out, "0x%" PRIx64, (uint64_t)bits);
	else if (type->kind == FS_VALUE_C_STRING)
		put_text_at(out, value->frame->memory, (uint64_t)bits, SIZE_MAX);
	else if (type->kind == FS_VALUE_REAL)
		put_real(out, &bits, type->size);
	else
		put_integer(out, bits, type);
	if (type->kind == FS_VALUE_CHARACTER) {
		fs_buffer_puts(out, " '");
		put_escaped(out, (const char *)&bits, 1, '\'');
		fs_buffer_puts(out, "'");
	}
	return FS_FOUND;
}

static enum fs_finding put_characters(struct fs_buffer *out, const struct value *value)
{
	char text[TEXT_MAX];
	size_t size = FS_MIN(value->type->size, sizeof text);
	enum fs_finding finding = read_bytes(value, 0, text, size);
	if (finding == FS_FOUND)
		put_text(out, text, strnlen(text, size),
			 size < value->type->size && strnlen(text, size) == size);
	return finding;
}

static enum fs_finding put_counted_string(struct fs_buffer *out, const struct value *value)
{
	uint64_t address = 0, length = 0;
	enum fs_finding finding = read_bytes(value, value->type->text_at, &address, value->word)
					  ?: read_bytes(value, value->type->length_at, &length, value->word);
	if (finding == FS_FOUND)
		put_text_at(out, value->frame->memory, address, FS_MIN(length, TEXT_MAX + 1));
	return finding;
}

static enum fs_finding put_value(struct fs_buffer *out, const struct value *value)
{
	switch (value->type->kind) {
	case FS_VALUE_OTHER:
		fs_buffer_puts(out, value->location.count ? "not shown" : excuses[FS_OPTIMISED_OUT]);
		return FS_FOUND;
	case FS_VALUE_CHARACTERS:
		return put_characters(out, value);
	case FS_VALUE_COUNTED_STRING:
		return put_counted_string(out, value);
	default:
		return put_scalar(out, value);
	}
}

static enum fs_finding put_referent(struct fs_buffer *out, struct value value)
{
	struct fs_operation address = { .atom = DW_OP_constu };
	enum fs_finding finding = read_bytes(&value, 0, &address.first, value.word);
	value.location = (struct fs_location){ &address, 1 };
	if (finding == FS_FOUND && (value.type->kind == FS_VALUE_OTHER || put_value(out, &value) != FS_FOUND))
		fs_buffer_printf(out, "@0x%" PRIx64, address.first);
	return finding;
}

void fs_put_variable_value(struct fs_buffer *out, const struct fs_frame_state *frame,
			   const struct fs_variable *variable)
{
	struct value value = { frame, variable->type, variable->location,
			       fs_word_size(frame->registers.is_32_bit) };
	enum fs_finding finding =
		value.type->is_reference ? put_referent(out, value) : put_value(out, &value);
	if (finding != FS_FOUND)
		fs_buffer_puts(out, excuses[finding]);
}
