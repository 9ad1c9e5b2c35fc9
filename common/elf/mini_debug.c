#include "common/elf/mini_debug.h"

#include <lzma.h>
#include <sys/mman.h>

#include "common/base/file.h"

/* About a third of a second's work. */
#define UNPACKED_BYTES_MAX (32 * FS_MIB)
/* What `xz -9` asks for. No more of it is touched than is unpacked. */
#define DECODER_BYTES_MAX (66 * FS_MIB)

enum {
	CHUNK = 16 * FS_KIB
};

static bool unpack(const struct fs_elf *elf, lzma_stream *stream, uint8_t in[static CHUNK], int fd)
{
	uint8_t out[CHUNK];
	uint64_t size = FS_MIN(elf->parts[FS_ELF_DEBUGDATA].size, UNPACKED_BYTES_MAX);
	lzma_ret result = LZMA_OK;
	while (result == LZMA_OK && stream->total_out <= UNPACKED_BYTES_MAX) {
		if (!stream->avail_in) {
			stream->next_in = in;
			stream->avail_in = FS_MIN(size - stream->total_in, CHUNK);
			if (!fs_elf_read_part(elf, FS_ELF_DEBUGDATA, stream->total_in, in, stream->avail_in))
				return false;
		}
		stream->next_out = out;
		stream->avail_out = sizeof out;
		result = lzma_code(stream, LZMA_RUN);
		if (fs_failed(fs_write_all(fd, out, sizeof out - stream->avail_out)))
			return false;
	}
	return result == LZMA_STREAM_END;
}

struct fs_elf *fs_mini_debug_open(const struct fs_elf *elf)
{
	if (!elf->parts[FS_ELF_DEBUGDATA].size)
		return NULL;
	FS_AUTO(fd) int fd = memfd_create("symbols", MFD_CLOEXEC);
	uint8_t in[CHUNK];
	lzma_stream stream = LZMA_STREAM_INIT;
	bool whole = fd >= 0 && lzma_stream_decoder(&stream, DECODER_BYTES_MAX, 0) == LZMA_OK &&
		     unpack(elf, &stream, in, fd);
	lzma_end(&stream);
	struct fs_elf *mini = NULL;
	return whole && !fs_failed(fs_elf_open(fs_take_fd(&fd), &mini)) ? mini : NULL;
}
