#include "aggregator/signature/name.h"

#include "common/base/text.h"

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
	const char *start = fs_matches_any(invokers, function) ? strstr(function, "{lambda") : NULL;
	/* Back to the start of the template argument. */
	for (size_t depth = 0; start && start > function && (depth || !strchr("<,", start[-1])); start--)
		depth += (strchr(">)", start[-1]) != NULL) - (depth && strchr("<(", start[-1]));
	return start ? start + strspn(start, " ") : NULL;
}

void fs_name_normalise(struct fs_buffer *out, const char *function, bool with_parameters)
{
	const char *lambda = fs_name_invoked_lambda(function);
	function = lambda ?: function;
	size_t open_parentheses = 0;
	for (const char *at = function; *at;) {
		/* A lambda's name is whole at its brace: its call operator adds nothing. */
		if (at > function && at[-1] == '}' && !open_parentheses &&
		    ((lambda && *at != ':') || (fs_starts_with(at, "::operator()") && !strchr(at, '{'))))
			return;
		size_t length = literal_length(at);
		if (!length && *at == '<' && at != function) {
			with_parameters &= open_parentheses > 0;
			at = skip_brackets(at);
		} else if (!length && *at == '(' && !with_parameters && at != function && at[-1] != '.') {
			at = skip_brackets(at);
			at += fs_starts_with(at, " const") ? strlen(" const") : 0;
		} else if (*at == '#' && at[1 + strspn(at + 1, "0123456789")] == '}') {
			at += 1 + strspn(at + 1, "0123456789");
		} else {
			open_parentheses += !length && *at == '(';
			open_parentheses -= open_parentheses && *at == ')';
			fs_buffer_append(out, at, FS_MAX(length, 1));
			at += FS_MAX(length, 1);
		}
	}
}
