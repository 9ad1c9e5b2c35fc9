#include "common/stack/rust_machinery.h"

#include "common/base/text.h"

static bool is_standard(const char *path)
{
	static const char *const crates[] = { "std::*",		"core::*",    "alloc::*",
					      "hashbrown::*",	"__rustc::*", "panic_unwind::*",
					      "panic_abort::*", NULL };
	return fs_matches_any(crates, path);
}

/* In `<TYPE as TRAIT>::method` either may be the program's, and then so is the code. */
static bool is_standard_method(const char *type)
{
	const char *trait = strstr(type, " as ");
	type += strspn(type, "&*[");
	type += fs_starts_with(type, "mut ") ? strlen("mut ") : 0;
	bool is_built_in = type[strcspn(type, ":<> ")] != ':'; /* or a parameter, such as T */
	return (is_built_in || is_standard(type)) && (!trait || is_standard(trait + strlen(" as ")));
}

bool fs_rust_is_machinery(const struct fs_frame *frame)
{
	static const char *const entries[] = { "__rust_*",	    "__rdl_*",	"__rg_*", "rust_panic",
					       "rust_begin_unwind", "rust_oom", NULL };
	static const char *const sources[] = {
		"/rustc/*",	     "/usr/src/rustc-*",    "library/core/src/*",
		"library/std/src/*", "library/alloc/src/*", NULL
	};
	const char *function = frame->function;
	if (fs_matches_any(entries, function) || is_standard(function))
		return true;
	/* A macro of the library's lends its file to the program's function, so a name comes first. */
	if (*function == '<')
		return is_standard_method(function + 1);
	if (*function == '[' || fs_starts_with(function, "str::") || *function == '*')
		return true;
	return !strstr(function, "::") && frame->flags & FS_FRAME_INLINED &&
	       fs_matches_any(sources, frame->file);
}
