#include <ctype.h>
#include <stdio.h>

#include "agent/runtime/go/binary.h"
#include "common/base/reader.h"
#include "common/base/text.h"

#define MAGIC "\xff Go buildinf:"

enum {
	HEADER_SIZE = 32,
	FLAGS_AT = 15,
	STRINGS_FOLLOW = 2, /* a flag; before Go 1.18 there were pointers to them */
	FENCE_SIZE = 16,    /* at each end of the lines */
	REVISION_DIGITS = 12,
};

/* As in "go1.22.3", "go1.25rc1" and "devel go1.27-0123abc". */
static unsigned parse_version(const uint8_t *text, size_t size)
{
	const uint8_t *at = text ? memmem(text, size, "go1.", strlen("go1.")) : NULL;
	unsigned version = 0;
	for (at = at ? at + strlen("go1.") : NULL; at && at < text + size && isdigit(*at) && version < 1000;
	     at++)
		version = 10 * version + (*at - '0');
	return version;
}

/* A module's version is the release. One that was built in its own tree may have only a commit. */
static void take_line(char *line, struct fs_go_build *build, bool *by_commit)
{
	const char *kind = strsep(&line, "\t"), *first = strsep(&line, "\t") ?: "",
		   *second = strsep(&line, "\t") ?: "";
	const char *commit = "vcs.revision=";
	if (fs_equal(kind, "path") && !fs_equal(first, "command-line-arguments")) {
		snprintf(build->package, sizeof build->package, "%s", first);
	} else if (fs_equal(kind, "mod")) {
		snprintf(build->module, sizeof build->module, "%s", first);
		snprintf(build->release, sizeof build->release, "%s", *second == 'v' ? second : "");
	} else if (fs_equal(kind, "build") && fs_starts_with(first, commit) && !*build->release) {
		snprintf(build->release, sizeof build->release, "%.*s", REVISION_DIGITS,
			 first + strlen(commit));
		*by_commit = true;
	} else if (fs_equal(kind, "build") && fs_equal(first, "vcs.modified=true") && *by_commit) {
		size_t length = strlen(build->release);
		snprintf(build->release + length, sizeof build->release - length, "+dirty");
	}
}

bool fs_go_build_parse(const uint8_t *data, size_t size, struct fs_go_build *ret)
{
	*ret = (struct fs_go_build){ 0 };
	struct fs_reader reader = { .data = data, .size = size };
	const uint8_t *header = fs_reader_bytes(&reader, HEADER_SIZE);
	if (!header || memcmp(header, MAGIC, strlen(MAGIC)) != 0)
		return false;
	if (!(header[FLAGS_AT] & STRINGS_FOLLOW))
		return true;
	uint64_t length = fs_reader_varint(&reader);
	ret->version = parse_version(fs_reader_bytes(&reader, length), length);

	length = fs_reader_varint(&reader);
	const uint8_t *text = fs_reader_bytes(&reader, length);
	FS_AUTO(buffer) struct fs_buffer lines = { 0 };
	if (text && length > 2 * (uint64_t)FENCE_SIZE)
		fs_buffer_append(&lines, text + FENCE_SIZE, length - 2 * (uint64_t)FENCE_SIZE);
	bool by_commit = false;
	for (char *rest = (char *)lines.data, *line; rest && (line = fs_text_next_line(&rest));)
		take_line(line, ret, &by_commit);
	return true;
}
