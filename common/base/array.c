#include "common/base/array.h"

#include "common/base/meter.h"

bool fs_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	size_t grown = FS_MAX(wanted, FS_MAX(*capacity * 2, 4)), bytes = 0;
	void *old;
	memcpy(&old, items, sizeof old);
	void *moved = __builtin_mul_overflow(grown, item_size, &bytes) ? NULL : fs_meter_realloc(old, bytes);
	if (!moved)
		return false;
	memcpy(items, &moved, sizeof moved);
	*capacity = grown;
	return true;
}

void fs_array_fini(void *array)
{
	FS_ARRAY(char) any;
	memcpy(&any, array, sizeof any);
	fs_meter_free(any.items);
	memset(array, 0, sizeof any);
}

int fs_compare_leading_u64(const void *a, const void *b)
{
	uint64_t left, right;
	memcpy(&left, a, sizeof left);
	memcpy(&right, b, sizeof right);
	return FS_COMPARE(left, right);
}
