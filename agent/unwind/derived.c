#include "agent/unwind/derived.h"

#include "agent/unwind/signal_return.h"

/* For each file. All of musl is 0.4 MB, which takes about 40 ms. */
#define CODE_BYTES_MAX (3 * FS_MIB / 2)
#define FDES_MAX 500000

struct gaps {
	FS_ARRAY(struct fs_code_piece) pieces;
	struct fs_arena bytes;
	uint64_t size;
};

static void fs_cleanup_gaps(struct gaps *gaps)
{
	fs_array_fini(&gaps->pieces);
	fs_arena_fini(&gaps->bytes);
}

static uint64_t end_of_fde(const struct fs_elf *elf, const struct fs_fde_index *index,
			   const struct fs_fde_entry *entry)
{
	uint32_t words[4]; /* its length, its CIE, and the start and the size of its code */
	return fs_elf_read(elf, fs_fde_index_address(index, entry->fde), words, sizeof words)
		       ? fs_fde_index_address(index, entry->start) + words[3]
		       : UINT64_MAX;
}

/* One that is too large, as the code of a Go program is, is left out. */
static struct fs_error *add_gap(struct gaps *gaps, const struct fs_elf *elf, uint64_t start, uint64_t end)
{
	if (start >= end || end - start > CODE_BYTES_MAX - gaps->size)
		return NULL;
	uint32_t size = (uint32_t)(end - start), offset = (uint32_t)(start - elf->parts[FS_ELF_TEXT].address);
	uint8_t *bytes;
	FS_NEED(FS_ARENA_NEW(&gaps->bytes, bytes, size));
	gaps->size += size;
	FS_NEED(!fs_elf_read(elf, start, bytes, size) ||
		fs_array_push(&gaps->pieces, (struct fs_code_piece){ bytes, size, offset }));
	return NULL;
}

/* All are read together, as code in one may call a function in another that never returns. */
static struct fs_error *read_gaps(const struct fs_elf *elf, const struct fs_fde_index *index,
				  fs_layout_rows *out)
{
	const struct fs_elf_range *text = &elf->parts[FS_ELF_TEXT];
	if (text->size > INT32_MAX || index->entries.count > FDES_MAX)
		return NULL;
	FS_AUTO(gaps) struct gaps gaps = { 0 };
	uint64_t at = text->address, end = at + text->size;
	FS_ARRAY_EACH(entry, &index->entries) {
		uint64_t start = fs_fde_index_address(index, entry->start),
			 beyond = end_of_fde(elf, index, entry);
		if (beyond <= start)
			continue;
		FS_TRY(add_gap(&gaps, elf, at, FS_MIN(start, end)));
		at = FS_MAX(at, beyond);
	}
	FS_TRY(add_gap(&gaps, elf, at, end));
	struct fs_error *error = fs_layouts_find(gaps.pieces.items, gaps.pieces.count, out);
	if (error)
		fs_array_fini(out);
	return error;
}

static struct fs_rule *make_rule(struct fs_arena *arena, const struct fs_layout *layout)
{
	struct fs_rule *rule =
		fs_arena_alloc(arena, 1, sizeof *rule + (FS_LAYOUT_SLOTS + 1) * sizeof *rule->recoveries);
	if (!rule)
		return NULL;
	rule->is_root = layout->kind == FS_LAYOUT_ROOT;
	rule->cfa_register = layout->depth ? FS_REGISTER_SP : FS_REGISTER_FP;
	rule->cfa_offset = layout->depth ?: FS_LAYOUT_FP_DEPTH;
	rule->recoveries[rule->recovery_count++] =
		(struct fs_recovery){ FS_REGISTER_IP, FS_SAVED_AT_OFFSET, -FS_LAYOUT_WORD, NULL };
	for (size_t i = 0; i < FS_LAYOUT_SLOTS; i++) {
		uint8_t number = (uint8_t)fs_layout_register(i), slot = layout->slots[i];
		if (slot == FS_SLOT_UNCHANGED)
			rule->preserved |= 1U << number;
		else if (slot != FS_SLOT_LOST)
			rule->recoveries[rule->recovery_count++] =
				(struct fs_recovery){ number, FS_SAVED_AT_OFFSET, -slot * FS_LAYOUT_WORD,
						      NULL };
	}
	return rule;
}

struct fs_error *fs_derived_find(struct fs_derived *derived, const struct fs_elf *elf,
				 const struct fs_fde_index *index, uint64_t address, struct fs_arena *arena,
				 struct fs_cfi_answer *ret)
{
	uint64_t trampoline = fs_signal_return_find(elf, address);
	if (trampoline) {
		ret->function_start = trampoline;
		FS_NEED(ret->rule = fs_signal_return_rule(arena));
		return NULL;
	}
	if (!derived->is_read) {
		derived->is_read = true;
		FS_TRY(read_gaps(elf, index, &derived->rows));
	}
	const fs_layout_rows *rows = &derived->rows;
	uint64_t text = elf->parts[FS_ELF_TEXT].address;
	size_t count = rows->items ? fs_array_count_up_to(rows, address - text) : 0;
	const struct fs_layout_row *row = count ? &rows->items[count - 1] : NULL;
	if (!row || (row->layout.kind != FS_LAYOUT_KNOWN && row->layout.kind != FS_LAYOUT_ROOT))
		return NULL;
	ret->function_start = text + row->function;
	FS_NEED(ret->derived_rule = make_rule(arena, &row->layout));
	return NULL;
}

void fs_derived_fini(struct fs_derived *derived)
{
	fs_array_fini(&derived->rows);
}
