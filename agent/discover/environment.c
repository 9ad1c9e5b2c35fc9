#include "agent/discover/environment.h"

#include <stdio.h>

#include "agent/target/module.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/elf/symbols.h"

#define ENVIRONMENT_MAX FS_MIB

enum {
	VARIABLES_MAX = 4096, /* that are looked at in a process's memory */
	VARIABLE_MAX = 1024,
};

static void add_if_ours(const char *entry, struct fs_buffer *out)
{
	if (fs_starts_with(entry, FS_SERVICE_VARIABLE) || fs_starts_with(entry, FS_RELEASE_VARIABLE) ||
	    fs_starts_with(entry, FS_LABEL_VARIABLE))
		fs_buffer_append(out, entry, strlen(entry) + 1);
}

/* False if the process has put a title over the block, as nginx, PHP-FPM, PostgreSQL and Redis do. */
static bool read_block(int proc, struct fs_buffer *out)
{
	FS_AUTO(buffer) struct fs_buffer block = { 0 };
	FS_AUTO(fd) int fd = openat(proc, "environ", O_RDONLY | O_CLOEXEC);
	char chunk[16 * FS_KIB];
	for (ssize_t size; block.size < ENVIRONMENT_MAX && (size = read(fd, chunk, sizeof chunk)) > 0;)
		fs_buffer_append(&block, chunk, (size_t)size);
	const char *text = fs_buffer_text(&block);
	bool is_whole = true;
	for (size_t at = 0; at < block.size && memchr(text + at, '\0', block.size - at);
	     at += strlen(text + at) + 1) {
		is_whole &= strchr(text + at, '=') != NULL;
		add_if_ours(text + at, out);
	}
	return is_whole;
}

static uint64_t find_in_file(int proc, const struct fs_proc_mapping *mapping, size_t *ret_word_size)
{
	FS_AUTO(fd) int root = openat(proc, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	char name[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int mapped = openat(proc, fs_proc_mapped_name(name, mapping), O_PATH | O_CLOEXEC);
	snprintf(name, sizeof name, "/proc/self/fd/%d", mapped);
	int fd = fs_open_regular(AT_FDCWD, name);
	fd = fd >= 0 ? fd : fs_mapped_file_open(mapping, &(struct fs_file_source){ .fd = -1, .root = root });
	FS_AUTO(elf) struct fs_elf *elf = NULL;
	uint64_t bias = 0;
	if (fd < 0 || fs_failed(fs_elf_open(fd, &elf)) ||
	    !fs_elf_load_bias(elf, mapping->start, mapping->offset, &bias))
		return 0;
	uint64_t address = fs_symbol_address(elf, "environ");
	*ret_word_size = elf->is_64_bit ? sizeof(uint64_t) : sizeof(uint32_t);
	return address ? address + bias : 0;
}

/* The address of `environ`. A program that uses the variable has its own, which the C library shares. */
static uint64_t find_variable(int proc, size_t *ret_word_size)
{
	static const char *const libraries[] = { "libc.so*", "libc-[0-9]*.so", "ld-musl-*", NULL };
	char executable[PATH_MAX];
	FS_AUTO(buffer) struct fs_buffer maps = { 0 };
	if (fs_failed(fs_file_read(proc, "maps", 16 * FS_MIB, &maps)))
		return 0;
	fs_proc_executable_at(proc, "exe", executable, sizeof executable);
	struct fs_proc_mapping mapping, program = { 0 }, library = { 0 };
	for (char *rest = (char *)maps.data; fs_proc_next_mapping(&rest, &mapping);) {
		if (mapping.executable && !program.inode && fs_equal(mapping.path, executable))
			program = mapping;
		if (mapping.executable && !library.inode &&
		    fs_matches_any(libraries, fs_path_name(mapping.path)))
			library = mapping;
	}
	uint64_t address = program.inode ? find_in_file(proc, &program, ret_word_size) : 0;
	return address || !library.inode ? address : find_in_file(proc, &library, ret_word_size);
}

/* Those that overwrite the block have copied it first. */
static void read_copy(int proc, struct fs_buffer *out)
{
	size_t word_size = 0;
	uint64_t variable = find_variable(proc, &word_size), list = 0;
	FS_AUTO(fd) int memory = openat(proc, "mem", O_RDONLY | O_CLOEXEC);
	if (!variable || !fs_read_at(memory, &list, word_size, variable))
		return;
	for (size_t i = 0; i < VARIABLES_MAX; i++) {
		uint64_t address = 0;
		char entry[VARIABLE_MAX] = "";
		if (!fs_read_at(memory, &address, word_size, list + i * word_size) || !address ||
		    pread(memory, entry, sizeof entry - 1, (off_t)address) <= 0)
			return;
		add_if_ours(entry, out);
	}
}

/* -1 unless the parent runs the same program. */
static int open_master(int proc, pid_t parent)
{
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int master = open(fs_proc_path(path, parent, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat ours, theirs;
	bool is_same = fstatat(proc, "exe", &ours, 0) == 0 && fstatat(master, "exe", &theirs, 0) == 0 &&
		       ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
	return is_same ? fs_take_fd(&master) : -1;
}

static bool has_program(int proc, struct fs_proc_stat *stat)
{
	return !fs_failed(fs_proc_stat_at(proc, "stat", stat)) && stat->layout;
}

bool fs_environment_read(int proc, struct fs_buffer *out)
{
	struct fs_proc_stat before, after;
	if (!has_program(proc, &before))
		return false;
	if (!read_block(proc, out)) {
		/* What is left of the block may be a title, which is made of arguments. */
		fs_buffer_truncate(out, 0);
		read_copy(proc, out);
		/* The workers of nginx and PHP-FPM empty their copies too. */
		FS_AUTO(fd) int master = out->size ? -1 : open_master(proc, before.parent);
		if (master >= 0)
			read_copy(master, out);
	}
	return out->size || (has_program(proc, &after) && after.layout == before.layout);
}
