#include "agent/runtime/dotnet/assembly/bounds.h"

enum {
	ENTRIES_MAX = 1 << 20,
	NIBBLES_MAX = 11, /* of a number, at 3 bits each */
	SOURCE_BITS = 2,
};

/* A place in the IL is stored plus FIRST_PLACE, which leaves room for these. */
enum {
	EPILOG,
	PROLOG,
	NO_PLACE,
	FIRST_PLACE,
};

/* Stands for the first size where a profiler has rewritten the method, and then two sizes follow. */
#define REWRITTEN UINT32_MAX

struct bits {
	struct fs_cursor *cursor;
	uint64_t held;
	unsigned count;
};

struct table {
	struct bits bits;
	uint32_t left;
	unsigned step_bits, place_bits; /* 0 unless it is packed */
	uint64_t offset;		/* of the present entry's machine code */
	uint32_t place;
};

/* Low bits first; at most 32. */
static uint32_t take(struct bits *bits, unsigned count)
{
	for (; bits->count < count; bits->count += 8)
		bits->held |= (uint64_t)fs_cursor_byte(bits->cursor) << bits->count;
	uint32_t value = (uint32_t)(bits->held & ((UINT64_C(1) << count) - 1));
	bits->held >>= count;
	bits->count -= count;
	return value;
}

static void align(struct bits *bits)
{
	*bits = (struct bits){ .cursor = bits->cursor };
}

/* The high bit of a nibble says that another follows. */
static uint32_t take_number(struct bits *bits)
{
	uint32_t value = 0;
	for (unsigned i = 0; i < NIBBLES_MAX; i++) {
		uint32_t nibble = take(bits, 4);
		value = value << 3 | (nibble & 7);
		if (nibble < 8)
			return value;
	}
	bits->cursor->failed = true;
	return 0;
}

static bool skip_sizes(struct bits *bits)
{
	uint32_t size = take_number(bits), skipped = 0;
	if (size == REWRITTEN) {
		/* The second table has the places in the original IL, which is what a PDB describes. */
		size = take_number(bits);
		uint32_t original_size = take_number(bits);
		skipped = original_size ? size : 0;
	}
	take_number(bits); /* the size of the variables' table */
	align(bits);
	bits->cursor->at += skipped;
	return size;
}

static bool open_table(struct table *table, bool is_packed)
{
	struct bits *bits = &table->bits;
	if (!skip_sizes(bits))
		return false;
	table->left = take_number(bits);
	if (is_packed) {
		table->step_bits = take_number(bits) + 1;
		table->place_bits = take_number(bits) + 1;
		align(bits);
		if (table->step_bits - 1 >= 32 || table->place_bits - 1 >= 32)
			return false;
	}
	return table->left <= ENTRIES_MAX;
}

static bool next_entry(struct table *table)
{
	struct bits *bits = &table->bits;
	if (!table->left)
		return false;
	table->left--;
	if (table->step_bits) {
		take(bits, SOURCE_BITS);
		table->offset += take(bits, table->step_bits);
		table->place = take(bits, table->place_bits);
	} else {
		table->offset += take_number(bits);
		table->place = take_number(bits);
		take_number(bits);
	}
	return !bits->cursor->failed;
}

bool fs_bounds_find(struct fs_cursor *cursor, bool is_packed, uint32_t offset, uint32_t *ret)
{
	struct table table = { .bits.cursor = cursor };
	if (!open_table(&table, is_packed))
		return false;
	uint32_t place = FIRST_PLACE;
	uint64_t begin = 0;
	bool has_more;
	while ((has_more = next_entry(&table)) && table.offset <= offset) {
		/* An epilog goes with the statement before it. The first prolog goes with the method's start.
		 */
		if (table.place >= FIRST_PLACE || (table.place != EPILOG && table.offset > begin))
			place = table.place;
		begin = table.offset;
	}
	/* A funclet's prolog goes with its first statement. */
	for (; place == PROLOG && has_more; has_more = next_entry(&table))
		if (table.place >= FIRST_PLACE)
			place = table.place;
	if (cursor->failed || place < FIRST_PLACE)
		return false;
	*ret = place - FIRST_PLACE;
	return true;
}
