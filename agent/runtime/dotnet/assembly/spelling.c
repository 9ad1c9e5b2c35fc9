#include "agent/runtime/dotnet/assembly/spelling.h"

#include "common/base/text.h"

enum {
	SPELLING_MAX = 1024,
	ARITY_DIGITS_MAX = 2,
};

/* What the compiler makes is named "<ORIGIN>", a letter for its kind, and more. */
enum {
	KIND_LAMBDA = 'b',
	KIND_CLOSURE = 'c',
	KIND_STATE_MACHINE = 'd',
	KIND_LOCAL_FUNCTION = 'g',
	KIND_FINALLY = 'm',
	KIND_BASE_CALL = 'n',
	KIND_FILE_LOCAL = 'F',
	KIND_RESERVED = '$',
};

struct text {
	const char *start;
	size_t size;
};

struct made {
	struct text origin;
	char kind;	  /* NUL if there is none */
	struct text rest; /* behind the first "__" that follows */
};

struct speller {
	const struct fs_stored_name *name;
	struct fs_arena *arena;
	struct fs_buffer out;
	unsigned level;	  /* of the innermost type that a developer wrote */
	unsigned generic; /* the first that is not yet spelled */
};

static struct text whole(const char *text)
{
	return (struct text){ text, strlen(text) };
}

static bool is(struct text text, const char *word)
{
	return text.size == strlen(word) && memcmp(text.start, word, text.size) == 0;
}

static struct text before(struct text text, char mark)
{
	const char *found = memchr(text.start, mark, text.size);
	return (struct text){ text.start, found ? (size_t)(found - text.start) : text.size };
}

static bool split_made(struct text text, struct made *ret)
{
	if (!text.size || text.start[0] != '<')
		return false;
	const char *end = text.start + text.size;
	unsigned depth = 0;
	for (const char *at = text.start; at < end; at++) {
		depth += (*at == '<') - (*at == '>');
		if (depth)
			continue;
		const char *mark = memmem(at, end - at, "__", 2);
		const char *rest = mark ? mark + 2 : end;
		*ret = (struct made){ .origin = { text.start + 1, at - text.start - 1 },
				      .kind = at + 1 < end ? at[1] : '\0',
				      .rest = { rest, end - rest } };
		return true;
	}
	return false;
}

static bool is_made(const char *name, char kind, struct made *ret)
{
	return split_made(whole(name), ret) && ret->kind == kind;
}

static void put(struct speller *speller, struct text text)
{
	fs_buffer_append(&speller->out, text.start, text.size);
}

static void put_word(struct speller *speller, const char *word)
{
	fs_buffer_puts(&speller->out, word);
}

static void put_generics(struct speller *speller, unsigned count)
{
	const struct fs_generics *generics = &speller->name->generics;
	count = FS_MIN(count, generics->count - speller->generic);
	for (unsigned i = 0; i < count; i++)
		fs_buffer_printf(&speller->out, "%s%s", i ? ", " : "<", generics->names[speller->generic++]);
	put_word(speller, count ? ">" : "");
}

/* "List`1" has one generic parameter beyond those of the types around it. */
static unsigned arity(const char *type)
{
	const char *mark = strrchr(type, '`');
	uint64_t count;
	return mark && strlen(mark + 1) <= ARITY_DIGITS_MAX && fs_parse_uint(mark + 1, &count) ? count : 0;
}

static bool is_anonymous(const char *type)
{
	return fs_starts_with(type, "<>f__Anonymous");
}

static struct text plain_type(const char *type)
{
	struct made made;
	if (is_anonymous(type))
		return whole("<anonymous>");
	return before(is_made(type, KIND_FILE_LOCAL, &made) && made.rest.size ? made.rest : whole(type), '`');
}

static bool is_scaffolding(const char *type)
{
	struct made made;
	return is_made(type, KIND_CLOSURE, &made) || is_made(type, KIND_STATE_MACHINE, &made);
}

/* Stops at closures and state machines. */
static void put_written_types(struct speller *speller)
{
	const struct fs_stored_name *name = speller->name;
	if (*name->space)
		fs_buffer_printf(&speller->out, "%s.", name->space);
	for (speller->level = name->depth - 1;; speller->level--) {
		const char *type = name->types[speller->level];
		put(speller, plain_type(type));
		if (is_anonymous(type))
			speller->generic = name->generics.count;
		put_generics(speller, arity(type));
		if (!speller->level || is_scaffolding(name->types[speller->level - 1]))
			return;
		put_word(speller, ".");
	}
}

/*
 * An explicit implementation has its interface's full name before its own. Here the namespaces go:
 * "System.IEquatable<Shop.Cart>.Equals" becomes "IEquatable<Cart>.Equals".
 */
static void put_qualified(struct speller *speller, struct text text)
{
	const char *last_dot = memrchr(text.start, '.', text.size);
	const char *word = text.start;
	for (const char *at = text.start; last_dot && at < last_dot; at++) {
		if (*at == '.' || *at == ':') {
			bool follows_bracket = at > text.start && at[-1] == '>';
			put_word(speller, follows_bracket ? "." : "");
			word = at + 1;
		} else if (strchr("<>,()[] ", *at)) {
			put(speller, (struct text){ word, at + 1 - word });
			put_word(speller, *at == ',' && !strchr(" ,]", at[1]) ? " " : "");
			word = at + 1;
		}
	}
	put(speller, (struct text){ word, text.start + text.size - word });
}

static void put_plain_method(struct speller *speller, struct text method)
{
	struct made made;
	bool was_made = split_made(method, &made);
	if (is(method, ".ctor"))
		put(speller, plain_type(speller->name->types[speller->level]));
	else if (is(method, ".cctor"))
		put_word(speller, "<static constructor>");
	else if (was_made && made.origin.size && (made.kind == KIND_RESERVED || !made.kind))
		put(speller, made.origin); /* "<Main>$", and "<Main>", which waits for an async one */
	else if (was_made && made.kind == KIND_BASE_CALL)
		put_word(speller, "<base call>");
	else
		put_qualified(speller, method);
}

static bool is_inner_function(struct text method, struct made *ret)
{
	return split_made(method, ret) && (ret->kind == KIND_LAMBDA || ret->kind == KIND_LOCAL_FUNCTION);
}

static unsigned count_inherited(struct speller *speller, struct text method)
{
	const struct fs_stored_name *name = speller->name;
	if (speller->generic == name->generics.count)
		return 0;
	const char *copy = fs_arena_copy(speller->arena, method.start, method.size);
	speller->out.failed |= !copy;
	return copy ? name->count_inherited(name, speller->level, copy, speller->generic) : 0;
}

/* However deep an inner function lies, the compiler names it after the outermost method alone. */
static void put_method(struct speller *speller, struct text method)
{
	struct made made;
	put_word(speller, ".");
	if (!is_inner_function(method, &made)) {
		put_plain_method(speller, method);
		put_generics(speller, FS_GENERICS_MAX);
		return;
	}
	if (made.origin.size) {
		put_plain_method(speller, made.origin);
		put_generics(speller, count_inherited(speller, made.origin));
		put_word(speller, ".");
	}
	if (made.kind == KIND_LAMBDA) {
		put_word(speller, "<lambda>");
	} else {
		put(speller, before(made.rest, '|'));
		put_generics(speller, FS_GENERICS_MAX);
	}
}

/* A type's name can hold no dots, so those of the method have become dashes. */
static void put_state_machine_origin(struct speller *speller, struct text origin)
{
	char *method = fs_arena_copy(speller->arena, origin.start, origin.size);
	speller->out.failed |= !method;
	if (!method)
		return;
	for (char *dash = method; (dash = strchr(dash, '-'));)
		*dash = '.';
	put_method(speller, whole(method));
}

/* For a member that holds no code of the developer's. */
static void put_scaffolding(struct speller *speller, const char *label)
{
	const char *method = speller->name->method;
	fs_buffer_printf(&speller->out, ".%s%s", label, method ? "." : "");
	if (method && fs_equal(method, ".ctor"))
		put_word(speller, "<constructor>");
	else if (method)
		put_plain_method(speller, whole(method));
}

static void put_member(struct speller *speller)
{
	const char *method = speller->name->method;
	struct made made;
	if (speller->level && is_made(speller->name->types[0], KIND_STATE_MACHINE, &made)) {
		put_state_machine_origin(speller, made.origin);
		if (!method || !(fs_equal(method, "MoveNext") || is_made(method, KIND_FINALLY, &made)))
			put_scaffolding(speller, "<state machine>");
	} else if (speller->level && !(method && is_inner_function(whole(method), &made))) {
		put_scaffolding(speller, "<closure>");
	} else if (method) {
		put_method(speller, whole(method));
	}
}

bool fs_spell(const struct fs_stored_name *name, struct fs_arena *arena, struct fs_buffer *out)
{
	struct speller speller = { .name = name, .arena = arena };
	put_written_types(&speller);
	put_member(&speller);
	const char *clean = fs_text_clean(arena, fs_buffer_text(&speller.out), SPELLING_MAX);
	bool spelled = clean && *clean && !speller.out.failed;
	fs_buffer_fini(&speller.out);
	if (spelled)
		fs_buffer_puts(out, clean);
	return spelled && !out->failed;
}
