#include "common/elf/dwarf_name.h"

#include <ctype.h>
#include <dwarf.h>

#include "common/base/text.h"
#include "common/elf/demangle.h"

// NOLINTBEGIN(misc-no-recursion): types and scopes nest; `enter` bounds the depth

enum {
	DEPTH_MAX = 48,
	LINKS_MAX = 16,
	STEPS_MAX = 1 << 21,
	NAME_BYTES_MAX = 16 * FS_KIB,
};

struct speller {
	struct fs_buffer *out;
	size_t limit; /* on the size of `out` */
	unsigned depth, steps;
	bool gave_up;
};

static bool step(struct speller *speller)
{
	speller->gave_up |= ++speller->steps > STEPS_MAX || speller->depth > DEPTH_MAX ||
			    speller->out->size > speller->limit;
	return !speller->gave_up;
}

/* The caller lowers `depth` again, whatever the result. */
static bool enter(struct speller *speller)
{
	speller->depth++;
	return step(speller);
}

#define EACH_CHILD(speller, child, parent)                                                                   \
	for (int more = dwarf_child(parent, &(child)); more == 0 && step(speller);                           \
	     more = dwarf_siblingof(&(child), &(child)))

static bool follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	return dwarf_formref_die(dwarf_attr(die, attribute, &value), ret);
}

static bool type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute value;
	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &value), ret);
}

static const char *text_of(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute value;
	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

/* Only this one lies inside the scopes that the source gives it. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
	for (int links = 0; links < LINKS_MAX; links++)
		if (!follow(&die, DW_AT_abstract_origin, &die) && !follow(&die, DW_AT_specification, &die))
			break;
	return die;
}

/* The nearest namespace, class or function around `die`. Entries know no parent, so this comes from above. */
static bool find_scope(struct speller *speller, Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Die parent, child;
	Dwarf_Off wanted = dwarf_dieoffset(die);
	bool found = false;
	for (bool inside = dwarf_diecu(die, &parent, NULL, NULL); inside;) {
		Dwarf_Die holder = parent;
		inside = false;
		EACH_CHILD(speller, child, &holder) {
			if (dwarf_dieoffset(&child) == wanted)
				return found;
			if (dwarf_dieoffset(&child) > wanted)
				break;
			parent = child;
			inside = true;
		}
		if (inside && dwarf_tag(&parent) != DW_TAG_lexical_block) {
			*ret = parent;
			found = true;
		}
	}
	return false;
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_';
}

/* gcc and the demangler have different words for some types. */
static void put_respelled(struct speller *speller, const char *name)
{
	static const char *const spellings[][2] = {
		{ "long long unsigned int", "unsigned long long" },
		{ "long long int", "long long" },
		{ "long unsigned int", "unsigned long" },
		{ "long int", "long" },
		{ "short unsigned int", "unsigned short" },
		{ "short int", "short" },
		{ "__int128 unsigned", "unsigned __int128" },
		{ "basic_ostream<char, std::char_traits<char> >", "ostream" },
		{ "basic_istream<char, std::char_traits<char> >", "istream" },
		{ "basic_iostream<char, std::char_traits<char> >", "iostream" },
	};
	for (const char *at = name; *at && step(speller);) {
		size_t i = at > name && is_word_character(at[-1]) ? FS_COUNT(spellings) : 0;
		while (i < FS_COUNT(spellings) && !fs_starts_with(at, spellings[i][0]))
			i++;
		if (i == FS_COUNT(spellings)) {
			fs_buffer_append(speller->out, at++, 1);
		} else {
			fs_buffer_puts(speller->out, spellings[i][1]);
			at += strlen(spellings[i][0]);
		}
	}
}

static void put_type(struct speller *speller, Dwarf_Die *type, bool is_parameter);
static void put_function(struct speller *speller, Dwarf_Die *function);
static void put_qualified(struct speller *speller, Dwarf_Die *die);

static bool is_artificial(Dwarf_Die *die)
{
	return dwarf_hasattr_integrate(die, DW_AT_artificial);
}

static void put_parameter_list(struct speller *speller, Dwarf_Die *parent, const char **separator)
{
	Dwarf_Die child, type;
	EACH_CHILD(speller, child, parent) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_GNU_formal_parameter_pack) {
			if (enter(speller))
				put_parameter_list(speller, &child, separator);
			speller->depth--;
		} else if (tag == DW_TAG_unspecified_parameters) {
			fs_buffer_printf(speller->out, "%s...", *separator);
		} else if (tag == DW_TAG_formal_parameter && !is_artificial(&child) &&
			   type_of(&child, &type)) {
			fs_buffer_puts(speller->out, *separator);
			put_type(speller, &type, true);
			*separator = ", ";
		}
	}
}

static void put_parameters(struct speller *speller, Dwarf_Die *function)
{
	const char *separator = "";
	fs_buffer_puts(speller->out, "(");
	put_parameter_list(speller, function, &separator);
	fs_buffer_puts(speller->out, ")");
}

/* Whether `this` points to a constant. */
static bool is_const_member(Dwarf_Die *function)
{
	Dwarf_Die type;
	return follow(function, DW_AT_object_pointer, &type) && type_of(&type, &type) &&
	       dwarf_peel_type(&type, &type) == 0 && type_of(&type, &type) &&
	       dwarf_tag(&type) == DW_TAG_const_type;
}

static bool is_class(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_structure_type || dwarf_tag(die) == DW_TAG_class_type;
}

/* False unless `type` is a lambda's. */
static bool find_call_operator(struct speller *speller, Dwarf_Die *type, Dwarf_Die *ret)
{
	if (!is_class(type) || !fs_starts_with(dwarf_diename(type) ?: "<lambda", "<lambda"))
		return false;
	EACH_CHILD(speller, *ret, type)
		if (fs_starts_with(dwarf_diename(ret) ?: "", "operator()") && is_artificial(ret))
			return true;
	return false;
}

static uint64_t source_position(Dwarf_Die *die)
{
	Dwarf_Attribute value;
	Dwarf_Word line = 0, column = 0;
	dwarf_formudata(dwarf_attr(die, DW_AT_decl_line, &value), &line);
	dwarf_formudata(dwarf_attr(die, DW_AT_decl_column, &value), &column);
	return line << 32 | (uint32_t)column;
}

static unsigned count_lambdas_before(struct speller *speller, Dwarf_Die *scope, uint64_t position)
{
	unsigned count = 0;
	Dwarf_Die child, call;
	enter(speller);
	EACH_CHILD(speller, child, scope) {
		if (dwarf_tag(&child) == DW_TAG_lexical_block)
			count += count_lambdas_before(speller, &child, position);
		else
			count += source_position(&child) < position &&
				 find_call_operator(speller, &child, &call);
	}
	speller->depth--;
	return count;
}

/* A generic lambda's parameters are known only as they were instantiated, and not which of them are auto. */
static void put_lambda(struct speller *speller, Dwarf_Die *type, Dwarf_Die *call, Dwarf_Die *scope)
{
	fs_buffer_puts(speller->out, "{lambda");
	if (strchr(dwarf_diename(call) ?: "", '<'))
		fs_buffer_puts(speller->out, "(auto:1)");
	else
		put_parameters(speller, call);
	fs_buffer_printf(speller->out, "#%u}",
			 1 + (scope ? count_lambdas_before(speller, scope, source_position(type)) : 0));
}

/* Returns whether there is a scope, which is then in *ret. */
static bool put_scope(struct speller *speller, Dwarf_Die *die, Dwarf_Die *ret)
{
	if (!find_scope(speller, die, ret))
		return false;
	if (dwarf_tag(ret) == DW_TAG_subprogram)
		put_function(speller, ret);
	else
		put_qualified(speller, ret);
	fs_buffer_puts(speller->out, "::");
	return true;
}

static void put_qualified(struct speller *speller, Dwarf_Die *die)
{
	Dwarf_Die declared = declaration_of(*die), scope, call;
	bool has_scope = enter(speller) && put_scope(speller, &declared, &scope);
	const char *name = dwarf_diename(&declared);
	if (find_call_operator(speller, die, &call))
		put_lambda(speller, die, &call, has_scope ? &scope : NULL);
	else if (name)
		put_respelled(speller, name);
	else
		fs_buffer_puts(speller->out, dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)"
										: "{unnamed type}");
	speller->depth--;
}

static bool is_aggregate(Dwarf_Die *type)
{
	return is_class(type) || dwarf_tag(type) == DW_TAG_union_type ||
	       dwarf_tag(type) == DW_TAG_enumeration_type;
}

/* As in "void (*)(int)" and "char (&) [16]". */
static void put_pointer(struct speller *speller, Dwarf_Die *target, const char *mark)
{
	Dwarf_Die bare, inner, range;
	Dwarf_Attribute value;
	Dwarf_Word last = 0;
	int tag = target && dwarf_peel_type(target, &bare) == 0 ? dwarf_tag(&bare) : 0;
	if (tag != DW_TAG_subroutine_type && tag != DW_TAG_array_type) {
		put_type(speller, target, false);
		fs_buffer_puts(speller->out, mark);
		return;
	}
	put_type(speller, type_of(&bare, &inner) ? &inner : NULL, false);
	fs_buffer_printf(speller->out, " (%s)", mark);
	if (tag == DW_TAG_subroutine_type)
		put_parameters(speller, &bare);
	else if (dwarf_child(&bare, &range) == 0 &&
		 dwarf_formudata(dwarf_attr(&range, DW_AT_upper_bound, &value), &last) == 0)
		fs_buffer_printf(speller->out, " [%llu]", (unsigned long long)last + 1);
	else
		fs_buffer_puts(speller->out, " []");
}

/* NULL is void. That a parameter itself is constant is no part of a function's name. */
static void put_type(struct speller *speller, Dwarf_Die *type, bool is_parameter)
{
	Dwarf_Die room, *inner = type && type_of(type, &room) ? &room : NULL;
	int tag = enter(speller) && type ? dwarf_tag(type) : 0;
	/* A class without a name takes that of its first typedef. */
	bool names_class = inner && is_aggregate(inner) && !dwarf_diename(inner);
	if (!tag) {
		fs_buffer_puts(speller->out, "void");
	} else if (tag == DW_TAG_const_type || tag == DW_TAG_volatile_type) {
		put_type(speller, inner, is_parameter);
		fs_buffer_puts(speller->out, is_parameter		? ""
					     : tag == DW_TAG_const_type ? " const"
									: " volatile");
	} else if (tag == DW_TAG_pointer_type) {
		put_pointer(speller, inner, "*");
	} else if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
		put_pointer(speller, inner, tag == DW_TAG_reference_type ? "&" : "&&");
	} else if (tag == DW_TAG_restrict_type || (tag == DW_TAG_typedef && !names_class)) {
		put_type(speller, inner, is_parameter);
	} else if (tag == DW_TAG_typedef || is_aggregate(type)) {
		put_qualified(speller, type);
	} else {
		put_respelled(speller, dwarf_diename(type) ?: "?");
	}
	speller->depth--;
}

static bool put_symbol(Dwarf_Die *function, struct fs_buffer *out)
{
	const char *symbol =
		text_of(function, DW_AT_linkage_name) ?: text_of(function, DW_AT_MIPS_linkage_name);
	/* In C it is an alias for the linker, such as glibc's __GI_abort. */
	if (!symbol || !fs_is_mangled(symbol))
		return false;
	FS_AUTO(free) char *copy = strndup(symbol, NAME_BYTES_MAX);
	out->failed |= !copy;
	if (copy)
		fs_demangle(copy, out);
	return true;
}

static void put_function(struct speller *speller, Dwarf_Die *function)
{
	if (put_symbol(function, speller->out))
		return;
	Dwarf_Die declared = declaration_of(*function), scope;
	size_t start = speller->out->size;
	bool has_scope = enter(speller) && put_scope(speller, &declared, &scope);
	/* Public, and yet without a mangled name: extern "C", or main. */
	bool is_plain = dwarf_hasattr(&declared, DW_AT_external) &&
			(!has_scope || dwarf_tag(&scope) == DW_TAG_namespace) &&
			!strchr(dwarf_diename(&declared) ?: "", '<');
	if (is_plain)
		fs_buffer_truncate(speller->out, start);
	put_respelled(speller, dwarf_diename(&declared) ?: "?");
	if (!is_plain) {
		put_parameters(speller, &declared);
		fs_buffer_puts(speller->out, is_const_member(&declared) ? " const" : "");
	}
	speller->depth--;
}

// NOLINTEND(misc-no-recursion)

/* With -g1 there are no parameters to spell. After link-time optimisation, the declaring unit knows best. */
static bool can_spell(Dwarf_Die *unit, Dwarf_Die *function)
{
	Dwarf_Die declared = declaration_of(*function), own;
	if (dwarf_diecu(&declared, &own, NULL, NULL) && dwarf_srclang(&own) > 0)
		unit = &own;
	int language = dwarf_srclang(unit);
	const char *producer = text_of(unit, DW_AT_producer) ?: "";
	return (language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
		language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14) &&
	       !strstr(producer, " -g1") && !strstr(producer, "clang");
}

void fs_dwarf_name(Dwarf_Die *unit, Dwarf_Die *function, struct fs_buffer *out)
{
	const char *name = text_of(function, DW_AT_name);
	if (put_symbol(function, out) || !name)
		return;
	size_t start = out->size;
	struct speller speller = { .out = out, .limit = start + NAME_BYTES_MAX };
	if (can_spell(unit, function))
		put_function(&speller, function);
	if (speller.gave_up || out->size == start) {
		fs_buffer_truncate(out, start);
		fs_buffer_append(out, name, strnlen(name, NAME_BYTES_MAX));
	}
}
