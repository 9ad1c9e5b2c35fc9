#include <ctype.h>
#include <inttypes.h>

#include "cli/export/export.h"

/* Where the space is, if the name ends in a space and a number, which readers would take for a count. */
static const char *find_false_count(const char *name)
{
	const char *end = name + strlen(name);
	while (end > name && (isdigit((unsigned char)end[-1]) || end[-1] == '.'))
		end--;
	return end > name && end[-1] == ' ' ? end - 1 : NULL;
}

/* The format has no escapes. Readers trim a line, and some take one that starts with # for a comment. */
static void put_name(struct fs_buffer *out, const char *name, bool is_root)
{
	const char *space = find_false_count(name);
	size_t length = strlen(name);
	uint8_t *copy = fs_buffer_extend(out, length);
	for (size_t i = 0; copy && i < length; i++) {
		bool misleads = name + i == space || (is_root && !i && strchr(" #", *name));
		copy[i] = misleads ? '_' : name[i] == ';' ? ':' : (uint8_t)name[i];
	}
}

void fs_folded_write(const struct fs_paths *paths, struct fs_buffer *out)
{
	struct fs_weight total = paths->totals[FS_PATH_NEW];
	uint64_t cpu_ns = 0, counted = 0;
	FS_ARRAY_EACH(path, &paths->paths) {
		/* Hosts may sample at different rates. Rounding the running sum loses nothing. */
		cpu_ns += path->weights[FS_PATH_NEW].cpu_ns;
		uint64_t due = (uint64_t)(((unsigned __int128)cpu_ns * total.samples + total.cpu_ns / 2) /
					  FS_MAX(total.cpu_ns, 1));
		if (due == counted)
			continue;
		for (size_t i = 0; i < path->length; i++) {
			fs_buffer_puts(out, i ? ";" : "");
			put_name(out, paths->functions.items[path->functions[i]].name, i == 0);
		}
		fs_buffer_printf(out, " %" PRIu64 "\n", due - counted);
		counted = due;
	}
}
