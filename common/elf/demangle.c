#include "common/elf/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "common/base/text.h"
#include "common/elf/rust_name.h"

#define EXPANSION_MAX (16 * FS_KIB)

struct sink {
	struct fs_buffer *out;
	size_t left;
	jmp_buf full;
};

/* Templates can expand exponentially. The callback form allocates nothing, so it is safe to jump out of. */
static void on_text(const char *text, size_t size, void *context)
{
	struct sink *sink = context;
	if (size > sink->left)
		longjmp(sink->full, 1);
	sink->left -= size;
	fs_buffer_append(sink->out, text, size);
}

static bool is_rust_v0(const char *symbol)
{
	return fs_starts_with(symbol, "_R");
}

bool fs_is_mangled(const char *symbol)
{
	return fs_starts_with(symbol, "_Z") || is_rust_v0(symbol);
}

static bool is_rust_legacy(const char *symbol)
{
	const size_t tail = strlen("17h0123456789abcdefE"), length = strlen(symbol);
	return length > tail && fs_starts_with(symbol + length - tail, "17h") &&
	       strspn(symbol + length - tail + 3, "0123456789abcdef") == 16;
}

static bool demangle(const char *symbol, struct sink *sink)
{
	if (setjmp(sink->full))
		return false;
	/* Rust's older mangling is valid C++ too, but ends in a hash that differs from build to build. */
	if (is_rust_legacy(symbol) || is_rust_v0(symbol))
		return rust_demangle_callback(symbol, 0, on_text, sink);
	return cplus_demangle_v3_callback(symbol, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP, on_text, sink);
}

/* Other dots are part of the name, as in Go's main.serve. */
static const char *cut_suffix(char *symbol)
{
	static const char *const suffixes[] = { "cold",	  "cold.*",	"constprop.*", "isra.*",   "part.*",
						"llvm.*", "lto_priv.*", "localalias*", "__uniq.*", NULL };
	for (char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
		if (fs_matches_any(suffixes, dot + 1)) {
			*dot = '\0';
			return dot + 1;
		}
	}
	return "";
}

const char *fs_demangle(char *symbol, struct fs_buffer *out)
{
	symbol[strcspn(symbol, "@")] = '\0';
	const char *suffix = cut_suffix(symbol);
	size_t start = out->size;
	struct sink sink = { .out = out, .left = EXPANSION_MAX };
	if (!fs_is_mangled(symbol) || !demangle(symbol, &sink)) {
		fs_buffer_truncate(out, start);
		fs_buffer_puts(out, symbol);
	} else if (is_rust_v0(symbol)) {
		fs_rust_name_respell(out, start);
	}
	return suffix;
}
