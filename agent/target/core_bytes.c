#include "agent/target/core_bytes.h"

#include <elf.h>
#include <errno.h>
#include <zstd.h>

#include "common/base/file.h"
#include "common/base/packet.h"
#include "common/base/sparse.h"

#define BLOCK (4 * FS_KIB)
#define CHUNK (256 * FS_KIB)
#define ROOM_REMEDY "set TMPDIR to a directory with room for the core, or unpack it with zstd -d"

enum {
	CACHE_BLOCKS = 64,
	WINDOW_LOG_MAX = 27, /* what zstd -d allows */
};

/* A walk reads a word at a time. */
struct fs_core_block {
	uint64_t offset;
	size_t size;
	uint8_t data[BLOCK];
};

static const struct {
	const char *magic, *name, *remedy;
} other_packings[] = {
	{ "\x04\x22\x4d\x18", "lz4", "unpack it with lz4 -d, or with coredumpctl dump -o FILE" },
	{ "\xfd\x37\x7a\x58", "xz", "unpack it with xz -dk, or with coredumpctl dump -o FILE" },
	{ "\x1f\x8b", "gzip", "unpack it with gzip -dk" },
};

struct unpacker {
	int from, to, cancel;
	const char *directory;
	ZSTD_DCtx *context;
	uint8_t *packed, *plain; /* a chunk each */
	uint64_t size;
};

static void fs_cleanup_unpacker(struct unpacker *unpacker)
{
	fs_cleanup_fd(&unpacker->to);
	ZSTD_freeDCtx(unpacker->context);
	free(unpacker->packed);
	free(unpacker->plain);
}

static struct fs_error *unpack_all(struct unpacker *unpacker, bool *ret_damaged)
{
	ZSTD_inBuffer in = { .src = unpacker->packed };
	for (bool is_full = false;;) {
		if (in.pos == in.size && !is_full) {
			ssize_t count = TEMP_FAILURE_RETRY(read(unpacker->from, unpacker->packed, CHUNK));
			if (count <= 0)
				return count ? fs_error_os(errno, "read it") : NULL;
			in = (ZSTD_inBuffer){ unpacker->packed, (size_t)count, 0 };
		}
		if (unpacker->cancel >= 0 && fs_packet_await(unpacker->cancel, 0))
			return fs_error_new(FS_UNAVAILABLE, "it was cancelled");
		ZSTD_outBuffer out = { unpacker->plain, CHUNK, 0 };
		*ret_damaged = ZSTD_isError(ZSTD_decompressStream(unpacker->context, &out, &in));
		/* What is no core may be of any size, and its first bytes are enough to say so. */
		bool is_foreign =
			!unpacker->size && out.pos >= SELFMAG && memcmp(out.dst, ELFMAG, SELFMAG) != 0;
		struct fs_error *error =
			fs_sparse_write(unpacker->to, unpacker->plain, out.pos, unpacker->size);
		if (error)
			return fs_error_wrap(error, "write to %s", unpacker->directory);
		unpacker->size += out.pos;
		if (*ret_damaged || is_foreign)
			return NULL;
		is_full = out.pos == out.size;
	}
}

static struct fs_error *unpack(struct fs_core_bytes *bytes, int cancel)
{
	const char *chosen = getenv("TMPDIR");
	FS_AUTO(unpacker)
	struct unpacker unpacker = { .from = bytes->fd,
				     .to = -1,
				     .cancel = cancel,
				     .directory = chosen && *chosen ? chosen : "/var/tmp",
				     .context = ZSTD_createDCtx(),
				     .packed = malloc(CHUNK),
				     .plain = malloc(CHUNK) };
	FS_NEED(unpacker.context && unpacker.packed && unpacker.plain);
	ZSTD_DCtx_setParameter(unpacker.context, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
	unpacker.to = open(unpacker.directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	if (unpacker.to < 0)
		return fs_error_os(errno, "create a file in %s", unpacker.directory);
	FS_TRY(unpack_all(&unpacker, &bytes->is_damaged));
	if (ftruncate(unpacker.to, (off_t)unpacker.size) < 0)
		return fs_error_os(errno, "extend a file in %s", unpacker.directory);
	close(bytes->fd);
	bytes->fd = fs_take_fd(&unpacker.to);
	bytes->size = unpacker.size;
	return NULL;
}

static struct fs_error *open_file(struct fs_core_bytes *bytes, const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return fs_error_os(errno, "open %s", path);
	if (S_ISDIR(status.st_mode))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is a directory", path),
				       "name a core file in it");
	if (!S_ISREG(status.st_mode))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is not a regular file", path),
				       "save the core in a file first");
	if (!status.st_size)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is empty", path),
				       "check the process's ulimit -c and the free space where it dumps, and "
				       "take the core again");
	bytes->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (bytes->fd < 0)
		return fs_error_remedy(fs_error_os(errno, "open %s", path),
				       "run as root, or as the core's owner");
	bytes->size = (uint64_t)status.st_size;
	bytes->written = status.st_mtim;
	return NULL;
}

struct fs_error *fs_core_bytes_open(const char *path, int cancel, struct fs_core_bytes **ret)
{
	FS_AUTO(core_bytes) struct fs_core_bytes *bytes = calloc(1, sizeof *bytes);
	FS_NEED(bytes);
	bytes->fd = -1;
	FS_NEED(bytes->cache = calloc(CACHE_BLOCKS, sizeof *bytes->cache));
	FS_TRY(open_file(bytes, path));
	uint32_t magic = 0;
	fs_read_at(bytes->fd, &magic, sizeof magic, 0);
	for (size_t i = 0; i < FS_COUNT(other_packings); i++)
		if (memcmp(&magic, other_packings[i].magic, strlen(other_packings[i].magic)) == 0)
			return fs_error_remedy(fs_error_new(FS_UNSUPPORTED,
							    "%s is compressed with %s, and only zstd is read",
							    path, other_packings[i].name),
					       other_packings[i].remedy);
	bool is_packed = magic == ZSTD_MAGICNUMBER ||
			 (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
	struct fs_error *error = is_packed ? unpack(bytes, cancel) : NULL;
	const char *remedy = error && error->code != FS_UNAVAILABLE ? ROOM_REMEDY : NULL;
	if (error)
		return fs_error_remedy(fs_error_wrap(error, "unpack %s", path), remedy);
	*ret = fs_take(bytes);
	return NULL;
}

void fs_core_bytes_close(struct fs_core_bytes *bytes)
{
	if (!bytes)
		return;
	fs_cleanup_fd(&bytes->fd);
	free(bytes->cache);
	free(bytes);
}

bool fs_core_bytes_read(struct fs_core_bytes *bytes, uint64_t offset, void *out, size_t size)
{
	if (offset > bytes->size || size > bytes->size - offset)
		return false;
	size_t within = offset % BLOCK;
	if (size > BLOCK - within)
		return fs_read_at(bytes->fd, out, size, offset);
	struct fs_core_block *block = &bytes->cache[offset / BLOCK % CACHE_BLOCKS];
	if (!block->size || block->offset != offset - within) {
		block->offset = offset - within;
		block->size = FS_MIN(BLOCK, bytes->size - block->offset);
		if (!fs_read_at(bytes->fd, block->data, block->size, block->offset)) {
			block->size = 0;
			return false;
		}
	}
	memcpy(out, block->data + within, size);
	return true;
}
