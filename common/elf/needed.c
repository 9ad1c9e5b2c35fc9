#include "common/elf/needed.h"

#include <elf.h>
#include <string.h>

enum {
	ENTRIES_MAX = 1024
};

bool fs_elf_next_needed(const struct fs_elf *elf, struct fs_needed *needed)
{
	size_t word = elf->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t);
	uint64_t names = elf->parts[FS_ELF_DYNSTR].size;
	for (uint8_t entry[sizeof(Elf64_Dyn)];
	     needed->next < ENTRIES_MAX &&
	     fs_elf_read_part(elf, FS_ELF_DYNAMIC, needed->next++ * 2 * word, entry, 2 * word);) {
		uint64_t tag = 0, offset = 0;
		memcpy(&tag, entry, word);
		memcpy(&offset, entry + word, word);
		if (tag == DT_NULL)
			break;
		if (tag != DT_NEEDED || offset >= names)
			continue;
		size_t size = FS_MIN(names - offset, sizeof needed->name - 1);
		needed->name[size] = '\0';
		if (fs_elf_read_part(elf, FS_ELF_DYNSTR, offset, needed->name, size))
			return true;
	}
	return false;
}
