#include "agent/runtime/runtimes.h"

#include "agent/runtime/native/native.h"

const struct fs_runtime_ops *const fs_runtime_table[] = { &fs_native_runtime, NULL };
_Static_assert(FS_COUNT(fs_runtime_table) <= FS_RUNTIMES_MAX + 1, "raise FS_RUNTIMES_MAX");

static void release(struct fs_runtimes *runtimes, size_t position)
{
	if (runtimes->found[position] && runtimes->states[position])
		runtimes->found[position]->release(runtimes->states[position]);
	runtimes->found[position] = NULL;
	runtimes->states[position] = NULL;
}

struct fs_error *fs_runtimes_update(struct fs_runtimes *runtimes, const struct fs_runtime_ops *const *table,
				    const struct fs_target *target)
{
	if (runtimes->generation == target->generation + 1)
		return NULL;
	for (size_t i = 0; table[i]; i++) {
		bool found = false;
		runtimes->found[i] = table[i];
		struct fs_error *error = table[i]->detect(target, &runtimes->states[i], &found);
		if (error || !found)
			release(runtimes, i);
		FS_TRY(error);
	}
	runtimes->generation = target->generation + 1;
	return NULL;
}

void fs_runtimes_fini(struct fs_runtimes *runtimes)
{
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++)
		release(runtimes, i);
	runtimes->generation = 0;
}

enum fs_stepped fs_runtimes_step(void *context, const struct fs_memory *memory,
				 struct fs_registers *registers, const struct fs_site **ret_site,
				 enum fs_stack_end *ret_end)
{
	const struct fs_runtimes *runtimes = context;
	enum fs_stepped stepped = FS_NOT_MINE;
	for (size_t i = 0; i < FS_RUNTIMES_MAX && stepped == FS_NOT_MINE; i++)
		if (runtimes->found[i] && runtimes->found[i]->step)
			stepped = runtimes->found[i]->step(runtimes->states[i], memory, registers, ret_site,
							   ret_end);
	return stepped;
}

void fs_runtimes_describe(const struct fs_runtimes *runtimes, const struct fs_target *target,
			  struct fs_application *ret)
{
	ret->name[0] = ret->release[0] = '\0';
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++)
		if (runtimes->found[i] && runtimes->found[i]->describe)
			runtimes->found[i]->describe(runtimes->states[i], target, ret);
}

const char *fs_runtimes_classify(const struct fs_runtimes *runtimes, const struct fs_death *death)
{
	const char *kind = NULL;
	for (size_t i = 0; i < FS_RUNTIMES_MAX && !kind; i++)
		if (runtimes->found[i] && runtimes->found[i]->classify)
			kind = runtimes->found[i]->classify(runtimes->states[i], death);
	return kind ?: "signal";
}

const struct fs_throw_ops *fs_runtimes_find_throw_hook(const struct fs_runtimes *runtimes,
						       const struct fs_target *target,
						       struct fs_throw_hook *ret)
{
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++) {
		const struct fs_throw_ops *throws = runtimes->found[i] ? runtimes->found[i]->throws : NULL;
		if (throws && (*ret = throws->find_hook(runtimes->states[i], target)).address)
			return throws;
	}
	return NULL;
}
