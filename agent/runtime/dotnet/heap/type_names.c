#include <inttypes.h>

#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/text.h"

enum {
	NESTING_MAX = 32
};

static const char *put_type(struct fs_buffer *out, const char *at, unsigned nesting);

/* Each is "[TYPE, ASSEMBLY]" or "TYPE". Returns what follows the last, where more may. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX
static const char *put_arguments(struct fs_buffer *out, const char *at, unsigned long count, unsigned nesting)
{
	for (unsigned long i = 0; i < count && (*at == '[' || *at == ','); i++) {
		bool has_assembly = *++at == '[';
		fs_buffer_puts(out, i ? ", " : "<");
		at = put_type(out, at + has_assembly, nesting + 1);
		if (has_assembly)
			at += strcspn(at, "]"), at += *at != '\0';
		if (i + 1 == count || *at != ',')
			fs_buffer_puts(out, ">");
	}
	return at;
}

static bool starts_array(const char *at)
{
	return *at == '[' && at[1 + strspn(at + 1, ",*")] == ']';
}

/* "Outer`1+Inner[[A, a]][]": the arguments of all nested types come together, after the last. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by NESTING_MAX
static const char *put_type(struct fs_buffer *out, const char *at, unsigned nesting)
{
	const char *end = at;
	while (*end && !strchr("[],", *end))
		end += *end == '\\' && end[1] ? 2 : 1;
	const char *rest = end;
	bool has_arguments = *end == '[' && !starts_array(end) && nesting < NESTING_MAX;
	while (at < end) {
		char *after = NULL;
		if (*at == '`') {
			unsigned long count = strtoul(at + 1, &after, 10);
			rest = has_arguments ? put_arguments(out, rest, count, nesting) : rest;
			at = after;
			continue;
		}
		bool is_escaped = *at == '\\' && at + 1 < end;
		at += is_escaped;
		fs_buffer_append(out, *at == '+' && !is_escaped ? "." : at, 1);
		at++;
	}
	rest += rest != end && *rest == ']';
	for (end = rest; starts_array(end) || *end == '*' || *end == '&';)
		end = *end == '[' ? strchr(end, ']') + 1 : end + 1;
	fs_buffer_append(out, rest, (size_t)(end - rest));
	return end;
}

void fs_type_put_name(struct fs_buffer *out, const char *raw)
{
	put_type(out, raw, 0);
}

void fs_type_respell(const char *pattern, struct fs_buffer *out)
{
	if (strpbrk(pattern, "`+")) {
		fs_type_put_name(out, pattern);
		return;
	}
	for (const char *at = pattern; *at;) {
		size_t length = strcspn(at, "<>[], ");
		const struct fs_primitive *primitive = fs_primitive_named(at, length);
		if (primitive)
			fs_buffer_puts(out, primitive->name);
		else
			fs_buffer_append(out, at, length);
		at += length;
		fs_buffer_append(out, at, *at != '\0');
		fs_buffer_puts(out, *at == ',' && at[1] && !strchr(" ,]", at[1]) ? " " : "");
		at += *at != '\0';
	}
}

const char *fs_type_name(struct reader *reader, uint64_t table)
{
	const char **known = fs_map_put(&reader->names, &table, sizeof table, sizeof *known, NULL);
	if (known && *known)
		return *known;
	FS_AUTO(buffer) struct fs_buffer raw = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	if (fs_reader_try(reader, &(struct fs_dac_request){ FS_DAC_TYPE_NAME, .address = table }))
		fs_put_utf16(&raw, (const uint16_t *)reader->dac.answer.data,
			     reader->dac.answer.size / sizeof(uint16_t));
	/* That is the DAC's name for one whose assembly it cannot read. */
	if (!fs_starts_with(fs_buffer_text(&raw), "<Unloaded Type>"))
		fs_type_put_name(&name, fs_buffer_text(&raw));
	if (!name.size && !fs_dotnet_put_type(process_of(reader), table, &name)) {
		fs_buffer_printf(&name, "[type 0x%" PRIx64 "]", table);
		fs_error_free(
			fs_heap_say(reader->heap, &reader->heap->notes,
				    "Some types have no name, as their assemblies cannot be read. %s",
				    reader->subject->proc < 0
					    ? "A core needs them at their paths, and no newer than itself."
					    : "The process may have ended since the pause."));
	}
	const char *text =
		fs_text_clean(&reader->heap->arena, fs_buffer_text(&name), FS_FUNCTION_MAX) ?: "[type]";
	if (known)
		*known = text;
	return text;
}
