#include "agent/runtime/node/names.h"

#include <stdio.h>

#include "agent/runtime/node/node.h"
#include "common/base/text.h"

#define TRACE_PREFIX "    at "

enum {
	CODE_ALIGNMENT = 8 /* which bytecode, though it has lines too, never has */
};

static char *skip(const char *text, const char *prefix)
{
	return (char *)text + (fs_starts_with(text, prefix) ? strlen(prefix) : 0);
}

struct fs_frame fs_node_frame(const char *function, const char *file, uint32_t line)
{
	bool is_nodes = fs_starts_with(file, "node:");
	file = skip(file, "file://");
	return (struct fs_frame){ .function = *function ? function : FS_NODE_ANONYMOUS,
				  .module = is_nodes		  ? file
					    : *fs_path_name(file) ? fs_path_name(file)
								  : "[node]",
				  .runtime = FS_RUNTIME_NODE,
				  .file = file,
				  .line = line,
				  .flags = is_nodes ? FS_FRAME_MACHINERY : 0 };
}

void fs_node_number_anonymous(struct fs_frame *frame)
{
	static char name[32];
	if (!frame->line || !fs_equal(frame->function, FS_NODE_ANONYMOUS))
		return;
	snprintf(name, sizeof name, "<anonymous:%u>", frame->line);
	frame->function = name;
}

static bool cut_number(char *text, uint32_t *ret)
{
	char *colon = strrchr(text, ':');
	uint64_t number = 0;
	if (!colon || !fs_parse_uint(colon + 1, &number) || number > UINT32_MAX)
		return false;
	*colon = '\0';
	*ret = (uint32_t)number;
	return true;
}

/* Takes ":LINE:COLUMN" or ":LINE" off the end, and gives the line, or 0. */
static uint32_t cut_line(char *text)
{
	uint32_t line = 0;
	if (cut_number(text, &line))
		cut_number(text, &line);
	return line;
}

static bool admit(void *context, const struct fs_perf_line *line)
{
	if (line->start % CODE_ALIGNMENT || fs_starts_with(line->name, "Builtin:") ||
	    fs_starts_with(line->name, "BytecodeHandler:"))
		return false;
	const char *colon = strchr(line->name, ':');
	*(bool *)context |= colon && colon[1] == '~';
	return true;
}

/* A function's name may have blanks, as "get total" has, and so may a path. */
static char *find_file(char *text)
{
	char *slash = strchr(text, '/');
	char *blank = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
	return blank ?: strrchr(text, ' ');
}

/* "KIND:" and a mark for the tier, and then "NAME FILE:LINE:COLUMN". */
static void parse(char *name, struct fs_frame *frame)
{
	if (fs_starts_with(name, "RegExp")) { /* its pattern may be made of the user's data */
		*frame = fs_node_frame("[regular expression]", "", 0);
		frame->flags = FS_FRAME_MACHINERY;
		return;
	}
	size_t kind = strcspn(name, ": ");
	name += name[kind] == ':' ? kind + 1 : 0;
	name += strspn(name, "~^+*'");
	uint32_t line = cut_line(name);
	char *blank = line ? find_file(name) : NULL;
	if (blank)
		*blank = '\0';
	for (const char *const *tier = (const char *const[]){ "-liftoff", "-turbofan", NULL }; !line && *tier;
	     tier++)
		if (fs_ends_with(name, *tier)) /* WebAssembly's */
			name[strlen(name) - strlen(*tier)] = '\0';
	*frame = fs_node_frame(name, blank ? blank + 1 : "", line);
	fs_node_number_anonymous(frame);
}

const struct fs_perf_dialect fs_node_dialect = { admit, parse };

/* V8 puts the receiver's type before a name, and the name by which it was called behind it. */
static const char *plain_name(char *name)
{
	char *alias = strstr(name, " [as ");
	if (alias)
		*alias = '\0';
	return fs_ends_with(name, FS_NODE_ANONYMOUS) ? "" : skip(name, "Object.");
}

bool fs_node_parse_trace_line(char *line, struct fs_frame *ret)
{
	if (!fs_starts_with(line, TRACE_PREFIX))
		return false;
	char *name = skip(line + strlen(TRACE_PREFIX), "async "), *place = name;
	char *bracket = fs_ends_with(name, ")") ? strstr(name, " (") : NULL;
	if (bracket) {
		name[strlen(name) - 1] = '\0';
		*bracket = '\0';
		place = bracket + 2;
	}
	uint32_t number = cut_line(place);
	bool has_file = number && !fs_starts_with(place, "eval at ") && !fs_equal(place, FS_NODE_ANONYMOUS);
	*ret = fs_node_frame(bracket ? plain_name(name) : "", has_file ? place : "", has_file ? number : 0);
	ret->flags |= number ? 0 : FS_FRAME_MACHINERY; /* a builtin, such as Array.forEach */
	return true;
}
