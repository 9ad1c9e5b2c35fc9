#include "tests/fuzz/damage.h"

#include <execinfo.h>

enum {
	CALLERS = 7,
	GROUP_MAX = 256,
};

enum how {
	SET,
	ADD,
	FLIP,
	POINT_AT_ITSELF,
	POINT_AT_A_SIBLING,
	POINT_ELSEWHERE,
	COPY_FROM_A_SIBLING,
	REFUSE,
	HOW_COUNT,
};

static void learn(struct fuzz_damage *damage, struct fuzz_extent extent)
{
	void *callers[CALLERS] = { 0 };
	backtrace(callers, CALLERS);
	size_t *position = fs_map_get(&damage->by_caller, callers, sizeof callers);
	if (!position) {
		position = fs_map_put(&damage->by_caller, callers, sizeof callers, sizeof *position, NULL);
		fuzz_require(position && fs_array_push(&damage->groups, (fuzz_extents){ 0 }));
		*position = damage->groups.count - 1;
	}
	fuzz_extents *group = &damage->groups.items[*position];
	fuzz_require(group->count == GROUP_MAX || fs_array_push(group, extent));
}

static uint64_t word_at(const struct fuzz_damage *damage, uint64_t address, size_t width)
{
	uint64_t word = 0;
	return damage->read(damage->context, address, &word, width) ? word : 0;
}

static struct fuzz_change change_of(const struct fuzz_damage *damage, const struct fuzz_patch *patch)
{
	const fuzz_extents *group = &damage->groups.items[patch->group % damage->groups.count],
			   *other = &damage->groups.items[patch->value % damage->groups.count];
	struct fuzz_extent read = group->items[patch->read % group->count];
	uint64_t sibling = group->items[patch->value % group->count].address;
	enum how how = patch->how % HOW_COUNT;
	size_t width =
		FS_MIN((size_t)1 << (how > FLIP ? 2 + !!(patch->width % 4) : patch->width % 4), read.size);
	uint64_t reach = patch->width & 4 ? read.size : FS_MIN(read.size, 128);
	uint64_t offset = patch->offset % (reach / width) * width;
	uint64_t old = word_at(damage, read.address + offset, width);
	static const uint64_t hidings[] = {
		1, 3, 0xf, 0x5555555555555555, 0xaaaaaaaaaaaaaaaa, 0x5555555555555555
	};
	const uint64_t values[HOW_COUNT] = {
		[SET] = patch->value,
		[ADD] = old + patch->value,
		[FLIP] = old ^ UINT64_C(1) << patch->value % (8 * width),
		[POINT_AT_ITSELF] = read.address - patch->value % 8 * 8,
		[POINT_AT_A_SIBLING] = sibling,
		[POINT_ELSEWHERE] = other->items[patch->offset % other->count].address,
		[COPY_FROM_A_SIBLING] = word_at(damage, sibling + offset, width),
	};
	return (struct fuzz_change){
		.address = read.address + offset,
		.value = values[how],
		.width = width,
		.is_unreadable = how == REFUSE,
		.hidden = patch->width < 176 ? 0 : hidings[patch->how / HOW_COUNT % FS_COUNT(hidings)]
	};
}

void fuzz_damage_plan(struct fuzz_damage *damage, const uint8_t *patches, size_t size)
{
	fuzz_require(damage->groups.count);
	damage->has_learnt = true;
	damage->change_count = 0;
	struct fs_reader input = { .data = patches, .size = size };
	for (struct fuzz_patch patch;
	     damage->change_count < FUZZ_PATCHES_MAX && fs_reader_copy(&input, &patch, sizeof patch);)
		damage->changes[damage->change_count++] = change_of(damage, &patch);
}

bool fuzz_damage_read(const void *context, uint64_t address, void *out, size_t size)
{
	struct fuzz_damage *damage = (struct fuzz_damage *)context;
	if (!damage->read(damage->context, address, out, size))
		return false;
	if (!damage->has_learnt && size)
		learn(damage, (struct fuzz_extent){ address, size });
	for (size_t i = 0; i < damage->change_count; i++) {
		struct fuzz_change *change = &damage->changes[i];
		if (change->address - address >= size && address - change->address >= change->width)
			continue;
		bool is_hidden = change->hidden & 1;
		change->hidden >>= 1;
		if (is_hidden)
			continue;
		if (change->is_unreadable)
			return false;
		for (size_t byte = 0; byte < change->width; byte++)
			if (change->address + byte - address < size)
				((uint8_t *)out)[change->address + byte - address] =
					change->value >> 8 * byte;
	}
	return true;
}
