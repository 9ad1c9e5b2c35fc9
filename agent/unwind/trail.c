#include "agent/unwind/trail.h"

/* The code that the last frame was in. */
struct place {
	const struct fs_mapping *mapping;
	uint64_t start, size, bias;
	const struct fs_hops *hops;
};

static uint64_t mix_frames(uint64_t key, const struct fs_site *site)
{
	key = fs_fold_mix(key, fs_hash_short(&site->frame->hash));
	return site->with_line ? fs_fold_mix(key, fs_hash_short(&site->with_line->hash)) : key;
}

/* No other register matters, as a rule that needs one is not plain. */
static enum fs_hop_kind simplify(const struct fs_rule *rule, int16_t *ret_fp_offset)
{
	if (!rule || rule->is_32_bit || rule->is_signal_frame)
		return FS_HOP_OTHER;
	if (rule->is_root)
		return FS_HOP_ROOT;
	bool has_return = false, has_fp = rule->preserved >> FS_REGISTER_FP & 1;
	for (const struct fs_recovery *at = rule->recoveries; at < rule->recoveries + rule->recovery_count;
	     at++) {
		bool is_saved = at->kind == FS_SAVED_AT_OFFSET && at->offset < 0 && at->offset >= INT16_MIN;
		if (at->number == FS_REGISTER_SP)
			return FS_HOP_OTHER;
		if (at->number == FS_REGISTER_IP)
			has_return = is_saved && at->offset == -(int32_t)sizeof(uint64_t);
		if (at->number == FS_REGISTER_FP) {
			has_fp = is_saved;
			*ret_fp_offset = (int16_t)(is_saved ? at->offset : 0);
		}
	}
	if (!has_return || !has_fp || rule->cfa_expression || rule->is_forged)
		return FS_HOP_OTHER;
	if (rule->cfa_register == FS_REGISTER_SP)
		return FS_HOP_FROM_SP;
	return rule->cfa_register == FS_REGISTER_FP ? FS_HOP_FROM_FP : FS_HOP_OTHER;
}

struct fs_hop fs_hop_make(const struct fs_site *site)
{
	struct fs_hop hop = { site->address, site, .key = mix_frames(0, site) };
	for (size_t i = 0; i < site->inlined_count; i++)
		hop.key = mix_frames(hop.key, &site->inlined[i]);
	hop.kind = simplify(site->rule, &hop.fp_offset);
	hop.cfa_offset = site->rule ? site->rule->cfa_offset : 0;
	return hop;
}

static bool note_module(struct fs_trail *trail, struct fs_module *module)
{
	for (size_t i = 0; i < trail->module_count; i++)
		if (trail->modules[i] == module)
			return true;
	if (trail->module_count == FS_TRAIL_MODULES_MAX)
		return false;
	trail->modules[trail->module_count++] = module;
	return true;
}

static struct place find_place(const struct fs_target *target, uint64_t address, uint64_t walk,
			       struct fs_trail *trail)
{
	const struct fs_mapping *mapping = fs_target_find(target, address);
	if (!mapping || !mapping->has_bias || !note_module(trail, mapping->module))
		return (struct place){ 0 };
	return (struct place){ mapping, mapping->start, mapping->end - mapping->start, mapping->bias,
			       fs_hops_open(mapping->module, walk) };
}

/* As fs_rule_apply does: in an epilogue, a slot below the stack has been popped back into the register. */
static bool recover_fp(const struct fs_region *stack, uint64_t slot, uint64_t sp, uint64_t *fp)
{
	return fs_region_read(stack, slot, fp, sizeof *fp) || slot < sp;
}

struct fs_error *fs_trail_follow(const struct fs_target *target, const struct fs_region *stack,
				 const struct fs_registers *registers, struct fs_trail_habits *habits,
				 struct fs_trail *ret)
{
	uint64_t inside = registers->value[FS_REGISTER_IP], sp = registers->value[FS_REGISTER_SP],
		 fp = registers->value[FS_REGISTER_FP], key = 0, walk = fs_walk_next_number();
	struct place place = { 0 };
	ret->key = ret->module_count = 0;
	ret->leaf_sp = sp;
	if (registers->is_32_bit || !fs_register_is_known(registers, FS_REGISTER_FP))
		return NULL;
	for (size_t i = 0; i < habits->count; i++)
		if (habits->places[i] * sizeof sp <= stack->size)
			__builtin_prefetch(stack->data + stack->size - habits->places[i] * sizeof sp);
	for (size_t depth = 0; depth < FS_STACK_FRAMES_MAX; depth++) {
		if (inside - place.start >= place.size)
			place = find_place(target, inside, walk, ret);
		if (!place.hops)
			return NULL;
		const struct fs_hop *hop = fs_hops_find(place.hops, inside - place.bias);
		if (!hop->site) {
			const struct fs_site *site = NULL;
			FS_TRY(fs_site_get(place.mapping, inside, walk, &site));
			hop = fs_hops_find(place.hops, inside - place.bias);
		}
		key = fs_fold_mix(key, hop->key);
		if (hop->kind < FS_HOP_FROM_SP) {
			ret->key = hop->kind == FS_HOP_ROOT ? key | 1 : 0;
			ret->root_sp = sp;
			return NULL;
		}
		uint64_t cfa = (hop->kind == FS_HOP_FROM_SP ? sp : fp) + (uint64_t)(int64_t)hop->cfa_offset,
			 back = 0;
		if (cfa <= sp || !fs_region_read(stack, cfa - sizeof back, &back, sizeof back) ||
		    (hop->fp_offset && !recover_fp(stack, cfa + (uint64_t)(int64_t)hop->fp_offset, sp, &fp)))
			return NULL;
		if (depth < FS_TRAIL_HABITS_MAX) {
			habits->places[depth] =
				(uint16_t)((stack->address + stack->size - cfa) / sizeof sp + 1);
			habits->count = (uint16_t)(depth + 1);
		}
		inside = back - 1;
		sp = cfa;
	}
	return NULL;
}
