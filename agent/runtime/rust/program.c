#include "agent/runtime/rust/internal.h"

/* From the note that follows a panic's message. No symbol or section is left to go by in a stripped file. */
#define MARK "`RUST_BACKTRACE=1`"
#define SEARCHED_MAX (128 * FS_MIB)

enum {
	REMEMBERED_MAX = 256
};

static bool holds(const struct fs_elf *elf, struct fs_elf_range range, const char *text, uint64_t *budget)
{
	char chunk[32 * FS_KIB];
	size_t length = strlen(text);
	for (uint64_t done = 0; done + length <= range.size && *budget; done += sizeof chunk - length + 1) {
		ssize_t size = pread(elf->fd, chunk, FS_MIN(range.size - done, sizeof chunk),
				     (off_t)(range.offset + done));
		if (size <= 0)
			return false;
		if (memmem(chunk, (size_t)size, text, length))
			return true;
		*budget -= FS_MIN(*budget, (uint64_t)size);
	}
	return false;
}

/* Most of a large program is in parts that have no constants, and it waits at its exec while we read. */
static bool holds_mark(const struct fs_elf *elf, struct fs_elf_range segment, uint64_t *budget)
{
	static const enum fs_elf_part skipped[] = { FS_ELF_TEXT,   FS_ELF_EH_FRAME, FS_ELF_EH_FRAME_HDR,
						    FS_ELF_DYNSYM, FS_ELF_DYNSTR,   FS_ELF_RELA_DYN };
	for (uint64_t at = segment.offset, end = at + segment.size; at < end;) {
		struct fs_elf_range next = { .offset = end };
		for (size_t i = 0; i < FS_COUNT(skipped); i++) {
			const struct fs_elf_range *part = &elf->parts[skipped[i]];
			if (part->size && part->offset >= at && part->offset < next.offset)
				next = *part;
		}
		if (holds(elf, (struct fs_elf_range){ .offset = at, .size = next.offset - at }, MARK, budget))
			return true;
		at = next.offset + next.size;
	}
	return false;
}

static bool search(const struct fs_elf *elf)
{
	uint64_t budget = SEARCHED_MAX;
	if (!elf->is_64_bit || !elf->parts[FS_ELF_EH_FRAME].size)
		return false;
	/* Few other programs import both, which spares nearly all the search. */
	if (elf->has_interpreter && !(holds(elf, elf->parts[FS_ELF_DYNSTR], "sigaltstack", &budget) &&
				      holds(elf, elf->parts[FS_ELF_DYNSTR], "_Unwind_Backtrace", &budget)))
		return false;
	/* Some linkers put constants with the code. */
	for (int in_code = 0; in_code <= 1; in_code++)
		FS_ARRAY_EACH(segment, &elf->segments)
			if (segment->executable == in_code && holds_mark(elf, segment->range, &budget))
				return true;
	return false;
}

bool fs_rust_is_program(const struct fs_elf *elf)
{
	static struct answer {
		uint64_t identity[5];
		bool is_rust;
	} answers[REMEMBERED_MAX];
	static size_t count;
	const struct stat *status = &elf->status;
	struct answer asked = { .identity = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
					      (uint64_t)status->st_ctim.tv_sec,
					      (uint64_t)status->st_ctim.tv_nsec } };
	for (size_t i = 0; i < FS_MIN(count, REMEMBERED_MAX); i++)
		if (memcmp(answers[i].identity, asked.identity, sizeof asked.identity) == 0)
			return answers[i].is_rust;
	asked.is_rust = search(elf);
	answers[count++ % REMEMBERED_MAX] = asked;
	return asked.is_rust;
}
