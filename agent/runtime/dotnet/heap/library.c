/* Finding the DAC. One of another build takes the runtime's records for what they are not, and crashes. */
#include <limits.h>

#include "agent/runtime/dotnet/heap/reader.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define DAC_NAME "libmscordaccore.so"
#define DAC_SIZE_MAX (64 * FS_MIB)

struct search {
	const char *wanted; /* the runtime's version, with its commit */
	struct fs_buffer bytes;
	char mismatch[PATH_MAX + FS_VERSION_TEXT_MAX]; /* the first that was of another build */
};

static void fs_cleanup_search(struct search *search)
{
	fs_buffer_fini(&search->bytes);
}

/* Takes `fd`. What is checked is the copy that will run. */
static bool fits(struct search *search, int fd, const char *path)
{
	FS_AUTO(fd) int file = fd;
	char version[FS_VERSION_TEXT_MAX] = "";
	if (file < 0 || fs_failed(fs_file_read_all(file, DAC_SIZE_MAX, &search->bytes)))
		return false;
	fs_version_text_find(search->bytes.data, search->bytes.size, version);
	if (*version && fs_equal(version, search->wanted))
		return true;
	if (!*search->mismatch)
		snprintf(search->mismatch, sizeof search->mismatch, "%s is of %s%s", path,
			 *version ? "version " : "no known version", version);
	return false;
}

static bool find_in_target(struct search *search, const struct fs_space *space, const char *runtime)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%.*s" DAC_NAME, (int)(fs_path_name(runtime) - runtime), runtime);
	return fits(search, space->open_path(space->context, path), path);
}

/* The folder itself; or, if it is an installation of .NET, each of its runtimes. */
static bool find_on_host(struct search *search, const char *folder)
{
	char path[PATH_MAX];
	snprintf(path, sizeof path, "%s/" DAC_NAME, folder);
	if (fits(search, fs_open_regular(AT_FDCWD, path), path))
		return true;
	snprintf(path, sizeof path, "%s/shared/Microsoft.NETCore.App", folder);
	FS_AUTO(dir) DIR *versions = fs_dir_list(AT_FDCWD, path);
	for (const struct dirent *entry; versions && (entry = readdir(versions));) {
		snprintf(path, sizeof path, "%s/shared/Microsoft.NETCore.App/%s/" DAC_NAME, folder,
			 entry->d_name);
		if (fits(search, fs_open_regular(AT_FDCWD, path), path))
			return true;
	}
	return false;
}

static bool find(struct search *search, const struct fs_heap_subject *subject, const char *runtime)
{
	static const char *const usual[] = { "/usr/share/dotnet", "/usr/lib/dotnet", "/usr/lib64/dotnet" };
	bool is_found = find_in_target(search, subject->space, runtime);
	for (size_t i = 0; !is_found && i < subject->debug_dir_count; i++)
		is_found = find_on_host(search, subject->debug_dirs[i]);
	for (size_t i = 0; !is_found && i < FS_COUNT(usual); i++)
		is_found = find_on_host(search, usual[i]);
	return is_found;
}

struct fs_error *fs_dac_find(const struct fs_heap_subject *subject, int *ret_fd, uint64_t *ret_runtime)
{
	const struct dotnet *process = subject->state;
	const struct fs_proc_mapping *runtime =
		process->runtime ? fs_space_find(subject->space, process->runtime_code, 0) : NULL;
	if (!runtime)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED,
				     "the .NET runtime has not started, or its " FS_DOTNET_LIBRARY
				     " cannot be read"),
			"try again; for a core, give a --debug-dir with that file of the same build");
	if (!process->layout)
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "the heap of .NET %u is unknown", process->file.version),
			"run .NET 8, 9 or 10, or a newer fleetstack");
	FS_AUTO(search) struct search search = { .wanted = process->file.version_text };
	if (!find(&search, subject, runtime->path))
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED,
				     "reading the heap takes the " DAC_NAME
				     " of the running .NET, version %s, but %s",
				     search.wanted,
				     *search.mismatch ? search.mismatch : "none is beside the runtime"),
			"give --debug-dir a folder with that file, or an installation of that very version; "
			"or restart a "
			"process whose runtime was upgraded");
	*ret_runtime = process->bias;
	return fs_file_in_memory(search.bytes.data, search.bytes.size, ret_fd);
}
