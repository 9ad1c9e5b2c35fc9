#include "agent/unwind/cfi_readers.h"
#include "agent/unwind/instructions.h"

enum {
	ENTRY_CODE_MAX = 256
};

/* The dynamic linker's entry code has no FDE. Nothing calls an entry point, so it is a root all the same. */
static struct fs_error *answer_for_entry(const struct fs_cfi *cfi, const struct fs_fde_entry *nearest,
					 uint64_t address, struct fs_arena *arena, struct fs_cfi_answer *ret)
{
	uint64_t entry = cfi->elf->entry;
	if (!entry || address - entry >= ENTRY_CODE_MAX || !nearest ||
	    fs_fde_index_address(&cfi->index, nearest->start) >= entry)
		return NULL;
	struct fs_rule *rule;
	FS_NEED(FS_ARENA_NEW(arena, rule, 1));
	rule->is_root = true;
	rule->is_32_bit = !cfi->elf->is_64_bit;
	*ret = (struct fs_cfi_answer){ .rule = rule, .function_start = entry };
	return NULL;
}

struct fs_error *fs_cfi_find(struct fs_cfi *cfi, uint64_t address, struct fs_arena *arena,
			     struct fs_cfi_answer *ret)
{
	*ret = (struct fs_cfi_answer){ 0 };
	const struct fs_fde_entry *entry = fs_fde_index_find(&cfi->index, address);
	fs_cfi_reader *reader = cfi->elf->is_64_bit ? fs_cfi_read_x86_64 : fs_cfi_read_i386;
	FS_TRY(reader(cfi, entry, address, arena, ret));
	if (!ret->function_start && cfi->derives)
		return fs_derived_find(&cfi->derived, cfi->elf, &cfi->index, address, arena, ret);
	return ret->function_start ? NULL : answer_for_entry(cfi, entry, address, arena, ret);
}

struct fs_error *fs_cfi_new(const struct fs_elf *elf, struct fs_cfi **ret)
{
	struct fs_cfi *cfi = calloc(1, sizeof *cfi);
	FS_NEED(cfi);
	cfi->elf = elf;
	cfi->derives = fs_code_is_musl(elf);
	struct fs_error *error = fs_fde_index_load(&cfi->index, elf);
	if (error)
		fs_cfi_free(cfi);
	else
		*ret = cfi;
	return error;
}

void fs_cfi_derive(struct fs_cfi *cfi)
{
	cfi->derives = true;
}

void fs_cfi_free(struct fs_cfi *cfi)
{
	if (!cfi)
		return;
	fs_fde_index_fini(&cfi->index);
	fs_derived_fini(&cfi->derived);
	free(cfi);
}
