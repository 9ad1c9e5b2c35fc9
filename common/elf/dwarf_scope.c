#include "common/elf/dwarf_scope.h"

#include <dwarf.h>

#include "common/base/text.h"
#include "common/elf/dwarf_type.h"
#include "common/elf/source.h"

enum {
	STEPS_MAX = 1 << 18,
	VARIABLES_MAX = 512,
	PASSED_MAX = 32,
	ORIGINS_MAX = 8,
};

struct candidate {
	struct fs_variable variable;
	Dwarf_Die die;
	Dwarf_Off declared; /* grows along the source */
};

struct search {
	struct fs_arena *arena;
	uint64_t address;
	size_t steps;
	unsigned level;
	bool is_partial;
	FS_ARRAY(struct candidate) candidates;
	FS_ARRAY(struct fs_passed_value) passed;
	struct fs_location destination;
};

static void fs_cleanup_search(struct search *search)
{
	fs_array_fini(&search->candidates);
	fs_array_fini(&search->passed);
}

static bool has_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;
	bool flag = false;
	return dwarf_formflag(dwarf_attr_integrate(die, attribute, &value), &flag) == 0 && flag;
}

/* What an inlined or cloned copy was made from; NULL if it is none. `ret` may be `die`. */
static Dwarf_Die *origin_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &value), ret);
}

static Dwarf_Off first_origin(Dwarf_Die die)
{
	Dwarf_Die origin;
	for (int i = 0; i < ORIGINS_MAX && origin_of(&die, &origin); i++)
		die = origin;
	return dwarf_dieoffset(&die);
}

/*
 * Scopes are entered from the outside, so a later variable hides an earlier one of its name. One that the
 * compiler dropped from a copy is listed only in the original, and hides none that stands for it.
 */
static struct fs_error *add_variable(struct search *search, Dwarf_Die *die, bool is_abstract)
{
	bool is_argument = dwarf_tag(die) == DW_TAG_formal_parameter;
	const char *name = dwarf_diename(die);
	if (!name || has_flag(die, DW_AT_declaration) ||
	    (has_flag(die, DW_AT_artificial) && !fs_equal(name, "this")))
		return NULL;
	struct candidate added = { { name, search->level, is_argument, NULL, { 0 } },
				   *die,
				   first_origin(*die) };
	FS_ARRAY_EACH(other, &search->candidates) {
		if (other->variable.level != search->level || !fs_equal(other->variable.name, name))
			continue;
		if (!is_abstract || other->declared != added.declared)
			*other = added;
		return NULL;
	}
	search->is_partial |= search->candidates.count == VARIABLES_MAX;
	FS_NEED(search->is_partial || fs_array_push(&search->candidates, added));
	return NULL;
}

static struct fs_error *add_call(struct search *search, Dwarf_Die *call)
{
	Dwarf_Attribute value;
	Dwarf_Addr end = 0;
	Dwarf_Die die;
	if (dwarf_formaddr(dwarf_attr(call, DW_AT_call_return_pc, &value)
				   ?: dwarf_attr(call, DW_AT_low_pc, &value),
			   &end) != 0 ||
	    end != search->address + 1)
		return NULL;
	FS_TRY(fs_dwarf_location(search->arena,
				 dwarf_attr(call, DW_AT_call_target, &value)
					 ?: dwarf_attr(call, DW_AT_GNU_call_site_target, &value),
				 search->address, &search->destination));
	for (int more = dwarf_child(call, &die); more == 0 && search->passed.count < PASSED_MAX;
	     more = dwarf_siblingof(&die, &die)) {
		struct fs_passed_value passed = { .number = fs_dwarf_register(
							  dwarf_attr(&die, DW_AT_location, &value)) };
		FS_TRY(fs_dwarf_location(search->arena,
					 dwarf_attr(&die, DW_AT_call_value, &value)
						 ?: dwarf_attr(&die, DW_AT_GNU_call_site_value, &value),
					 search->address, &passed.value));
		FS_NEED(fs_array_push(&search->passed, passed));
	}
	return NULL;
}

/* Sets *ret_inner to the scope within this one that holds the address, if there is one. */
static struct fs_error *add_children(struct search *search, Dwarf_Die *scope, bool is_abstract,
				     Dwarf_Die *ret_inner)
{
	Dwarf_Die die;
	for (int more = dwarf_child(scope, &die); more == 0; more = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (++search->steps > STEPS_MAX)
			break;
		if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			FS_TRY(add_variable(search, &die, is_abstract));
		else if (!is_abstract && (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site))
			FS_TRY(add_call(search, &die));
		else if (!is_abstract && (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
			 !ret_inner->addr && dwarf_haspc(&die, search->address) > 0)
			*ret_inner = die;
	}
	return NULL;
}

static struct fs_error *enter_scopes(struct search *search, Dwarf_Die scope)
{
	while (scope.addr && search->level < FS_INLINING_MAX && search->steps <= STEPS_MAX) {
		Dwarf_Die inner = { 0 }, origin;
		FS_TRY(add_children(search, &scope, false, &inner));
		/* gcc may name the function itself as the origin of its body. */
		if (origin_of(&scope, &origin) &&
		    (dwarf_tag(&scope) != DW_TAG_lexical_block || dwarf_tag(&origin) == DW_TAG_lexical_block))
			FS_TRY(add_children(search, &origin, true, &inner));
		search->level += inner.addr && dwarf_tag(&inner) == DW_TAG_inlined_subroutine;
		scope = inner;
	}
	search->is_partial |= search->steps > STEPS_MAX;
	return NULL;
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;
	return FS_COMPARE(a->variable.level, b->variable.level) ?: FS_COMPARE(b->variable.is_argument, a->variable.is_argument) ?: FS_COMPARE(a->declared, b->declared);
}

static struct fs_error *describe(const struct search *search, struct candidate *candidate,
				 struct fs_variable *ret)
{
	Dwarf_Attribute value;
	*ret = candidate->variable;
	FS_TRY(fs_dwarf_type(search->arena, &candidate->die, &ret->type));
	if (dwarf_attr_integrate(&candidate->die, DW_AT_location, &value))
		return fs_dwarf_location(search->arena, &value, search->address, &ret->location);
	return fs_dwarf_constant(search->arena,
				 dwarf_attr_integrate(&candidate->die, DW_AT_const_value, &value),
				 &ret->location);
}

struct fs_error *fs_dwarf_scope(struct fs_arena *arena, Dwarf_Die *function, uint64_t address,
				struct fs_scope *ret)
{
	FS_AUTO(search) struct search search = { .arena = arena, .address = address };
	FS_TRY(enter_scopes(&search, *function));
	fs_array_sort(&search.candidates, compare_candidates);
	struct fs_variable *variables;
	FS_NEED(FS_ARENA_NEW(arena, variables, search.candidates.count));
	for (size_t i = 0; i < search.candidates.count; i++)
		FS_TRY(describe(&search, &search.candidates.items[i], &variables[i]));
	*ret = (struct fs_scope){
		variables,	   search.candidates.count,	      search.level + 1,
		search.is_partial, .destination = search.destination, .passed_count = search.passed.count
	};
	FS_NEED(!search.passed.count ||
		(ret->passed = fs_arena_copy(arena, search.passed.items,
					     search.passed.count * sizeof *ret->passed)));
	Dwarf_Attribute base;
	return fs_dwarf_location(arena, dwarf_attr(function, DW_AT_frame_base, &base), address,
				 &ret->frame_base);
}
