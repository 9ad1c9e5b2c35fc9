/* The helpers of fuzz.h that do not depend on which parser is running. */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <glob.h>

struct fs_arena fuzz_arena;

void fuzz_fail(const char *what, const char *file, int line)
{
	fprintf(stderr, "SUMMARY: %s:%d: %s\n", file, line, what);
	abort();
}

void fuzz_check(struct fs_error *error, const char *file, int line)
{
	char text[FS_ERROR_TEXT_MAX];
	if (error)
		fuzz_fail(fs_error_format(error, text), file, line);
}

void fuzz_seed_after(uint8_t first, const void *data, size_t size)
{
	FS_AUTO(buffer) struct fs_buffer seed = { 0 };
	fs_buffer_append(&seed, &first, 1);
	fs_buffer_append(&seed, data, size);
	fuzz_seed(seed.data, seed.size);
}

void fuzz_seed_texts(const char *const *texts)
{
	for (; *texts; texts++)
		fuzz_seed(*texts, strlen(*texts));
}

void fuzz_seed_files(const char *pattern)
{
	FS_AUTO(buffer) struct fs_buffer file = { 0 };
	for (char **path = fuzz_material(pattern); *path; path++) {
		fuzz_load(*path, &file);
		fuzz_seed(fs_buffer_text(&file), file.size);
	}
}

char **fuzz_material(const char *pattern)
{
	glob_t found = { 0 };
	char **paths;
	glob(fs_arena_printf(&fuzz_arena, "%s/%s", getenv("FUZZ_MATERIAL") ?: FUZZ_MATERIAL, pattern),
	     GLOB_BRACE, NULL, &found);
	fuzz_require(FS_ARENA_NEW(&fuzz_arena, paths, found.gl_pathc + 1));
	for (size_t i = 0; i < found.gl_pathc; i++)
		paths[i] = fs_arena_strdup(&fuzz_arena, found.gl_pathv[i]);
	globfree(&found);
	return paths;
}

void fuzz_load(const char *path, struct fs_buffer *out)
{
	fuzz_ok(fs_file_read(AT_FDCWD, path, 256 * FS_MIB, out));
}

char *fuzz_text(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	fuzz_require(text);
	return text;
}

int fuzz_descriptor(const void *data, size_t size)
{
	int fd;
	fuzz_ok(fs_file_in_memory(data, size, &fd));
	return fd;
}

static int remove_entry(const char *path, const struct stat *status FS_UNUSED, int kind FS_UNUSED,
			struct FTW *walk FS_UNUSED)
{
	return remove(path);
}

void fuzz_remove(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
	fuzz_remove(fuzz_directory());
}

const char *fuzz_directory(void)
{
	static char path[PATH_MAX];
	if (!*path) {
		snprintf(path, sizeof path, "%s/fleetstack-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
		fuzz_require(mkdtemp(path) && atexit(remove_directory) == 0);
	}
	return path;
}

const char *fuzz_file(const char *name, const void *data, size_t size)
{
	const char *path = fs_arena_printf(&fuzz_arena, "%s/%s", fuzz_directory(), name);
	FS_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	fuzz_ok(fs_write_all(fd, data, size));
	return path;
}

void fuzz_take(struct fs_reader *input, void *out, size_t size)
{
	size_t part = FS_MIN(size, fs_reader_left(input));
	memset(out, 0, size);
	fs_reader_copy(input, out, part);
}

uint64_t fuzz_number(struct fs_reader *input, size_t size)
{
	uint64_t number = 0;
	fuzz_take(input, &number, size);
	return number;
}

/* Syncing is most of what an input that writes files costs, and nothing here outlives the process. */
int fsync(int fd FS_UNUSED)
{
	return 0;
}

int fdatasync(int fildes FS_UNUSED)
{
	return 0;
}
