#include <utf8proc.h>

#include "agent/runtime/jvm/internal.h"

enum {
	COMPACT_CLASS_SHIFT = 42, /* in an object's first word */
	SUPERCLASSES_MAX = 64,
	FIELDS_MAX = 64,
	CHARACTERS_MAX = 1024,
	SHIFT_MASK = 63,
	ITEMS = 4, /* in one of the VM's own arrays of bytes or shorts, after its length */
	/* A field as a row of shorts. */
	ROW_NAME = 1,
	ROW_OFFSET = 4,
	ROW_SHORTS = 6,
	ROW_TAG_BITS = 2,
	/* A field in a stream has one more number for each of these flags. */
	FLAGS_WITH_NUMBERS = 0x15,
};

static uint64_t read_number(const struct jvm *vm, uint64_t address, size_t size)
{
	return fs_memory_word(&vm->space->memory, address, size);
}

static uint64_t widen(const struct jvm *vm, uint64_t narrow, enum fs_jvm_key base, enum fs_jvm_key shift)
{
	return narrow ? fs_jvm_get(vm, 0, base) + (narrow << (fs_jvm_get(vm, 0, shift) & SHIFT_MASK)) : 0;
}

uint64_t fs_jvm_class_of(const struct jvm *vm, uint64_t object)
{
	if (!object || !vm->flags.compresses_classes)
		return object ? fs_jvm_word(vm, object + WORD) : 0;
	uint64_t narrow = vm->flags.has_compact_headers ? fs_jvm_word(vm, object) >> COMPACT_CLASS_SHIFT
							: read_number(vm, object + WORD, sizeof(uint32_t));
	return widen(vm, narrow, VM_CLASS_BASE, VM_CLASS_SHIFT);
}

uint64_t fs_jvm_find_superclass(const struct jvm *vm, uint64_t class, const char *name)
{
	for (size_t i = 0; class && i < SUPERCLASSES_MAX; i++, class = fs_jvm_get(vm, class, CLASS_SUPER))
		if (fs_jvm_symbol_is(vm, fs_jvm_get(vm, class, CLASS_NAME), name))
			return class;
	return 0;
}

static uint64_t search_table(const struct jvm *vm, uint64_t table, uint64_t pool, const char *name)
{
	uint16_t row[ROW_SHORTS];
	uint64_t count = read_number(vm, table, sizeof(uint32_t)) / ROW_SHORTS;
	for (size_t i = 0; i < FS_MIN(count, FIELDS_MAX); i++)
		if (fs_memory_read(&vm->space->memory, table + ITEMS + i * sizeof row, row, sizeof row) &&
		    fs_jvm_symbol_is(vm, fs_jvm_pool_symbol(vm, pool, row[ROW_NAME]), name))
			return ((uint64_t)row[ROW_OFFSET + 1] << 16 | row[ROW_OFFSET]) >> ROW_TAG_BITS;
	return 0;
}

static uint64_t search_stream(const struct jvm *vm, uint64_t bytes, uint64_t pool, const char *name)
{
	struct fs_jvm_stream stream = fs_jvm_stream_at(vm, bytes + ITEMS);
	uint32_t count = fs_jvm_stream_unsigned(&stream);
	fs_jvm_stream_unsigned(&stream); /* the count of those that the VM adds */
	for (size_t i = 0; i < FS_MIN(count, FIELDS_MAX); i++) {
		struct {
			uint32_t name, type, offset, access, flags;
		} field;
		uint32_t *const numbers[] = { &field.name, &field.type, &field.offset, &field.access,
					      &field.flags };
		for (size_t j = 0; j < FS_COUNT(numbers); j++)
			*numbers[j] = fs_jvm_stream_unsigned(&stream);
		for (int more = __builtin_popcount(field.flags & FLAGS_WITH_NUMBERS); more; more--)
			fs_jvm_stream_unsigned(&stream);
		if (fs_jvm_symbol_is(vm, fs_jvm_pool_symbol(vm, pool, field.name), name))
			return field.offset;
	}
	return 0;
}

uint64_t fs_jvm_field_offset(const struct jvm *vm, uint64_t class, const char *name)
{
	uint64_t pool = fs_jvm_get(vm, class, CLASS_POOL), table = fs_jvm_get(vm, class, CLASS_FIELD_TABLE);
	return table ? search_table(vm, table, pool, name)
		     : search_stream(vm, fs_jvm_get(vm, class, CLASS_FIELD_STREAM), pool, name);
}

/* ZGC keeps in a reference whether its object may have moved. One that may have is not followed. */
static uint64_t uncolour(const struct jvm *vm, uint64_t reference)
{
	uint64_t globals = fs_jvm_get(vm, 0, VM_Z_GLOBALS), old_globals = fs_jvm_get(vm, 0, VM_X_GLOBALS);
	if (!vm->flags.has_z_generations) {
		uint64_t bad = old_globals ? fs_jvm_get(vm, old_globals, X_ADDRESS_BAD)
					   : fs_jvm_get(vm, globals, Z_ADDRESS_BAD);
		return reference & fs_jvm_word(vm, bad) ? 0 : reference;
	}
	if (reference & fs_jvm_word(vm, fs_jvm_get(vm, globals, Z_POINTER_BAD)))
		return 0;
	return reference >> (fs_jvm_word(vm, fs_jvm_get(vm, globals, Z_POINTER_SHIFT)) & SHIFT_MASK);
}

uint64_t fs_jvm_reference_at(const struct jvm *vm, uint64_t address)
{
	if (vm->flags.compresses_oops)
		return widen(vm, read_number(vm, address, sizeof(uint32_t)), VM_OOP_BASE, VM_OOP_SHIFT);
	return vm->flags.uses_z ? uncolour(vm, fs_jvm_word(vm, address)) : fs_jvm_word(vm, address);
}

/* An array's class has a negative number, whose bytes give the sizes of its header and of its items. */
struct java_array fs_jvm_array(const struct jvm *vm, uint64_t object)
{
	uint64_t layout = fs_jvm_get(vm, fs_jvm_class_of(vm, object), CLASS_LAYOUT),
		 item_bits = layout & 0xff;
	uint64_t length_at = vm->flags.has_compact_headers  ? WORD
			     : vm->flags.compresses_classes ? WORD + sizeof(uint32_t)
							    : 2 * (uint64_t)WORD;
	if ((int32_t)layout >= 0 || item_bits > 3)
		return (struct java_array){ 0 };
	return (struct java_array){ object + (layout >> 16 & 0xff),
				    read_number(vm, object + length_at, sizeof(uint32_t)),
				    UINT64_C(1) << item_bits };
}

uint64_t fs_jvm_array_number(const struct jvm *vm, struct java_array array, uint64_t index)
{
	return index < array.length ? read_number(vm, array.items + index * array.item_size, array.item_size)
				    : 0;
}

uint64_t fs_jvm_array_object(const struct jvm *vm, struct java_array array, uint64_t index)
{
	return index < array.length ? fs_jvm_reference_at(vm, array.items + index * array.item_size) : 0;
}

/* Its bytes are Latin-1 or UTF-16. */
void fs_jvm_put_string(const struct jvm *vm, uint64_t object, struct fs_buffer *out)
{
	uint64_t class = fs_jvm_find_superclass(vm, fs_jvm_class_of(vm, object), "java/lang/String");
	uint64_t value = fs_jvm_field_offset(vm, class, "value"),
		 coder = fs_jvm_field_offset(vm, class, "coder");
	struct java_array text =
		fs_jvm_array(vm, value && coder ? fs_jvm_reference_at(vm, object + value) : 0);
	if (text.length && read_number(vm, object + coder, 1))
		text = (struct java_array){ text.items, text.length / 2, 2 };
	for (size_t i = 0; i < FS_MIN(text.length, CHARACTERS_MAX); i++) {
		int32_t character = (uint16_t)fs_jvm_array_number(vm, text, i);
		int32_t low =
			(character & 0xfc00) == 0xd800 ? (uint16_t)fs_jvm_array_number(vm, text, i + 1) : 0;
		if ((low & 0xfc00) == 0xdc00) {
			character = 0x10000 + ((character & 0x3ff) << 10 | (low & 0x3ff));
			i++;
		}
		uint8_t bytes[4];
		character = character && utf8proc_codepoint_valid(character) ? character : 0xfffd;
		fs_buffer_append(out, bytes, (size_t)utf8proc_encode_char(character, bytes));
	}
}
