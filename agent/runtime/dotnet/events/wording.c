#include "agent/runtime/dotnet/events/wording.h"

#include "agent/runtime/dotnet/assembly/primitives.h"

/* In bytes. */
enum {
	TYPE_MAX = 900,
	MESSAGE_MAX = 900,
};

static void put_character(struct fs_buffer *out, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	uint8_t bytes[4] = { (uint8_t)(leads[more] | code >> 6 * more) };
	for (unsigned i = 1; i <= more; i++)
		bytes[i] = 0x80 | (code >> 6 * (more - i) & 0x3f);
	fs_buffer_append(out, bytes, 1 + more);
}

static uint32_t unit_at(struct fs_wide_text text, size_t at)
{
	return at + 1 < text.size ? text.data[at] | text.data[at + 1] << 8 : 0;
}

static void put_text(struct fs_buffer *out, struct fs_wide_text text, size_t max)
{
	size_t at = 0;
	for (size_t end = out->size + max; at < text.size && out->size < end; at += 2) {
		uint32_t code = unit_at(text, at), next = unit_at(text, at + 2);
		if ((code & 0xfc00) == 0xd800 && (next & 0xfc00) == 0xdc00) {
			code = 0x10000 + ((code & 0x3ff) << 10 | (next & 0x3ff));
			at += 2;
		} else if ((code & 0xf800) == 0xd800) {
			code = 0xfffd;
		}
		put_character(out, code);
	}
	fs_buffer_puts(out, at < text.size ? "…" : "");
}

static void put_name(struct fs_buffer *out, const char *name, size_t length)
{
	const struct fs_primitive *primitive = fs_primitive_named(name, length);
	if (primitive)
		fs_buffer_puts(out, primitive->keyword);
	else
		fs_buffer_append(out, name, length);
}

/* Moves past the mark at `at`. The brackets of an array, such as "[,]", stay. */
static const char *put_mark(struct fs_buffer *out, const char *at)
{
	size_t commas = strspn(at + 1, ",");
	if (*at == '[' && at[1 + commas] == ']') {
		fs_buffer_append(out, at, commas + 2);
		return at + commas + 2;
	}
	if (*at == '`')
		return at + 1 + strspn(at + 1, "0123456789");
	fs_buffer_puts(out, *at == '[' ? "<" : *at == ']' ? ">" : *at == ',' ? ", " : ".");
	return at + 1;
}

void fs_event_put_type(struct fs_buffer *out, struct fs_wide_text type)
{
	FS_AUTO(buffer) struct fs_buffer raw = { 0 };
	put_text(&raw, type, TYPE_MAX);
	out->failed |= raw.failed;
	for (const char *at = fs_buffer_text(&raw); *at;) {
		size_t length = strcspn(at, "`[],+");
		put_name(out, at, length);
		at = at[length] ? put_mark(out, at + length) : at + length;
	}
}

void fs_event_put_message(struct fs_buffer *out, struct fs_wide_text message)
{
	if (message.size != sizeof u"NULL" - 2 || memcmp(message.data, u"NULL", message.size) != 0)
		put_text(out, message, MESSAGE_MAX);
}
