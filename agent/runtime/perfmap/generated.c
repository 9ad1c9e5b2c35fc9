#include "agent/runtime/perfmap/generated.h"

#include "common/base/text.h"

#define PAGE (4 * FS_KIB)
#define SCANNED_MAX (16 * FS_MIB)
/* How far a look ahead is likely to read. */
#define CODE_BEFORE 16
#define CODE_AFTER (2 * PAGE)

struct keeper {
	const struct fs_dying *dying;
	const struct fs_memory *memory;
};

static bool is_generated(const struct fs_proc_mapping *mapping)
{
	return mapping->executable && fs_is_user_address(mapping->start) &&
	       !fs_equal(mapping->path, "[vdso]") &&
	       (!mapping->inode || mapping->writable || fs_starts_with(mapping->path, "/memfd:") ||
		fs_starts_with(mapping->path, "/dev/zero"));
}

bool fs_has_generated_code(const struct fs_dying *dying)
{
	for (size_t i = 0; i < dying->mapping_count; i++)
		if (is_generated(&dying->mappings[i]))
			return true;
	return false;
}

void fs_scan_stack(const struct fs_dying *dying, struct fs_span stack, fs_stack_visitor *visit, void *context)
{
	uint64_t words[PAGE];
	uint64_t at = stack.start - stack.start % sizeof *words, end = FS_MIN(stack.end, at + SCANNED_MAX);
	while (at < end && end - at >= FS_STACK_SCAN_WORDS * sizeof *words) {
		size_t count = FS_MIN(FS_COUNT(words), (end - at) / sizeof *words);
		if (!fs_memory_read(&dying->memory, at, words, count * sizeof *words))
			return;
		for (size_t i = 0; i + FS_STACK_SCAN_WORDS <= count; i++, at += sizeof *words)
			visit(context, at, words + i);
	}
}

static void keep_around(void *context, uint64_t slot FS_UNUSED, const uint64_t *address)
{
	const struct keeper *keeper = context;
	const struct fs_dying *dying = keeper->dying;
	size_t count =
		fs_count_up_to(dying->mappings, dying->mapping_count, sizeof *dying->mappings, *address);
	const struct fs_proc_mapping *code = count ? &dying->mappings[count - 1] : NULL;
	if (!code || *address >= code->end || !is_generated(code))
		return;
	uint8_t byte;
	for (uint64_t at = (*address - CODE_BEFORE) / PAGE * PAGE;
	     at < FS_MIN(*address + CODE_AFTER, code->end); at += PAGE)
		fs_memory_read(keeper->memory, at, &byte, sizeof byte);
}

void fs_keep_generated_code(const struct fs_dying *dying, const struct fs_keeping *keeping)
{
	struct keeper keeper = { dying, &keeping->space->memory };
	for (size_t i = 0; i < keeping->address_count; i++)
		keep_around(&keeper, 0, &keeping->addresses[i]);
	for (size_t i = 0; i < keeping->stack_count; i++)
		fs_scan_stack(dying, keeping->stacks[i], keep_around, &keeper);
}
