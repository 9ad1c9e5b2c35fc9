#include "common/elf/source_table.h"

#include "common/base/file.h"
#include "common/elf/dwarf_file.h"
#include "common/elf/inlines.h"
#include "common/elf/lines.h"

/* The offset of the lines, the inlined calls, and the lines. */
static struct fs_error *write_tables(Dwarf *dwarf, int fd)
{
	uint64_t lines = 0;
	FS_TRY(fs_write_all(fd, &lines, sizeof lines));
	FS_TRY(fs_inlines_write_with_lines(dwarf, fd));
	lines = (uint64_t)lseek(fd, 0, SEEK_CUR);
	FS_TRY(fs_lines_write(dwarf, fd));
	lseek(fd, 0, SEEK_SET);
	return fs_write_all(fd, &lines, sizeof lines);
}

struct fs_error *fs_source_table_write(const struct fs_elf *elf, const struct fs_elf *shared, int fd)
{
	struct fs_dwarf_file file = { 0 }, shared_file = { 0 };
	if (!fs_dwarf_file_open(&file, elf, false))
		return fs_error_new(FS_MALFORMED, "its DWARF is damaged or too large");
	if (shared && fs_dwarf_file_open(&shared_file, shared, false))
		dwarf_setalt(file.dwarf, shared_file.dwarf);
	struct fs_error *error = write_tables(file.dwarf, fd);
	fs_dwarf_file_close(&file);
	fs_dwarf_file_close(&shared_file);
	return error;
}

struct fs_error *fs_source_table_find(int fd, uint64_t address, struct fs_arena *arena,
				      struct fs_source_place places[static FS_INLINING_MAX + 1],
				      size_t *ret_count)
{
	uint64_t lines = 0;
	*ret_count = 0;
	if (!fs_read_at(fd, &lines, sizeof lines, 0))
		return NULL;
	FS_TRY(fs_inlines_find_places(fd, sizeof lines, address, arena, places, ret_count));
	return *ret_count ? fs_lines_find(fd, lines, address, arena, places) : NULL;
}
