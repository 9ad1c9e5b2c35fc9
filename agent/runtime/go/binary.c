#include "agent/runtime/go/binary.h"

#include <elf.h>
#include <stdio.h>

#include "common/base/buffer.h"

#define BUILD_INFO_MAX (256 * FS_KIB)
#define SEARCHED_MAX (64 * FS_MIB)
#define MAGIC_OF_1_18 0xfffffff0
#define MAGIC_OF_1_20 0xfffffff1

/* The words of runtime.moduledata. A slice takes three: its address, its length and its capacity. */
enum {
	HEADER = 0,
	NAMES = 1,
	UNITS = 4,
	FILES = 7,
	VALUES = 10,
	FUNCTIONS = 13,
	INDEX = 16,
	TEXT = 22,
	TEXT_END = 23,
	/* Two further on from Go 1.20. */
	TYPES = 35,
	FUNCTION_DATA = 38,
	MODULE_WORDS = 41,
};

enum {
	CHUNK_WORDS = 2048,
	RELOCATIONS_AT_ONCE = 512,
	RELEASE_DIGITS = 12,
	NOTE_HEADER_SIZE = 16,
};

bool fs_go_read(struct fs_go_binary *binary, uint64_t address, void *out, size_t size)
{
	for (size_t done = 0, part = 0; done < size; done += part) {
		uint64_t offset = (address + done) % FS_GO_BLOCK, start = address + done - offset;
		__auto_type block = &binary->blocks[start / FS_GO_BLOCK % FS_GO_BLOCKS];
		if (block->address != start)
			block->address =
				fs_elf_read(binary->elf, start, block->bytes, FS_GO_BLOCK) ? start : 0;
		if (!block->address || !start) {
			memset(out, 0, size);
			return false;
		}
		part = FS_MIN(size - done, FS_GO_BLOCK - offset);
		memcpy((uint8_t *)out + done, block->bytes + offset, part);
	}
	return true;
}

uint32_t fs_go_u32(struct fs_go_binary *binary, uint64_t address)
{
	uint32_t value = 0;
	fs_go_read(binary, address, &value, sizeof value);
	return value;
}

void fs_go_text(struct fs_go_binary *binary, uint64_t address, char *out, size_t size)
{
	for (size_t done = 0, part = 0; done + 1 < size; done += part) {
		part = FS_MIN(size - 1 - done, FS_GO_BLOCK - (address + done) % FS_GO_BLOCK);
		fs_go_read(binary, address + done, out + done, part);
		if (memchr(out + done, '\0', part))
			return;
	}
	out[size - 1] = '\0';
}

/* lld leaves zeros where the loader will put an address. */
static void relocate(const struct fs_elf *elf, uint64_t address, uint64_t words[static MODULE_WORDS])
{
	Elf64_Rela entries[RELOCATIONS_AT_ONCE];
	uint64_t total = FS_MIN(elf->parts[FS_ELF_RELA_DYN].size, SEARCHED_MAX);
	for (uint64_t at = 0; at < total; at += sizeof entries) {
		size_t size = FS_MIN(sizeof entries, total - at);
		if (!fs_elf_read_part(elf, FS_ELF_RELA_DYN, at, entries, size))
			return;
		for (size_t i = 0; i < size / sizeof *entries; i++)
			if (entries[i].r_offset - address < MODULE_WORDS * sizeof *words)
				words[(entries[i].r_offset - address) / sizeof *words] =
					(uint64_t)entries[i].r_addend;
	}
}

/* By its lengths, which need no relocation. */
static bool may_be_module(const uint64_t *words)
{
	for (size_t slice = NAMES; slice <= INDEX; slice += 3)
		if (!words[slice + 1] || words[slice + 1] > UINT32_MAX ||
		    words[slice + 1] != words[slice + 2])
			return false;
	/* Each entry of the index takes 8 bytes of the table, and each function's record at least 40. */
	return words[FUNCTIONS + 1] >= 48 * (words[INDEX + 1] - 1) && words[FUNCTIONS] == words[INDEX];
}

static bool take_module(struct fs_go_binary *binary, const uint64_t words[static MODULE_WORDS])
{
	struct {
		uint32_t magic;
		uint8_t padding[2], instruction_size, word_size;
		uint64_t function_count, file_count, unused, names;
	} header;
	if (!fs_go_read(binary, words[HEADER], &header, sizeof header) ||
	    (header.magic != MAGIC_OF_1_18 && header.magic != MAGIC_OF_1_20) ||
	    header.instruction_size != 1 || header.function_count + 1 != words[INDEX + 1] ||
	    words[HEADER] + header.names != words[NAMES] || words[TEXT_END] - words[TEXT] > UINT32_MAX)
		return false;
	binary->names = words[NAMES];
	binary->units = words[UNITS];
	binary->files = words[FILES];
	binary->values = words[VALUES];
	binary->functions = words[FUNCTIONS];
	binary->function_count = (uint32_t)header.function_count;
	binary->has_start_lines = header.magic == MAGIC_OF_1_20;
	binary->text = words[TEXT];
	binary->text_end = words[TEXT_END];
	if (binary->build.version && binary->build.version <= FS_GO_NEWEST) {
		size_t shift = binary->has_start_lines ? 2 : 0;
		binary->types = words[TYPES + shift];
		binary->function_data = words[FUNCTION_DATA + shift];
	}
	return true;
}

/* No symbol may be left to lead to it, and a C linker may have merged pclntab into another section. */
static void find_module(struct fs_go_binary *binary)
{
	struct fs_elf_range range = fs_elf_find_section(binary->elf, ".go.module");
	range = range.size ? range : fs_elf_find_section(binary->elf, ".noptrdata");
	uint64_t chunk[CHUNK_WORDS + MODULE_WORDS], words[MODULE_WORDS];
	for (uint64_t at = range.address; at < range.address + FS_MIN(range.size, SEARCHED_MAX);
	     at += CHUNK_WORDS * sizeof *chunk) {
		if (!fs_elf_read(binary->elf, at, chunk, sizeof chunk))
			return;
		for (size_t i = 0; i < CHUNK_WORDS; i++) {
			if (!may_be_module(chunk + i))
				continue;
			memcpy(words, chunk + i, sizeof words);
			bool needs_relocation = !words[HEADER];
			if (needs_relocation)
				relocate(binary->elf, at + i * sizeof *chunk, words);
			/* Relocations are dear, so only one candidate gets them. */
			if (take_module(binary, words) || needs_relocation)
				return;
		}
	}
}

/* Before Go 1.24 there is no GNU build ID. Go's own ends in a hash of the contents. */
static void take_build_id(struct fs_go_binary *binary)
{
	struct fs_elf_range note = fs_elf_find_section(binary->elf, ".note.go.buildid");
	char text[128] = "";
	if (note.size > NOTE_HEADER_SIZE)
		fs_go_text(binary, note.address + NOTE_HEADER_SIZE, text,
			   FS_MIN(sizeof text, note.size - NOTE_HEADER_SIZE + 1));
	const char *slash = strrchr(text, '/');
	snprintf(binary->build.release, sizeof binary->build.release, "%.*s", RELEASE_DIGITS,
		 slash ? slash + 1 : text);
}

bool fs_go_is_program(const struct fs_elf *elf)
{
	return fs_elf_find_section(elf, ".go.buildinfo").size;
}

bool fs_go_binary_open(struct fs_go_binary *binary, const struct fs_elf *elf)
{
	struct fs_elf_range range = fs_elf_find_section(elf, ".go.buildinfo");
	if (!range.size)
		return false;
	memset(binary, 0, sizeof *binary);
	binary->elf = elf;
	FS_AUTO(buffer) struct fs_buffer info = { 0 };
	if (!fs_buffer_extend(&info, FS_MIN(range.size, BUILD_INFO_MAX)) ||
	    !fs_elf_read(elf, range.address, info.data, info.size) ||
	    !fs_go_build_parse(info.data, info.size, &binary->build))
		return false;
	if (!*binary->build.release && !elf->build_id_size)
		take_build_id(binary);
	find_module(binary);
	return true;
}
