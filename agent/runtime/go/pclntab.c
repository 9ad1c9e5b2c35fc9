#include "agent/runtime/go/pclntab.h"

enum {
	/* Positions among a function's tables, and among its data. */
	INLINING_TABLE = 2,
	CALLS_DATA = 3,
	TABLE_BYTES_MAX = 1 << 20,
	VARINT_BITS_MAX = 35,
};

/* runtime._func. From Go 1.20 the line on which it starts follows. */
struct record {
	uint32_t entry, name, arguments, defer_return, sizes, files, lines, table_count, unit;
};

struct record_tail {
	uint8_t kind, flags, padding, data_count;
};

struct index_entry {
	uint32_t entry, record;
};

bool fs_go_function_get(struct fs_go_binary *binary, uint32_t position, struct fs_go_function *ret)
{
	struct index_entry index[2];
	struct record record;
	struct record_tail tail;
	if (!fs_go_read(binary, binary->functions + position * sizeof *index, index, sizeof index))
		return false;
	uint64_t at = binary->functions + index->record;
	uint64_t tables = at + sizeof record + (binary->has_start_lines ? sizeof(uint32_t) : 0) + sizeof tail;
	if (!fs_go_read(binary, at, &record, sizeof record) || record.entry != index->entry ||
	    !fs_go_read(binary, tables - sizeof tail, &tail, sizeof tail))
		return false;
	*ret = (struct fs_go_function){ .entry = binary->text + index[0].entry,
					.end = binary->text + index[1].entry,
					.name = record.name,
					.unit = record.unit,
					.kind = tail.kind,
					.flags = tail.flags,
					.sizes = record.sizes,
					.files = record.files,
					.lines = record.lines };
	if (record.table_count > INLINING_TABLE)
		ret->inlinings = fs_go_u32(binary, tables + INLINING_TABLE * sizeof(uint32_t));
	if (binary->function_data && tail.data_count > CALLS_DATA) {
		uint32_t offset = fs_go_u32(binary, tables + ((uint64_t)record.table_count + CALLS_DATA) *
								     sizeof offset);
		ret->calls = offset == UINT32_MAX ? 0 : binary->function_data + offset;
	}
	return true;
}

bool fs_go_function_at(struct fs_go_binary *binary, uint64_t address, struct fs_go_function *ret)
{
	if (address < binary->text || address >= binary->text_end)
		return false;
	uint32_t low = 0;
	for (uint32_t high = binary->function_count; low < high;) {
		uint32_t middle = low + (high - low) / 2;
		if (fs_go_u32(binary, binary->functions + middle * sizeof(struct index_entry)) <=
		    address - binary->text)
			low = middle + 1;
		else
			high = middle;
	}
	return low && fs_go_function_get(binary, low - 1, ret) && address >= ret->entry && address < ret->end;
}

void fs_go_function_name(struct fs_go_binary *binary, const struct fs_go_function *function, char *out,
			 size_t size)
{
	fs_go_text(binary, binary->names + function->name, out, size);
}

/* What cannot be read counts as 0, which ends a table. */
static uint32_t read_varint(struct fs_go_binary *binary, uint64_t *at)
{
	uint32_t value = 0;
	uint8_t byte = 0x80;
	for (unsigned shift = 0; byte >= 0x80 && shift < VARINT_BITS_MAX; shift += 7) {
		fs_go_read(binary, (*at)++, &byte, 1);
		value |= (uint32_t)(byte & 0x7f) << shift;
	}
	return value;
}

/* A table is pairs: a change of the value, from -1, in zigzag form; and the bytes of code for which it holds.
 */
static bool look_up(struct fs_go_binary *binary, const struct fs_go_function *function, uint32_t table,
		    uint64_t address, int32_t *ret)
{
	uint64_t start = binary->values + table, at = start, end = function->entry;
	for (uint32_t value = UINT32_MAX; table && at - start < TABLE_BYTES_MAX;) {
		uint32_t change = read_varint(binary, &at);
		if (!change && at > start + 1)
			break;
		value += -(change & 1) ^ (change >> 1);
		end += read_varint(binary, &at);
		if (address < end) {
			*ret = (int32_t)value;
			return true;
		}
	}
	return false;
}

bool fs_go_frame_size(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		      int32_t *ret)
{
	return look_up(binary, function, function->sizes, address, ret);
}

/* They are the compiler's shapes, which can be very long and which change with the program's types. */
static void drop_type_arguments(char *name)
{
	char *open = strchr(name, '['), *close = strrchr(name, ']');
	const size_t size = strlen("[...");
	if (!open || !close || close < open + size)
		return;
	memset(open + 1, '.', size - 1);
	memmove(open + size, close, strlen(close) + 1);
}

/* runtime.inlinedCall, in each format. False if it makes no sense. */
static bool read_call(struct fs_go_binary *binary, const struct fs_go_function *function, uint32_t position,
		      struct fs_go_source *out)
{
	uint32_t words[5];
	bool is_new = binary->has_start_lines;
	size_t size = (is_new ? 4 : 5) * sizeof *words;
	if (!fs_go_read(binary, function->calls + position * size, words, size))
		return false;
	uint32_t name = words[is_new ? 1 : 3];
	out->kind = (uint8_t)(is_new ? words[0] : words[0] >> 16);
	out->caller = function->entry + words[is_new ? 2 : 4];
	fs_go_text(binary, binary->names + name, out->name, sizeof out->name);
	return out->caller < function->end && binary->names + name < binary->units;
}

void fs_go_source_at(struct fs_go_binary *binary, const struct fs_go_function *function, uint64_t address,
		     struct fs_go_source *ret)
{
	int32_t call = -1, file = -1, line = 0;
	look_up(binary, function, function->inlinings, address, &call);
	bool is_inlined = call >= 0 && function->calls && read_call(binary, function, (uint32_t)call, ret);
	if (!is_inlined) {
		fs_go_function_name(binary, function, ret->name, sizeof ret->name);
		ret->kind = function->kind;
		ret->caller = 0;
	}
	drop_type_arguments(ret->name);
	ret->file[0] = '\0';
	ret->line = 0;
	/* The line of an inlined call that cannot be named is not this function's. */
	if ((call >= 0 && !is_inlined) || !look_up(binary, function, function->files, address, &file) ||
	    file < 0 || !look_up(binary, function, function->lines, address, &line) || line < 0)
		return;
	uint32_t path =
		fs_go_u32(binary, binary->units + ((uint64_t)function->unit + (uint32_t)file) * sizeof path);
	if (binary->files + path >= binary->values)
		return;
	fs_go_text(binary, binary->files + path, ret->file, sizeof ret->file);
	ret->line = (uint32_t)line;
}
