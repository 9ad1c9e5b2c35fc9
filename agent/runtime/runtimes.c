#include "agent/runtime/runtimes.h"

#include "agent/runtime/dotnet/dotnet.h"
#include "agent/runtime/go/go.h"
#include "agent/runtime/jvm/jvm.h"
#include "agent/runtime/native/native.h"
#include "agent/runtime/node/node.h"
#include "agent/runtime/perfmap/perfmap.h"
#include "agent/runtime/php/php.h"
#include "agent/runtime/python/python.h"
#include "agent/runtime/rust/rust.h"

// clang-format off
const struct fs_runtime_ops *const fs_runtime_table[] = {
	&fs_dotnet_runtime,
	&fs_go_runtime,
	&fs_jvm_runtime,
	&fs_node_runtime,
	&fs_php_runtime,
	&fs_python_runtime,
	&fs_rust_runtime,
	&fs_perfmap_runtime, /* after all that know their own code */
	&fs_native_runtime,
	NULL,
};
// clang-format on
_Static_assert(FS_COUNT(fs_runtime_table) <= FS_RUNTIMES_MAX + 1, "raise FS_RUNTIMES_MAX");

static void release(struct fs_runtimes *runtimes, size_t position)
{
	if (runtimes->found[position] && runtimes->states[position])
		runtimes->found[position]->release(runtimes->states[position]);
	runtimes->found[position] = NULL;
	runtimes->states[position] = NULL;
}

struct fs_error *fs_runtimes_update(struct fs_runtimes *runtimes, const struct fs_runtime_ops *const *table,
				    const struct fs_target *target, const struct fs_space *space)
{
	if (runtimes->generation == target->generation + 1)
		return NULL;
	runtimes->planner = NULL;
	for (size_t i = 0; table[i]; i++) {
		bool found = false;
		runtimes->found[i] = table[i];
		struct fs_error *error = table[i]->detect(target, space, &runtimes->states[i], &found);
		if (error || !found)
			release(runtimes, i);
		FS_TRY(error);
		if (found && !runtimes->planner && table[i]->plan_chain &&
		    table[i]->plan_chain(runtimes->states[i], &runtimes->plan) &&
		    fs_chain_plan_is_sound(&runtimes->plan))
			runtimes->planner = table[i];
	}
	runtimes->generation = target->generation + 1;
	return NULL;
}

void fs_runtimes_fini(struct fs_runtimes *runtimes)
{
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++)
		release(runtimes, i);
	runtimes->generation = 0;
	runtimes->planner = NULL;
}

/* `i` goes through the positions of the plug-ins that apply and have `function`. */
#define EACH_WITH(i, runtimes, function)                                                                     \
	for (size_t i = 0; (i) < FS_RUNTIMES_MAX; (i)++)                                                     \
		if ((runtimes)->found[i] && (runtimes)->found[i]->function)

enum fs_stepped fs_runtimes_step(void *context, struct fs_stepping *stepping)
{
	const struct fs_runtimes *runtimes = context;
	const struct fs_chain *chain = stepping->chain;
	EACH_WITH(i, runtimes, step) {
		stepping->chain = runtimes->found[i] == runtimes->planner ? chain : NULL;
		enum fs_stepped stepped = runtimes->found[i]->step(runtimes->states[i], stepping);
		if (stepped != FS_NOT_MINE)
			return stepped;
	}
	return FS_NOT_MINE;
}

struct fs_error *fs_runtimes_finish(void *context, const struct fs_walk_input *input, struct fs_walk *walk)
{
	const struct fs_runtimes *runtimes = context;
	EACH_WITH(i, runtimes, finish) {
		struct fs_walk_input own = *input;
		own.chain = runtimes->found[i] == runtimes->planner ? input->chain : NULL;
		FS_TRY(runtimes->found[i]->finish(runtimes->states[i], &own, walk));
	}
	return NULL;
}

bool fs_runtimes_finish_walks(const struct fs_runtimes *runtimes)
{
	EACH_WITH(i, runtimes, finish)
		return true;
	return false;
}

const struct fs_site *fs_runtimes_name_code(const struct fs_runtimes *runtimes, uint64_t return_address,
					    int64_t taken)
{
	const struct fs_site *site = NULL;
	EACH_WITH(i, runtimes, name_code)
		site = site ?: runtimes->found[i]->name_code(runtimes->states[i], return_address, taken);
	return site;
}

bool fs_runtimes_count_throws(const struct fs_runtimes *runtimes, uint32_t *ret)
{
	bool counted = false;
	EACH_WITH(i, runtimes, count_throws)
		counted = counted || runtimes->found[i]->count_throws(runtimes->states[i], ret);
	return counted;
}

bool fs_runtimes_die_by_exit(const struct fs_runtimes *runtimes)
{
	bool found = false;
	EACH_WITH(i, runtimes, exits)
		found = true;
	return found;
}

const char *fs_runtimes_find_problem(const struct fs_runtimes *runtimes)
{
	const char *problem = NULL;
	EACH_WITH(i, runtimes, find_problem)
		problem = problem ?: runtimes->found[i]->find_problem(runtimes->states[i]);
	return problem;
}

void fs_runtimes_mark_machinery(const struct fs_runtimes *runtimes, struct fs_walk *walk)
{
	EACH_WITH(i, runtimes, mark_machinery)
		runtimes->found[i]->mark_machinery(runtimes->states[i], walk);
	EACH_WITH(i, runtimes, is_machinery)
		walk->is_machinery = runtimes->found[i]->is_machinery;
}

void fs_runtimes_describe(const struct fs_runtimes *runtimes, const struct fs_target *target,
			  struct fs_application *ret)
{
	*ret = (struct fs_application){ 0 };
	EACH_WITH(i, runtimes, describe)
		runtimes->found[i]->describe(runtimes->states[i], target, ret);
}

const char *fs_runtimes_classify(const struct fs_runtimes *runtimes, const struct fs_death *death)
{
	const char *kind = NULL;
	EACH_WITH(i, runtimes, classify)
		kind = kind ?: runtimes->found[i]->classify(runtimes->states[i], death);
	return kind ?: death->exit.status ? FS_FATAL_ERROR : "signal";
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

void *fs_runtimes_throw_state(const struct fs_runtimes *runtimes, const struct fs_throw_ops *throws)
{
	EACH_WITH(i, runtimes, throws)
		if (runtimes->found[i]->throws == throws)
			return runtimes->states[i];
	return NULL;
}

const struct fs_listener_ops *fs_runtimes_find_listener(const struct fs_runtimes *runtimes)
{
	for (size_t i = 0; i < FS_RUNTIMES_MAX; i++)
		if (runtimes->found[i] && runtimes->found[i]->listener)
			return runtimes->found[i]->listener;
	return NULL;
}

const struct fs_listener_ops *fs_listener_of_helper(const char *name)
{
	for (const struct fs_runtime_ops *const *ops = fs_runtime_table; *ops; ops++)
		if ((*ops)->listener && strncmp(name, (*ops)->listener->helper_name, FS_COMM_LENGTH) == 0)
			return (*ops)->listener;
	return NULL;
}
