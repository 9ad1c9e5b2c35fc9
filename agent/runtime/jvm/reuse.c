/*
 * A sample is read some time after it was taken, and by then another method may have its addresses. The VM
 * frees compiled code only after a scan of all stacks that began when the code no longer ran, and methods
 * only with their class loader's memory. It counts both. So whatever is read while those counts stand still
 * has been there for all samples since they last moved. Without the counts, it is good only for later ones.
 */
#include "agent/runtime/jvm/internal.h"

static const struct {
	const char *symbol;
	uint64_t initial;
} counters[COUNTERS_MAX] = {
	{ "_ZN9metaspace13InternalStats17_num_arena_deathsE", 0 },
	{ "_ZN14NMethodSweeper11_traversalsE", 0 }, /* up to 19 */
	{ "_ZN9CodeCache9_gc_epochE", 2 },
};

void fs_jvm_find_counters(struct jvm *vm)
{
	for (size_t i = 0; i < COUNTERS_MAX; i++)
		vm->counters[i] = vm->library.find_symbol(vm->library.context, counters[i].symbol);
	vm->has_counters = vm->counters[0] && (vm->counters[1] || vm->counters[2]);
	fs_jvm_count_frees(vm, FS_NEVER);
}

void fs_jvm_count_frees(struct jvm *vm, int64_t taken)
{
	if (!vm->space->lags || vm->counted >= taken)
		return;
	vm->counted = fs_clock_boot();
	bool is_known = vm->has_counters;
	uint64_t frees = 0;
	for (size_t i = 0; is_known && i < COUNTERS_MAX; i++) {
		uint64_t count = counters[i].initial;
		is_known =
			!vm->counters[i] || fs_memory_read(&vm->space->memory, vm->counters[i], &count, WORD);
		frees += count - counters[i].initial;
	}
	if (!is_known || frees != vm->frees)
		vm->quiet_since = fs_clock_boot();
	vm->frees = frees;
}

struct tenure fs_jvm_new_tenure(struct jvm *vm, int64_t began)
{
	fs_jvm_count_frees(vm, FS_NEVER);
	return (struct tenure){ vm->quiet_since, began };
}

bool fs_jvm_was_there(const struct jvm *vm, struct tenure tenure, int64_t taken)
{
	return !vm->space->lags || (tenure.from <= taken && taken <= tenure.until);
}
