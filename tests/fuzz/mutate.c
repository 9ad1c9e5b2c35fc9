#include "tests/fuzz/mutate.h"

#include "common/base/array.h"
#include "tests/fuzz/damage.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t size_max);

uint64_t fuzz_random(struct fuzz_mutator *mutator)
{
	uint64_t mixed = mutator->state += 0x9e3779b97f4a7c15;
	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

static uint64_t below(struct fuzz_mutator *mutator, uint64_t limit)
{
	return limit ? fuzz_random(mutator) % limit : 0;
}

/* Mostly where arithmetic goes wrong. */
static uint64_t edgy_number(struct fuzz_mutator *mutator)
{
	static const unsigned edges[] = { 0, 7, 8, 15, 16, 31, 32, 62, 63 };
	uint64_t near = below(mutator, 5) - 2, shift = below(mutator, 64);
	switch (below(mutator, 5)) {
	case 0:
		return below(mutator, 40);
	case 1:
		return fuzz_random(mutator) >> shift;
	case 2:
		return near - (UINT64_C(1) << shift);
	default:
		return near + (UINT64_C(1) << edges[below(mutator, FS_COUNT(edges))]);
	}
}

/* `data` may lie in the buffer. */
static void replace(struct fs_buffer *input, size_t at, size_t removed, const void *data, size_t size)
{
	struct fs_buffer out = { 0 };
	fs_buffer_append(&out, fs_buffer_text(input), at);
	fs_buffer_append(&out, data, size);
	fs_buffer_append(&out, fs_buffer_text(input) + at + removed, input->size - at - removed);
	fs_buffer_fini(input);
	*input = out;
}

static void mutate_blindly(struct fuzz_mutator *mutator, struct fs_buffer *input)
{
	size_t at = below(mutator, input->size), width = (size_t)1 << below(mutator, 4);
	size_t length = below(mutator, FS_MIN(input->size - at, 64) + 1);
	uint64_t number = edgy_number(mutator);
	char digits[24];
	switch (below(mutator, 8)) {
	case 0:
		replace(input, at, length, "", 0);
		break;
	case 1:
		replace(input, below(mutator, input->size), 0, fs_buffer_text(input) + at, length);
		break;
	case 2:
		replace(input, at, 0, digits, snprintf(digits, sizeof digits, "%" PRIu64, number));
		break;
	default:
		replace(input, at, FS_MIN(width, input->size - at), &number, width);
	}
}

static void mutate_bytes(struct fuzz_mutator *mutator, struct fs_buffer *input)
{
	if (mutator->is_blind || !below(mutator, 5)) {
		mutate_blindly(mutator, input);
		return;
	}
	size_t size = input->size;
	fuzz_require(fs_buffer_extend(input, 128));
	fs_buffer_truncate(input, LLVMFuzzerMutate(input->data, size, input->size));
}

enum {
	VARINT = 0,
	FIXED_64 = 1,
	DELIMITED = 2,
	FIXED_32 = 5,
};

struct field {
	size_t start, content, end;
	uint64_t key;
};

typedef FS_ARRAY(struct field) fields;

static bool split_fields(const struct fs_buffer *message, fields *out)
{
	struct fs_reader reader = { .data = message->data, .size = message->size };
	while (reader.pos < reader.size) {
		struct field field = { .start = reader.pos };
		field.key = fs_reader_varint(&reader);
		uint64_t type = field.key % 8, size = type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : 0;
		if (type == DELIMITED)
			size = fs_reader_varint(&reader);
		else if (type == VARINT)
			fs_reader_varint(&reader);
		else if (!size)
			return false;
		field.content = reader.pos;
		if (!fs_reader_bytes(&reader, size) || reader.failed)
			return false;
		field.end = reader.pos;
		fuzz_require(fs_array_push(out, field));
	}
	return true;
}

/* Changes one field and keeps the lengths around it right, which changing bytes seldom does. */
// NOLINTNEXTLINE(misc-no-recursion)
static void mutate_message(struct fuzz_mutator *mutator, struct fs_buffer *message)
{
	FS_AUTO(array) fields all = { 0 };
	if (!split_fields(message, &all)) {
		mutate_bytes(mutator, message);
		return;
	}
	unsigned how = below(mutator, 16);
	struct field field = { 0 };
	if (all.count && how > 1)
		field = all.items[below(mutator, all.count)];
	else
		field.key = (1 + below(mutator, 24)) * 8 + (below(mutator, 2) ? VARINT : DELIMITED);
	FS_AUTO(buffer) struct fs_buffer content = { 0 }, fresh = { 0 };
	uint64_t number = edgy_number(mutator);
	fs_buffer_append(&content, fs_buffer_text(message) + field.content, field.end - field.content);
	fs_buffer_put_varint(&fresh, field.key);
	if (field.key % 8 == DELIMITED) {
		if (content.size || below(mutator, 2))
			mutate_message(mutator, &content);
		fs_buffer_put_varint(&fresh, content.size);
		fs_buffer_append(&fresh, fs_buffer_text(&content), content.size);
	} else if (field.key % 8 == VARINT) {
		fs_buffer_put_varint(&fresh, number);
	} else {
		fs_buffer_append(&fresh, &number, content.size);
	}
	replace(message, field.start, how == 2 ? 0 : field.end - field.start, fresh.data,
		how == 3 ? 0 : fresh.size);
}

static void mutate_patches(struct fuzz_mutator *mutator, struct fs_buffer *input)
{
	struct fuzz_patch patch;
	uint64_t bits = fuzz_random(mutator);
	memcpy(&patch, &bits, sizeof bits);
	patch.value = edgy_number(mutator);
	size_t count = input->size / sizeof patch, at = below(mutator, count) * sizeof patch;
	unsigned how = count ? below(mutator, 8) : 0;
	if (how < 4 && count < FUZZ_PATCHES_MAX)
		replace(input, count * sizeof patch, 0, &patch, sizeof patch);
	else if (how < 5)
		replace(input, at, sizeof patch, "", 0);
	else if (how < 7)
		memcpy(input->data + at + offsetof(struct fuzz_patch, value), &patch.value,
		       sizeof patch.value);
	else
		input->data[at + below(mutator, sizeof patch)] = bits;
}

void fuzz_mutate(struct fuzz_mutator *mutator, enum fuzz_form form, struct fs_buffer *input)
{
	if (form == FUZZ_BYTES || !input->size || (form == FUZZ_MESSAGE && !below(mutator, 8))) {
		mutate_bytes(mutator, input);
		return;
	}
	uint8_t first = input->data[0];
	replace(input, 0, 1, "", 0);
	(form == FUZZ_MESSAGE ? mutate_message : mutate_patches)(mutator, input);
	replace(input, 0, 0, &first, 1);
}
