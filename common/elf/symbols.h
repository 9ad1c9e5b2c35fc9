/* The functions of one ELF file, by address. Only addresses stay in memory; a name is read when asked for. */
#pragma once

#include "common/base/buffer.h"
#include "common/elf/file.h"

struct fs_symbols;

/* From .dynsym and .symtab of `elf`, and .symtab of `debug`, or else its MiniDebugInfo. Either may be NULL.
 * Borrows both. */
FS_MUST_CHECK struct fs_error *fs_symbols_load(const struct fs_elf *elf, const struct fs_elf *debug,
					       struct fs_symbols **ret);
void fs_symbols_free(struct fs_symbols *symbols); /* accepts NULL */
/* The most bytes that loading would take, without MiniDebugInfo; and those that it took, with it. */
size_t fs_symbols_estimate(const struct fs_elf *elf, const struct fs_elf *debug);
size_t fs_symbols_size(const struct fs_symbols *symbols);

/*
 * The start of the symbol whose extent holds `address`. Being the nearest is never enough: a symbol without
 * a size counts only if it stands at `function_start`, which the caller knows from elsewhere (0 if it does
 * not).
 */
bool fs_symbols_find(const struct fs_symbols *symbols, uint64_t address, uint64_t function_start,
		     uint64_t *ret_start);
/*
 * Replaces `out` with the raw name at `start`, or with nothing. Of several aliases it picks the exported and
 * plainest, so that hosts with and without debug files agree.
 */
void fs_symbols_name(const struct fs_symbols *symbols, uint64_t start, struct fs_buffer *out);
/* Of the symbols in order of their starts. False past the last. */
bool fs_symbols_extent(const struct fs_symbols *symbols, size_t index, uint64_t *ret_start,
		       uint64_t *ret_end);
/* Replaces `out` with the raw name of an entry of .dynsym, or with nothing. */
void fs_symbols_dynamic_name(const struct fs_elf *elf, uint64_t index, struct fs_buffer *out);

/*
 * Symbols of any type, data too, searched for in the file's own tables without loading them. Addresses are
 * the file's own. The first gives 0 if the file does not define `name`.
 */
uint64_t fs_symbol_address(const struct fs_elf *elf, const char *name);
/* It leaves out .symtab, whose names may take a hundred times as long to read. */
bool fs_symbol_is_exported(const struct fs_elf *elf, const char *name);
/* Replaces `out` with the raw name of a data object that starts at `address`, or with nothing. */
void fs_symbol_object_name(const struct fs_elf *elf, uint64_t address, struct fs_buffer *out);
/*
 * Likewise for the variable that covers `address`, which for a thread-local one is an offset among those of
 * the file. False if there is none.
 */
bool fs_symbol_variable(const struct fs_elf *elf, uint64_t address, bool is_thread_local,
			struct fs_buffer *out, uint64_t *ret_offset);
