#include "common/elf/rust_name.h"

#include "common/base/text.h"

/* For text that starts with '<': the length up to and with its partner, or 0. */
static size_t measure_brackets(const char *text, bool *ret_has_trait)
{
	size_t depth = 0;
	*ret_has_trait = false;
	for (const char *at = text; *at; at++) {
		depth += *at == '<';
		*ret_has_trait |= depth == 1 && fs_starts_with(at, " as ");
		if (*at == '>' && at[-1] != '-' && --depth == 0)
			return (size_t)(at + 1 - text);
	}
	return 0;
}

void fs_rust_name_respell(struct fs_buffer *name, size_t start)
{
	FS_AUTO(free) char *copy = name->failed ? NULL : strdup(fs_buffer_text(name) + start);
	if (!copy)
		return;
	fs_buffer_truncate(name, start);
	bool has_trait = false;
	size_t type = *copy == '<' ? measure_brackets(copy, &has_trait) : 0;
	if (has_trait)
		fs_buffer_append(name, copy, type);
	else if (type)
		fs_buffer_append(name, copy + 1, type - 2);
	for (const char *at = copy + type; *at;) {
		size_t arguments = fs_starts_with(at, "::<") ? measure_brackets(at + 2, &has_trait) : 0;
		if (arguments) {
			at += 2 + arguments;
		} else if (fs_starts_with(at, "{closure#") && strchr(at, '}')) {
			fs_buffer_puts(name, "{{closure}}");
			at = strchr(at, '}') + 1;
		} else {
			fs_buffer_append(name, at++, 1);
		}
	}
}
