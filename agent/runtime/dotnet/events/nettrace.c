#include "agent/runtime/dotnet/events/nettrace.h"

#include <inttypes.h>

#include "common/base/reader.h"

#define PREAMBLE "Nettrace\x14\0\0\0!FastSerialization.1"
/* The runtime's blocks have 100 KB. */
#define BLOCK_MAX FS_MIB
/* It starts another when an event, of up to 64 KB, does not fit. */
#define FULL_BLOCK_MIN (32 * FS_KIB)
/* It starts its stacks afresh after 10 MB of events, each of which holds its own. */
#define ADDRESSES_MAX (8 * FS_MIB)

enum {
	TAG_END_OF_STREAM = 1,
	TAG_BEGIN = 5,
	TAG_END = 6,
	FORMAT_VERSION = 4,
	OBJECT_NAME_MAX = 64,
	TRACE_SIZE = 48,
	TRACE_WORD_SIZE_AT = 32,
	STACKS_MAX = 100000,
	THREADS_MAX = 8192,
	THROW_EVENT = 80,
	THROW_IS_RETHROW = 4,
};

/* Which fields of a record differ from those of the one before. */
enum {
	HAS_METADATA = 0x01,
	HAS_SEQUENCE = 0x02,
	HAS_THREAD = 0x04,
	HAS_STACK = 0x08,
	HAS_ACTIVITY = 0x10,
	HAS_RELATED_ACTIVITY = 0x20,
	HAS_SIZE = 0x80,
	ACTIVITY_SIZE = 16,
};

struct record {
	uint32_t metadata, sequence, stack;
	uint64_t thread, size;
	struct fs_reader payload;
};

struct parser {
	struct fs_nettrace *stream;
	fs_throw_event_fn *on_throw;
	void *context;
};

static uint8_t read_u8(struct fs_reader *reader)
{
	uint8_t value;
	fs_reader_copy(reader, &value, sizeof value);
	return value;
}

static uint16_t read_u16(struct fs_reader *reader)
{
	uint16_t value;
	fs_reader_copy(reader, &value, sizeof value);
	return value;
}

static struct fs_reader read_part(struct fs_reader *reader, uint64_t size)
{
	const uint8_t *data = fs_reader_bytes(reader, size);
	return (struct fs_reader){ .data = data, .size = data ? size : 0, .failed = !data };
}

static struct fs_wide_text read_text(struct fs_reader *reader)
{
	size_t start = reader->pos;
	while (read_u16(reader))
		continue;
	return reader->failed ? (struct fs_wide_text){ 0 }
			      : (struct fs_wide_text){ reader->data + start, reader->pos - start - 2 };
}

static bool is_same(const uint8_t *data, size_t size, const void *known, size_t known_size)
{
	return size == known_size && memcmp(data, known, size) == 0;
}

/* Threads past the limit go unchecked. A number that falls is that of a new thread with an old ID. */
static void note_sequence(struct fs_nettrace *stream, uint64_t thread, uint32_t number, bool is_event)
{
	uint32_t *last = fs_map_count(&stream->sequences) < THREADS_MAX
				 ? fs_map_put(&stream->sequences, &thread, sizeof thread, sizeof *last, NULL)
				 : fs_map_get(&stream->sequences, &thread, sizeof thread);
	if (!last)
		return;
	uint32_t missing = number - *last - is_event;
	stream->dropped += missing <= INT32_MAX ? missing : 0;
	if (is_event || missing <= INT32_MAX)
		*last = number;
}

static bool next_record(struct fs_reader *block, struct record *record)
{
	if (!fs_reader_left(block))
		return false;
	uint8_t has = read_u8(block);
	if (has & HAS_METADATA)
		record->metadata = (uint32_t)fs_reader_varint(block);
	if (has & HAS_SEQUENCE) {
		record->sequence += (uint32_t)fs_reader_varint(block);
		record->thread = fs_reader_varint(block);
		fs_reader_varint(block); /* the processor */
	}
	record->sequence += (has & HAS_SEQUENCE) || record->metadata;
	if (has & HAS_THREAD)
		fs_reader_varint(block);
	if (has & HAS_STACK)
		record->stack = (uint32_t)fs_reader_varint(block);
	fs_reader_varint(block); /* the time */
	fs_reader_bytes(block, has & HAS_ACTIVITY ? ACTIVITY_SIZE : 0);
	fs_reader_bytes(block, has & HAS_RELATED_ACTIVITY ? ACTIVITY_SIZE : 0);
	if (has & HAS_SIZE)
		record->size = fs_reader_varint(block);
	record->payload = read_part(block, record->size);
	return !block->failed;
}

static void skip_block_header(struct fs_reader *block)
{
	uint16_t size = read_u16(block);
	bool is_compressed = read_u16(block) & 1;
	block->failed |= !is_compressed;
	fs_reader_bytes(block, (uint64_t)size - block->pos);
}

static void parse_metadata(const struct parser *parser, struct fs_reader *block)
{
	struct fs_nettrace *stream = parser->stream;
	skip_block_header(block);
	for (struct record record = { 0 }; next_record(block, &record);) {
		uint32_t id = fs_reader_u32(&record.payload);
		struct fs_wide_text provider = read_text(&record.payload);
		if (fs_reader_u32(&record.payload) == THROW_EVENT &&
		    is_same(provider.data, provider.size, FS_RUNTIME_PROVIDER,
			    sizeof FS_RUNTIME_PROVIDER - 2) &&
		    stream->throw_id_count < FS_COUNT(stream->throw_ids))
			stream->throw_ids[stream->throw_id_count++] = id;
	}
}

static bool is_throw(const struct fs_nettrace *stream, const struct record *record)
{
	for (size_t i = 0; i < stream->throw_id_count; i++)
		if (stream->throw_ids[i] == record->metadata)
			return true;
	return false;
}

static bool parse_throw(const struct parser *parser, struct record *record)
{
	const struct fs_nettrace *stream = parser->stream;
	struct fs_throw_event event = { .type = read_text(&record->payload) };
	event.message = read_text(&record->payload);
	fs_reader_u64(&record->payload); /* the address, which .NET 10 leaves at 0 */
	fs_reader_u32(&record->payload); /* the HRESULT */
	event.is_rethrow = read_u16(&record->payload) & THROW_IS_RETHROW;
	if (record->payload.failed)
		return false;
	uint32_t index = record->stack - stream->first_stack_id;
	if (index < stream->stacks.count && stream->stacks.items[index].size) {
		event.addresses = stream->addresses.data + stream->stacks.items[index].offset;
		event.depth = stream->stacks.items[index].size / sizeof(uint64_t);
	}
	parser->on_throw(parser->context, &event);
	return true;
}

static void parse_events(const struct parser *parser, struct fs_reader *block)
{
	parser->stream->seems_partial = block->size >= FULL_BLOCK_MIN;
	skip_block_header(block);
	for (struct record record = { 0 }; next_record(block, &record);) {
		note_sequence(parser->stream, record.thread, record.sequence, true);
		if (is_throw(parser->stream, &record))
			block->failed |= !parse_throw(parser, &record);
	}
}

static void forget_stacks(struct fs_nettrace *stream)
{
	fs_array_fini(&stream->stacks);
	fs_buffer_fini(&stream->addresses);
}

/* A stack that there is no room for is unknown. */
static void add_stack(struct fs_nettrace *stream, const struct fs_reader *addresses)
{
	size_t offset = stream->addresses.size,
	       size = FS_MIN(addresses->size, FS_EVENT_FRAMES_MAX * sizeof(uint64_t));
	if (size && offset + size <= ADDRESSES_MAX)
		fs_buffer_append(&stream->addresses, addresses->data, size);
	struct fs_nettrace_stack stack = { (uint32_t)offset, (uint32_t)(stream->addresses.size - offset) };
	if (stream->stacks.count < STACKS_MAX && !fs_array_push(&stream->stacks, stack))
		forget_stacks(stream);
}

static void parse_stacks(const struct parser *parser, struct fs_reader *block)
{
	struct fs_nettrace *stream = parser->stream;
	uint32_t id = fs_reader_u32(block), count = fs_reader_u32(block);
	for (; count && !block->failed; id++, count--) {
		struct fs_reader addresses = read_part(block, fs_reader_u32(block));
		if (id - stream->first_stack_id != stream->stacks.count) {
			forget_stacks(stream);
			stream->first_stack_id = id;
		}
		add_stack(stream, &addresses);
	}
}

/* It lists the threads that are alive, and the rest are forgotten. */
static void parse_sequence_point(const struct parser *parser, struct fs_reader *block)
{
	struct fs_nettrace *stream = parser->stream;
	FS_AUTO(map) struct fs_map before = stream->sequences;
	stream->sequences = (struct fs_map){ 0 };
	forget_stacks(stream);
	fs_reader_u64(block); /* the time */
	for (uint32_t count = fs_reader_u32(block); count; count--) {
		uint64_t thread = fs_reader_u64(block);
		uint32_t number = fs_reader_u32(block);
		if (block->failed || fs_map_count(&stream->sequences) == THREADS_MAX)
			return;
		const uint32_t *last = fs_map_get(&before, &thread, sizeof thread);
		uint32_t *kept = fs_map_put(&stream->sequences, &thread, sizeof thread, sizeof *kept, NULL);
		if (kept && last)
			*kept = *last;
		note_sequence(stream, thread, number, false);
	}
}

static void parse_block(const struct parser *parser, const struct fs_reader *name, struct fs_reader *block)
{
	static const struct {
		const char *name;
		void (*parse)(const struct parser *parser, struct fs_reader *block);
	} kinds[] = {
		{ "MetadataBlock", parse_metadata },
		{ "StackBlock", parse_stacks },
		{ "EventBlock", parse_events },
		{ "SPBlock", parse_sequence_point },
	};
	for (size_t i = 0; i < FS_COUNT(kinds); i++)
		if (is_same(name->data, name->size, kinds[i].name, strlen(kinds[i].name)))
			kinds[i].parse(parser, block);
}

static struct fs_error *malformed(const struct fs_nettrace *stream)
{
	return fs_error_new(FS_MALFORMED, "the event stream is damaged after offset %" PRIu64,
			    stream->position);
}

static struct fs_error *check_trace(uint32_t reader_version, struct fs_reader *trace)
{
	fs_reader_bytes(trace, TRACE_WORD_SIZE_AT);
	if (reader_version > FORMAT_VERSION || fs_reader_u32(trace) != sizeof(uint64_t))
		return fs_error_new(FS_UNSUPPORTED,
				    "the event stream is of a later version, or not of 64 bits");
	return NULL;
}

/* `input` starts at the stream's position, and fails if it does not hold the whole object yet. */
static struct fs_error *parse_object(const struct parser *parser, struct fs_reader *input)
{
	static const uint8_t opening[] = { TAG_BEGIN, TAG_BEGIN, 1 };
	const uint8_t *tags = fs_reader_bytes(input, sizeof opening);
	fs_reader_u32(input); /* the writer's version */
	uint32_t reader_version = fs_reader_u32(input), name_size = fs_reader_u32(input);
	if ((tags && memcmp(tags, opening, sizeof opening) != 0) || name_size > OBJECT_NAME_MAX)
		return malformed(parser->stream);
	struct fs_reader name = read_part(input, name_size);
	bool is_framed = read_u8(input) == TAG_END;
	bool is_trace = is_same(name.data, name.size, "Trace", strlen("Trace"));
	uint32_t size = is_trace ? TRACE_SIZE : fs_reader_u32(input);
	if (size > BLOCK_MAX)
		return malformed(parser->stream);
	fs_reader_bytes(input, is_trace ? 0 : -(parser->stream->position + input->pos) % 4);
	struct fs_reader body = read_part(input, size);
	is_framed &= read_u8(input) == TAG_END;
	if (input->failed)
		return NULL;
	if (is_framed && is_trace)
		return check_trace(reader_version, &body);
	if (is_framed)
		parse_block(parser, &name, &body);
	return is_framed && !body.failed ? NULL : malformed(parser->stream);
}

static struct fs_error *parse_next(const struct parser *parser, struct fs_reader *input)
{
	struct fs_nettrace *stream = parser->stream;
	if (!stream->position) {
		const uint8_t *start = fs_reader_bytes(input, sizeof PREAMBLE - 1);
		return start && memcmp(start, PREAMBLE, sizeof PREAMBLE - 1) != 0 ? malformed(stream) : NULL;
	}
	stream->has_ended = input->data && *input->data == TAG_END_OF_STREAM;
	return stream->has_ended ? NULL : parse_object(parser, input);
}

struct fs_error *fs_nettrace_feed(struct fs_nettrace *stream, const void *data, size_t size,
				  fs_throw_event_fn *on_throw, void *context)
{
	struct parser parser = { stream, on_throw, context };
	struct fs_buffer *pending = &stream->pending;
	if (stream->has_ended || !size)
		return NULL;
	fs_buffer_append(pending, data, size);
	FS_TRY(fs_buffer_check(pending));
	size_t used = 0;
	while (used < pending->size && !stream->has_ended) {
		struct fs_reader input = { .data = pending->data + used, .size = pending->size - used };
		FS_TRY(parse_next(&parser, &input));
		if (input.failed)
			break;
		used += input.pos;
		stream->position += input.pos;
	}
	if (used) {
		memmove(pending->data, pending->data + used, pending->size - used);
		fs_buffer_truncate(pending, pending->size - used);
	}
	return NULL;
}

void fs_nettrace_fini(struct fs_nettrace *stream)
{
	forget_stacks(stream);
	fs_buffer_fini(&stream->pending);
	fs_map_fini(&stream->sequences);
	*stream = (struct fs_nettrace){ 0 };
}
