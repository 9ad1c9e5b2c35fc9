#include "agent/unwind/tail_calls.h"

#include "common/base/map.h"

enum {
	CHAIN_MAX = 8,
	VISITS_MAX = 64,
	PAIRS_MAX = 4096,
};

/* Between one caller and its callee. Addresses are the file's own. */
struct search {
	const struct fs_walk *walk;
	const struct fs_mapping *mapping; /* the caller's, which a direct call does not leave */
	const struct fs_site *callee;
	uint64_t callee_id; /* 0 if the caller's file does not describe it */
	unsigned visits;
};

/* The sites of the jumps, outermost first. */
struct chain {
	const struct fs_site *sites[CHAIN_MAX];
	size_t count;
};

static struct fs_error *get_site(const struct search *search, uint64_t address, const struct fs_site **ret)
{
	return fs_site_get(search->mapping, address + search->mapping->bias, search->walk->number, ret);
}

/* Where the direct call or jump that ends at `end` leads, if that is the start of a function; else 0. */
static struct fs_error *find_destination(const struct search *search, uint64_t end, bool is_call,
					 uint64_t *ret)
{
	const struct fs_mapping *mapping = search->mapping;
	uint8_t code[FS_CALL_SIZE_MAX];
	int32_t distance = 0;
	*ret = 0;
	if (!fs_elf_read(mapping->module->elf, end - sizeof code, code, sizeof code) ||
	    !fs_code_last_branch(code, is_call, &distance))
		return NULL;
	uint64_t start = end + (uint64_t)(int64_t)distance;
	const struct fs_site *site = NULL;
	if (start + mapping->bias - mapping->start < mapping->end - mapping->start)
		FS_TRY(get_site(search, start, &site));
	*ret = site && site->function_start == start ? start : 0;
	return NULL;
}

static uint64_t end_of_jump(const struct search *search, const struct fs_source_exit *jump)
{
	uint8_t code[FS_CALL_SIZE_MAX];
	if (!jump->is_start)
		return jump->address;
	fs_elf_read(search->mapping->module->elf, jump->address, code, sizeof code);
	return jump->address + (fs_code_jump_size(code) ?: 1);
}

/* Of the ways out of one function. */
struct ways {
	bool is_callee;
	unsigned count;	      /* those that may lead to the callee; what is unknown counts as several */
	uint64_t end, toward; /* the last such jump, and the function that it leads to or 0 */
};

// NOLINTNEXTLINE(misc-no-recursion): bounded by VISITS_MAX
static struct fs_error *find_ways(struct search *search, uint64_t start, struct ways *ret)
{
	struct fs_module *module = search->mapping->module;
	struct fs_source_function function = { 0 };
	bool is_callee = start && search->callee->module == module && search->callee->function_start == start;
	if (start && !is_callee && search->visits++ < VISITS_MAX)
		FS_TRY(fs_module_function(module, start, &function));
	/* The callee may be in a part of the function that lies apart, and has a symbol of its own. */
	is_callee |= function.id && function.id == search->callee_id;
	*ret = (struct ways){ is_callee, .count = is_callee || function.is_complete ? 0 : 2 };
	for (size_t i = 0; !is_callee && i < function.exit_count && ret->count < 2; i++) {
		uint64_t end = end_of_jump(search, &function.exits[i]), toward = 0;
		struct ways further;
		if (function.exits[i].is_direct)
			FS_TRY(find_destination(search, end, false, &toward));
		FS_TRY(find_ways(search, toward, &further));
		if (further.is_callee || further.count)
			*ret = (struct ways){ false, ret->count + 1, end, toward };
	}
	return NULL;
}

static struct fs_error *find_chain(struct search *search, const struct fs_site *caller, struct chain *out)
{
	uint64_t start = 0;
	bool is_near = search->callee->module == caller->module;
	FS_TRY(find_destination(search, caller->address + 1, true, &start));
	if (!start || (is_near && start == search->callee->function_start))
		return NULL;
	struct fs_source_function callee = { 0 };
	if (is_near)
		FS_TRY(fs_module_function(caller->module, search->callee->address, &callee));
	search->callee_id = callee.id;
	/* Without DWARF's word, such code may be a part of the very function that was called. */
	if (is_near && !callee.id && (*search->callee->variant || !fs_frame_is_named(search->callee->frame)))
		return NULL;
	while (out->count < CHAIN_MAX) {
		struct ways ways;
		FS_TRY(find_ways(search, start, &ways));
		if (ways.count != 1)
			break;
		FS_TRY(get_site(search, ways.end - 1, &out->sites[out->count++]));
		start = ways.toward;
	}
	return NULL;
}

/* A recursion asks the same again and again. *ret is NULL where the step did not call the one before it. */
static struct fs_error *get_chain(const struct fs_walk *walk, const struct fs_target *target, size_t position,
				  struct fs_map *chains, struct chain **ret)
{
	const struct fs_step *caller = &walk->steps.items[position];
	const struct fs_site *pair[] = { caller[-1].site, caller->site };
	*ret = NULL;
	if (!fs_site_is_native(pair[1]) || pair[1]->module->detail != FS_DETAIL_SOURCE ||
	    pair[0]->frame->flags || pair[1]->frame->flags || caller->is_tail_call || caller[-1].is_tail_call)
		return NULL;
	if ((*ret = fs_map_get(chains, pair, sizeof pair)) || fs_map_count(chains) == PAIRS_MAX)
		return NULL;
	FS_NEED(*ret = fs_map_put(chains, pair, sizeof pair, sizeof **ret, NULL));
	struct search search = { walk, fs_target_find(target, caller->address - 1), .callee = pair[0] };
	return search.mapping && search.mapping->has_bias ? find_chain(&search, pair[1], *ret) : NULL;
}

struct fs_error *fs_walk_add_tail_calls(struct fs_walk *walk, const struct fs_target *target)
{
	FS_AUTO(map) struct fs_map chains = { 0 };
	FS_AUTO(array) FS_ARRAY(struct fs_step) steps = { 0 }; /* stays empty until there is one to add */
	for (size_t i = 1; i < walk->steps.count; i++) {
		const struct fs_step *caller = &walk->steps.items[i];
		struct chain *chain = NULL;
		FS_TRY(get_chain(walk, target, i, &chains, &chain));
		size_t count = chain ? chain->count : 0;
		for (size_t earlier = steps.count ? i : 0; count && earlier < i; earlier++)
			FS_NEED(fs_array_push(&steps, walk->steps.items[earlier]));
		while (count--) {
			const struct fs_site *site = chain->sites[count];
			FS_NEED(fs_array_push(
				&steps, (struct fs_step){
						site, caller->address - caller->site->address + site->address,
						caller->sp, caller->depth, .is_tail_call = true }));
		}
		FS_NEED(!steps.count || fs_array_push(&steps, *caller));
	}
	if (steps.count) {
		FS_NEED(fs_array_reserve(&walk->steps, steps.count));
		memcpy(walk->steps.items, steps.items, steps.count * sizeof *steps.items);
		walk->steps.count = steps.count;
	}
	return NULL;
}
