#include "agent/trace/programs.h"

#include <fcntl.h>

#include "common/base/text.h"
#include "common/elf/needed.h"

enum {
	PROGRAMS_MAX = 1024
};

static uint32_t match_library(const char *name)
{
	uint32_t candidates = 0;
	for (size_t i = 0; fs_runtime_table[i]; i++) {
		const struct fs_exit_ops *exits = fs_runtime_table[i]->exits;
		if (exits && exits->libraries && fs_matches_any(exits->libraries, name))
			candidates |= 1U << i;
	}
	return candidates;
}

static uint32_t examine(int fd)
{
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	if (fs_failed(fs_elf_open(fd, &elf)))
		return 0;
	uint32_t candidates = 0;
	for (struct fs_needed needed = { 0 }; fs_elf_next_needed(elf, &needed);)
		candidates |= match_library(fs_path_name(needed.name));
	for (size_t i = 0; fs_runtime_table[i]; i++) {
		const struct fs_exit_ops *exits = fs_runtime_table[i]->exits;
		if (exits && exits->is_program && exits->is_program(elf))
			candidates |= 1U << i;
	}
	return candidates;
}

struct fs_program *fs_programs_get(struct fs_programs *programs, pid_t tid)
{
	char path[FS_PROC_PATH_MAX];
	struct stat status;
	FS_AUTO(fd) int fd = open(fs_proc_path(path, tid, "exe"), O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return NULL;
	const uint64_t key[] = { status.st_dev, status.st_ino, (uint64_t)status.st_size,
				 (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec };
	if (fs_map_count(&programs->by_file) >= PROGRAMS_MAX)
		fs_map_remove(&programs->by_file, fs_map_first(&programs->by_file));
	bool added = false;
	struct fs_program *program = fs_map_put(&programs->by_file, key, sizeof key, sizeof *program, &added);
	if (program && added)
		program->candidates = examine(fs_take_fd(&fd));
	return program;
}

uint32_t fs_programs_find_by_libraries(pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer maps = { 0 };
	if (fs_failed(fs_proc_read(tid, "maps", &maps)))
		return 0;
	uint32_t candidates = 0;
	struct fs_proc_mapping mapping;
	for (char *rest = (char *)maps.data; fs_proc_next_mapping(&rest, &mapping);)
		if (mapping.executable && mapping.inode)
			candidates |= match_library(fs_path_name(mapping.path));
	return candidates;
}

void fs_programs_fini(struct fs_programs *programs)
{
	fs_map_fini(&programs->by_file);
}
