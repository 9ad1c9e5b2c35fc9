#include "aggregator/symbols/library.h"

#include <errno.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/message.h"

#define MAGIC "FSNAMES"

enum {
	VERSION = 1,
	ABOUT_BYTES_MAX = 16 * FS_KIB,
};

static const char *const suffixes[] = { [FS_IN_USE] = "", [FS_STAGED] = ".new", [FS_SHARED] = ".shared" };

struct fs_build fs_build_of(const uint8_t *id, size_t size)
{
	struct fs_build build = { 0 };
	if (size && size <= sizeof build.id) {
		build.size = (uint8_t)size;
		memcpy(build.id, id, size);
	}
	return build;
}

struct fs_file_name fs_library_name(const struct fs_build *build, enum fs_library_file kind)
{
	struct fs_file_name name;
	size_t digits = strlen(fs_text_hex(name.text, build->id, build->size));
	snprintf(name.text + digits, sizeof name.text - digits, "%s", suffixes[kind]);
	return name;
}

/* To take such a file for absent would regroup crashes without its names, and let a download replace it. */
static struct fs_error *refuse_if_later(int dir, const char *name)
{
	struct fs_tables_header header;
	FS_AUTO(fd) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || !fs_read_at(fd, &header, offsetof(struct fs_tables_header, functions), 0) ||
	    memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || header.version <= VERSION)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
					    FS_LIBRARY_FOLDER
					    "/%s has format %u, and this aggregator reads up to %d",
					    name, header.version, VERSION),
			       "upgrade the aggregator, or move the file away; it was not touched");
}

struct fs_error *fs_library_open(const char *data_dir, struct fs_library **ret)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(fd) int dir = -1;
	const char *path = fs_arena_printf(&arena, "%s/" FS_LIBRARY_FOLDER, data_dir);
	FS_NEED(path);
	FS_TRY(fs_dir_open(path, &dir));
	FS_AUTO(dir) DIR *listing = fs_dir_list(dir, ".");
	for (struct dirent *entry; listing && (entry = readdir(listing));)
		if (fs_ends_with(entry->d_name, FS_FILE_TEMPORARY_SUFFIX))
			unlinkat(dir, entry->d_name, 0);
		else
			FS_TRY(refuse_if_later(dir, entry->d_name));
	FS_NEED(*ret = malloc(sizeof **ret));
	/* Or a steady flow of crashes would keep new symbols out. */
	**ret = (struct fs_library){ fs_take_fd(&dir),
				     .filing = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP };
	return NULL;
}

void fs_library_close(struct fs_library *library)
{
	if (!library)
		return;
	close(library->dir);
	free(library);
}

static struct fs_error *open_tables(int dir, const char *name, struct fs_tables *out)
{
	FS_AUTO(fd) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? NULL : fs_error_os(errno, "open " FS_LIBRARY_FOLDER "/%s", name);
	struct fs_tables_header *header = &out->header;
	uint8_t last = 0;
	if (!fs_read_at(fd, header, sizeof *header, 0) ||
	    memcmp(header->magic, MAGIC, sizeof header->magic) != 0 || header->version != VERSION ||
	    !fs_read_at(fd, &last, sizeof last, header->about))
		return fs_error_remedy(fs_error_new(FS_MALFORMED,
						    FS_LIBRARY_FOLDER "/%s is damaged, or of a later version",
						    name),
				       "upload that build's symbols again");
	out->fd = fs_take_fd(&fd);
	return NULL;
}

struct fs_tables fs_tables_open(const struct fs_library *library, const struct fs_build *build,
				enum fs_library_file kind)
{
	struct fs_tables tables = { .fd = -1 };
	struct fs_file_name name = fs_library_name(build, kind);
	if (build->size)
		fs_log_failure(FS_LOG_WARNING, "symbols_unreadable",
			       open_tables(library->dir, name.text, &tables));
	return tables;
}

void fs_cleanup_tables(struct fs_tables *tables)
{
	fs_cleanup_fd(&tables->fd);
}

struct fs_error *fs_tables_finish(int fd, struct fs_tables_header header, const Fs__SymbolFile *about)
{
	FS_AUTO(buffer) struct fs_buffer packed = { 0 };
	FS_TRY(fs_message_pack(&about->base, &packed));
	memcpy(header.magic, MAGIC, sizeof header.magic);
	header.version = VERSION;
	if (ftruncate(fd, (off_t)header.about) < 0 || lseek(fd, 0, SEEK_END) < 0)
		return fs_error_os(errno, "store the symbols");
	FS_TRY(fs_write_all(fd, packed.data, packed.size));
	if (pwrite(fd, &header, sizeof header, 0) != sizeof header || fsync(fd) < 0)
		return fs_error_os(errno, "store the symbols");
	return NULL;
}

struct fs_error *fs_library_describe(const struct fs_library *library, const struct fs_build *build,
				     struct fs_arena *arena, Fs__SymbolFile **ret)
{
	FS_AUTO(tables) struct fs_tables tables = fs_tables_open(library, build, FS_IN_USE);
	uint8_t packed[ABOUT_BYTES_MAX];
	ssize_t size =
		tables.fd < 0 ? 0 : pread(tables.fd, packed, sizeof packed, (off_t)tables.header.about);
	Fs__SymbolFile *about = NULL;
	FS_AUTO(error)
	struct fs_error *error = size > 0 ? fs_message_unpack(arena, &fs__symbol_file__descriptor, packed,
							      (size_t)size, &about)
					  : NULL;
	FS_NEED(error != &fs_error_nomem);
	*ret = error ? NULL : about;
	if (*ret)
		(*ret)->stored_bytes =
			tables.header.about + (uint64_t)size + (about->is_shared ? about->size : 0);
	return NULL;
}

/* Of size 0 if the file is not of that kind. */
static struct fs_build parse_name(const char *name, enum fs_library_file kind)
{
	static const char digits[] = "0123456789abcdef";
	struct fs_build build = { 0 };
	size_t count = strspn(name, digits);
	if (count % 2 || count > 2 * sizeof build.id || !fs_equal(name + count, suffixes[kind]))
		return build;
	for (; build.size < count / 2; name += 2)
		build.id[build.size++] = (uint8_t)((strchr(digits, name[0]) - digits) << 4 |
						   (strchr(digits, name[1]) - digits));
	return build;
}

struct fs_error *fs_library_list(const struct fs_library *library, enum fs_library_file kind, fs_builds *out)
{
	FS_AUTO(dir) DIR *listing = fs_dir_list(library->dir, ".");
	if (!listing)
		return fs_error_os(errno, "list the folder " FS_LIBRARY_FOLDER);
	for (struct dirent *entry; (entry = readdir(listing));) {
		struct fs_build build = parse_name(entry->d_name, kind);
		FS_NEED(!build.size || fs_array_push(out, build));
	}
	return NULL;
}
