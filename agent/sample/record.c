#include "agent/sample/record.h"

#include <sys/sysmacros.h>

#include "common/base/reader.h"

enum {
	IDENTITY_SIZE = 3 * sizeof(uint64_t) /* leads a sample, and trails every other record */
};

static void decode_identity(struct fs_reader *reader, struct fs_record *record)
{
	record->pid = (pid_t)fs_reader_u32(reader);
	record->tid = (pid_t)fs_reader_u32(reader);
	record->time = (int64_t)fs_reader_u64(reader);
	record->event = fs_reader_u64(reader);
}

static enum fs_record_kind decode_sample(struct fs_reader *reader, struct fs_record *record)
{
	decode_identity(reader, record);
	record->sample.chain = (struct fs_sampled_chain){ 0 };
	record->sample.has_pieces = record->sample.fills_window = record->sample.follows_loss = false;
	uint64_t words = fs_reader_u64(reader);
	record->sample.kernel_words = FS_MIN(words, UINT16_MAX);
	record->sample.kernel_stack = fs_reader_bytes(reader, record->sample.kernel_words * sizeof words);
	uint64_t abi = fs_reader_u64(reader);
	const uint8_t *registers = abi == PERF_SAMPLE_REGS_ABI_NONE
					   ? NULL
					   : fs_reader_bytes(reader, FS_REGISTER_COUNT * sizeof(uint64_t));
	record->sample.has_registers = registers;
	if (!registers)
		return FS_RECORD_SAMPLE;
	record->sample.registers = fs_registers_from_perf(registers, abi == PERF_SAMPLE_REGS_ABI_32);
	uint64_t room = fs_reader_u64(reader);
	const uint8_t *stack = fs_reader_bytes(reader, room);
	uint64_t copied = room ? fs_reader_u64(reader) : 0;
	record->sample.stack = (struct fs_region){ record->sample.registers.value[FS_REGISTER_SP], stack,
						   FS_MIN(copied, room) };
	return FS_RECORD_SAMPLE;
}

static enum fs_record_kind decode_mapping(struct fs_reader *reader, struct fs_proc_mapping *mapping)
{
	fs_reader_u64(reader); /* pid and tid */
	*mapping = (struct fs_proc_mapping){ .start = fs_reader_u64(reader), .executable = true };
	mapping->end = mapping->start + fs_reader_u64(reader);
	mapping->offset = fs_reader_u64(reader);
	uint32_t major = fs_reader_u32(reader);
	mapping->device = makedev(major, fs_reader_u32(reader));
	mapping->inode = fs_reader_u64(reader);
	fs_reader_bytes(reader, 2 * sizeof(uint64_t)); /* the inode's generation, protection and flags */
	size_t size = fs_reader_left(reader);
	mapping->path = (const char *)fs_reader_bytes(reader, size);
	bool valid = mapping->path && memchr(mapping->path, '\0', size) && mapping->start < mapping->end;
	return valid ? FS_RECORD_MAPPING : FS_RECORD_OTHER;
}

static void decode_name(struct fs_reader *reader, struct fs_record *record)
{
	fs_reader_u32(reader); /* pid */
	record->renamed.tid = (pid_t)fs_reader_u32(reader);
	size_t size = fs_reader_left(reader);
	const char *name = (const char *)fs_reader_bytes(reader, size);
	record->renamed.name = name && memchr(name, '\0', size) ? name : "";
}

static enum fs_record_kind decode_side_record(const struct perf_event_header *header,
					      struct fs_reader *reader, struct fs_record *record)
{
	size_t size = fs_reader_left(reader) - IDENTITY_SIZE;
	struct fs_reader body = { .data = fs_reader_bytes(reader, size), .size = size };
	if (!body.data)
		return FS_RECORD_OTHER;
	decode_identity(reader, record);
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		return decode_mapping(&body, &record->mapping);
	case PERF_RECORD_COMM:
		decode_name(&body, record);
		return header->misc & PERF_RECORD_MISC_COMM_EXEC ? FS_RECORD_EXEC : FS_RECORD_RENAME;
	case PERF_RECORD_FORK:
		record->child = (pid_t)fs_reader_u32(&body);
		if (record->child != record->pid)
			return record->child ? FS_RECORD_FORK : FS_RECORD_OTHER;
		fs_reader_u32(&body); /* the parent */
		record->child = (pid_t)fs_reader_u32(&body);
		return record->child ? FS_RECORD_THREAD_START : FS_RECORD_OTHER;
	case PERF_RECORD_EXIT:
		/* The trailer's IDs may be gone by now; the body's are taken earlier. */
		record->pid = (pid_t)fs_reader_u32(&body);
		fs_reader_u32(&body);
		record->tid = (pid_t)fs_reader_u32(&body);
		return FS_RECORD_THREAD_EXIT;
	case PERF_RECORD_LOST:
		fs_reader_u64(&body);
		record->lost = fs_reader_u64(&body);
		return FS_RECORD_LOST;
	default:
		return FS_RECORD_OTHER;
	}
}

void fs_record_decode(const uint8_t *data, size_t size, struct fs_record *ret)
{
	struct fs_reader reader = { .data = data, .size = size };
	struct perf_event_header header;
	fs_reader_copy(&reader, &header, sizeof header);
	ret->kind = header.type == PERF_RECORD_SAMPLE ? decode_sample(&reader, ret)
						      : decode_side_record(&header, &reader, ret);
	if (ret->kind == FS_RECORD_SAMPLE)
		ret->sample.in_kernel =
			(header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	if (reader.failed)
		ret->kind = FS_RECORD_OTHER;
}

struct fs_sampled_chain fs_record_decode_chain(const uint8_t *data, size_t size)
{
	struct fs_reader reader = { .data = data, .size = size, .pos = sizeof(struct perf_event_header) };
	struct fs_record record;
	decode_identity(&reader, &record);
	fs_reader_u32(&reader); /* the size of the rest */
	struct fs_sampled_chain chain = { .tid = record.tid, .kernel_pid = (pid_t)fs_reader_u32(&reader) };
	chain.key = fs_reader_u64(&reader);
	chain.count = fs_reader_left(&reader) / sizeof *chain.words;
	chain.words = (const void *)fs_reader_bytes(&reader, chain.count * sizeof *chain.words);
	return reader.failed ? (struct fs_sampled_chain){ 0 } : chain;
}
