#include "agent/runtime/node/runtime_file.h"

#include "common/base/text.h"
#include "common/elf/symbols.h"

/* A single-executable application has a name of its own, and all of node in it. */
#define PROGRAM_SIZE_MIN (24 * FS_MIB)
#define EXPORTED_NAMES_MIN (256 * FS_KIB)

enum {
	REMEMBERED_MAX = 16
};

struct identity {
	uint64_t device, inode, size;
	struct timespec changed;
};

bool fs_node_file_is_likely(const char *name, bool is_program, uint64_t size)
{
	return fs_starts_with(name, FS_NODE_LIBRARY) || (is_program && size >= PROGRAM_SIZE_MIN);
}

static uint32_t read_number(const struct fs_elf *elf, const char *symbol)
{
	uint64_t address = fs_symbol_address(elf, symbol);
	uint32_t value = 0;
	return address && fs_elf_read(elf, address, &value, sizeof value) ? value : 0;
}

static bool search(const struct fs_elf *elf, struct fs_node_file *ret)
{
	*ret = (struct fs_node_file){ 0 };
	/* node exports all that it has, to its add-ons. */
	if (!elf->is_64_bit || elf->parts[FS_ELF_DYNSTR].size < EXPORTED_NAMES_MIN ||
	    !fs_symbol_is_exported(elf, "node_module_register"))
		return false;
	ret->layout =
		fs_v8_layout_of(read_number(elf, FS_V8_MAJOR_SYMBOL), read_number(elf, FS_V8_MINOR_SYMBOL));
	ret->builtins = fs_symbol_address(elf, "v8_Default_embedded_blob_code_");
	ret->builtins_size = ret->builtins ? read_number(elf, "v8_Default_embedded_blob_code_size_") : 0;
	ret->memory_handler = fs_symbol_address(elf, "_ZN4node15OOMErrorHandlerEPKcRKN2v810OOMDetailsE");
	/* It is called whether or not the inspector is open, and after the error's stack has been formatted.
	 */
	ret->fatal_report = fs_symbol_address(elf, "_ZN4node9inspector5Agent23ReportUncaughtExceptionEN2v85Lo"
						   "calINS2_5ValueEEENS3_INS2_7MessageEEE");
	return true;
}

bool fs_node_file_read(const struct fs_elf *elf, struct fs_node_file *ret)
{
	static struct answer {
		struct identity identity;
		struct fs_node_file file;
		bool is_node;
	} answers[REMEMBERED_MAX];
	static size_t count;
	const struct stat *status = &elf->status;
	struct identity identity = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
				     status->st_ctim };
	struct answer *answer = answers, *end = answers + FS_MIN(count, REMEMBERED_MAX);
	while (answer < end && memcmp(&answer->identity, &identity, sizeof identity) != 0)
		answer++;
	if (answer == end) {
		answer = &answers[count++ % REMEMBERED_MAX];
		answer->identity = identity;
		answer->is_node = search(elf, &answer->file);
	}
	*ret = answer->file;
	return answer->is_node;
}
