#include "aggregator/signature/name.h"

#include "common/base/text.h"

#define DIGITS "0123456789"

/* Bytes at the start of `text` whose brackets open and close nothing. */
static size_t literal_length(const char *text)
{
	static const char *const literals[] = { "(anonymous namespace)",
						"operator()",
						"operator<=>",
						"operator<<=",
						"operator>>=",
						"operator<<",
						"operator>>",
						"operator<=",
						"operator>=",
						"operator->",
						"operator<",
						"operator>" };
	for (size_t i = 0; i < FS_COUNT(literals); i++)
		if (fs_starts_with(text, literals[i]))
			return strlen(literals[i]);
	return 0;
}

/* Moves past the bracket at `text` and all up to its partner, or to the end. */
static const char *skip_brackets(const char *text)
{
	char open = *text, close = open == '<' ? '>' : ')';
	for (size_t depth = 0; *text; text += FS_MAX(literal_length(text), 1)) {
		depth += *text == open && !literal_length(text);
		if (*text == close && --depth == 0)
			return text + 1;
	}
	return text;
}

const char *fs_name_invoked_lambda(const char *function)
{
	static const char *const invokers[] = { "std::_Function_handler<*>::_M_invoke*",
						"std::thread::_State_impl<*>::_M_run*", NULL };
	const char *start = fs_matches_any(invokers, function)
				    ? strstr(function, "{lambda") ?: strstr(function, "$_")
				    : NULL;
	/* Back to the start of the template argument. */
	for (size_t depth = 0; start && start > function && (depth || !strchr("<,", start[-1])); start--)
		depth += (strchr(">)", start[-1]) != NULL) - (depth && strchr("<(", start[-1]));
	return start ? start + strspn(start, " ") : NULL;
}

size_t fs_name_before_parameters(const char *function)
{
	const char *close = strrchr(function, ')');
	size_t depth = 0;
	for (const char *at = close; close && !strpbrk(close, ":}>") && at > function; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return (size_t)(at - function);
	}
	return strlen(function);
}

/* Bytes at the start of `text` that depend on the build, and that go without a trace. */
static size_t noise_length(const char *text)
{
	static const char *const clones[] = { ".avx*",	  ".sse*",	".ssse3*",	".arch_*",
					      ".default", ".default.*", " \\[clone .*", NULL };
	if (fs_starts_with(text, "[abi:"))
		return strcspn(text, "]") + (strchr(text, ']') != NULL);
	if (*text == '#' && text[1 + strspn(text + 1, DIGITS)] == '}')
		return 1 + strspn(text + 1, DIGITS);
	return (*text == '.' || *text == ' ') && fs_matches_any(clones, text) ? strlen(text) : 0;
}

/*
 * Bytes at the start of `text` that name a lambda whose parameters do not always show: one of clang's, or a
 * generic one, of which debug information has only the instances.
 */
static size_t vague_lambda_length(const char *text)
{
	if (fs_starts_with(text, "$_") && strspn(text + 2, DIGITS))
		return 2 + strspn(text + 2, DIGITS);
	const char *end = fs_starts_with(text, "{lambda(") ? strchr(text, '}') : NULL;
	return end && memmem(text, (size_t)(end - text), "auto:", strlen("auto:")) ? (size_t)(end + 1 - text)
										   : 0;
}

static bool has_further_lambda(const char *text)
{
	return strchr(text, '{') || strstr(text, "$_");
}

void fs_name_normalise(struct fs_buffer *out, const char *function, bool with_parameters)
{
	const char *lambda = fs_name_invoked_lambda(function);
	function = lambda ?: function;
	size_t open_parentheses = 0;
	bool after_lambda = false;
	for (const char *at = function; *at;) {
		/* A lambda's name is whole at its brace: its call operator adds nothing. */
		if (after_lambda && !open_parentheses &&
		    ((lambda && *at != ':') ||
		     (fs_starts_with(at, "::operator()") && !has_further_lambda(at))))
			return;
		size_t length = literal_length(at), noise = noise_length(at), vague = vague_lambda_length(at);
		after_lambda = *at == '}' || vague;
		if (noise || vague) {
			fs_buffer_puts(out, !vague ? "" : with_parameters ? "{lambda()}" : "{lambda}");
			at += noise + vague;
		} else if (!length && *at == '<' && at != function) {
			with_parameters &= open_parentheses > 0;
			at = skip_brackets(at);
		} else if (!length && *at == '(' && !with_parameters && at != function && at[-1] != '.') {
			at = skip_brackets(at);
			at += fs_starts_with(at, " const") ? strlen(" const") : 0;
		} else {
			open_parentheses += !length && *at == '(';
			open_parentheses -= open_parentheses && *at == ')';
			fs_buffer_append(out, at, FS_MAX(length, 1));
			at += FS_MAX(length, 1);
		}
	}
}
