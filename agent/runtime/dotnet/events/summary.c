#include "agent/runtime/dotnet/events/summary.h"

#include "agent/runtime/dotnet/events/wording.h"
#include "common/base/hash.h"

enum {
	KINDS_MAX = 1024,
	/* Further kinds keep only the frames round their site, so that its many callers make few of them. */
	WHOLE_KINDS_MAX = 256,
	SITE_DEPTH = 12,
};

/* Followed by the addresses, the type and the message. */
struct header {
	uint64_t count, messages;
	uint32_t depth, is_cut;
};

static bool encode(struct fs_buffer *out, const struct fs_throw_event *event, size_t depth,
		   bool keeps_message)
{
	struct header header = { .depth = (uint32_t)depth,
				 .is_cut = depth < event->depth || depth == FS_EVENT_FRAMES_MAX };
	size_t start = out->size;
	fs_buffer_append(out, &header, sizeof header);
	fs_buffer_append(out, event->addresses, depth * sizeof(uint64_t));
	fs_event_put_type(out, event->type);
	fs_buffer_append(out, "", 1);
	if (keeps_message)
		fs_event_put_message(out, event->message);
	fs_buffer_append(out, "", 1);
	if (out->failed)
		fs_buffer_truncate(out, start);
	return !out->failed;
}

static struct fs_hash key_of(struct fs_summary *summary, const struct fs_throw_event *event, size_t depth)
{
	fs_buffer_truncate(&summary->key, 0);
	fs_hash_put_field(&summary->key, event->type.data, event->type.size);
	fs_hash_put_field(&summary->key, event->addresses, depth * sizeof(uint64_t));
	return fs_hash_bytes(summary->key.data, summary->key.size);
}

/* Where its header is in `encoded`; NULL if there is no room for it. */
static const size_t *find_kind(struct fs_summary *summary, const struct fs_throw_event *event,
			       bool keeps_message)
{
	size_t depth = event->depth, known = fs_map_count(&summary->kinds);
	struct fs_hash key = key_of(summary, event, depth);
	size_t *offset = fs_map_get(&summary->kinds, &key, sizeof key);
	if (!offset && known >= WHOLE_KINDS_MAX && depth > SITE_DEPTH) {
		depth = SITE_DEPTH;
		key = key_of(summary, event, depth);
		offset = fs_map_get(&summary->kinds, &key, sizeof key);
	}
	if (summary->key.failed)
		return NULL;
	if (offset || known == KINDS_MAX)
		return offset;
	size_t start = summary->encoded.size;
	if (encode(&summary->encoded, event, depth, keeps_message) &&
	    (offset = fs_map_put(&summary->kinds, &key, sizeof key, sizeof *offset, NULL)))
		*offset = start;
	return offset;
}

void fs_summary_add(struct fs_summary *summary, const struct fs_throw_event *event, bool keeps_message)
{
	summary->heard++;
	if (event->is_rethrow)
		return;
	const size_t *offset = event->depth ? find_kind(summary, event, keeps_message) : NULL;
	if (!offset) {
		summary->unsorted++;
		return;
	}
	struct header header;
	memcpy(&header, summary->encoded.data + *offset, sizeof header);
	header.count++;
	header.messages |= UINT64_C(1)
			   << fs_hash_bytes(event->message.data, event->message.size).bytes[0] % 64;
	memcpy(summary->encoded.data + *offset, &header, sizeof header);
}

void fs_summary_fini(struct fs_summary *summary)
{
	fs_map_fini(&summary->kinds);
	fs_buffer_fini(&summary->encoded);
	fs_buffer_fini(&summary->key);
	*summary = (struct fs_summary){ 0 };
}

static const char *read_text(struct fs_reader *reader)
{
	size_t left = fs_reader_left(reader);
	return (const char *)fs_reader_bytes(
		reader, left ? strnlen((const char *)reader->data + reader->pos, left) + 1 : 1);
}

bool fs_summary_next(struct fs_reader *encoded, struct fs_throw_kind *ret)
{
	struct header header;
	if (!fs_reader_copy(encoded, &header, sizeof header) || !header.depth ||
	    header.depth > FS_EVENT_FRAMES_MAX)
		return false;
	ret->count = header.count;
	ret->messages = header.messages;
	ret->is_cut = header.is_cut;
	ret->depth = header.depth;
	fs_reader_copy(encoded, ret->addresses, ret->depth * sizeof *ret->addresses);
	ret->type = read_text(encoded);
	ret->message = read_text(encoded);
	return !encoded->failed;
}
