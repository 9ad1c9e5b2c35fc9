#include "agent/target/vdso.h"

#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/base/file.h"

#define VDSO_BYTES_MAX (64 * FS_KIB)

struct fs_region fs_vdso_own(void)
{
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	return (struct fs_region){ .data = (const uint8_t *)image,
				   .size = image ? image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr) : 0 };
}

bool fs_vdso_read(const struct fs_proc_mapping *mapping, const struct fs_file_source *source,
		  struct fs_buffer *out)
{
	size_t size = mapping->end - mapping->start;
	fs_buffer_truncate(out, 0);
	if (size < sizeof(Elf64_Ehdr) || size > VDSO_BYTES_MAX || !fs_buffer_extend(out, size))
		return false;
	if (source->memory)
		return fs_memory_read(source->memory, mapping->start, out->data, size);
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int fd = open(fs_proc_path(path, source->pid, "mem"), O_RDONLY | O_CLOEXEC);
	return fd >= 0 && fs_read_at(fd, out->data, size, mapping->start);
}

int fs_vdso_open(const struct fs_region *image)
{
	FS_AUTO(fd) int fd = image->size ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	return fd < 0 || fs_failed(fs_write_all(fd, image->data, image->size)) ? -1 : fs_take_fd(&fd);
}
