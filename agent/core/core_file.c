#include "agent/core/core_file.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "common/base/file.h"
#include "common/base/procfs.h"
#include "common/base/text.h"

#define PAGE (4 * FS_KIB)
#define CHUNK (16 * PAGE)

static struct fs_error *take_groups(const struct fs_buffer *status)
{
	FS_AUTO(array) FS_ARRAY(gid_t) groups = { 0 };
	const char *line = strstr(fs_buffer_text(status), "\nGroups:\t");
	for (char *at = line ? strchr(line, '\t') + 1 : ""; *at >= '0' && *at <= '9'; at += strspn(at, " "))
		FS_NEED(fs_array_push(&groups, (gid_t)strtoul(at, &at, 10)));
	return setgroups(groups.count, groups.items) < 0 ? fs_error_os(errno, "take on the process's groups")
							 : NULL;
}

/* Capabilities that a process has in a user namespace of its own give it nothing over our files. */
static uint32_t file_capabilities(int proc, const struct fs_buffer *status)
{
	struct stat ours, its;
	bool is_ours = stat("/proc/self/ns/user", &ours) == 0 && fstatat(proc, "ns/user", &its, 0) == 0 &&
		       ours.st_ino == its.st_ino;
	uint32_t relevant = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH | 1U << CAP_FOWNER;
	return is_ours ? (uint32_t)fs_proc_status_field(status, "CapEff", 16) & relevant : 0;
}

static struct fs_error *become_process(int proc)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	FS_AUTO(fd) int root = openat(proc, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	FS_AUTO(fd) int directory = openat(proc, "cwd", O_PATH | O_DIRECTORY | O_CLOEXEC);
	FS_TRY(fs_file_read(proc, "status", FS_MIB, &status));
	/* The last of each line is the one that files are created with. */
	uid_t user = (uid_t)fs_proc_status_field(&status, "Uid", 10);
	gid_t group = (gid_t)fs_proc_status_field(&status, "Gid", 10);
	uint32_t allowed = file_capabilities(proc, &status);
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[2] = { { .effective = allowed, .permitted = allowed } };
	FS_TRY(take_groups(&status));
	if (fchdir(root) < 0 || chroot(".") < 0 || fchdir(directory) < 0 || prctl(PR_SET_KEEPCAPS, 1) < 0 ||
	    setresgid(group, group, group) < 0 || setresuid(user, user, user) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0 || syscall(SYS_capset, &header, capabilities) < 0)
		return fs_error_os(errno, "take on the process's directories and credentials");
	return NULL;
}

/* Pages of zeros become holes, and as in the kernel do not count against the limit. False once that is
 * reached. */
static bool put(int fd, const uint8_t *data, size_t size, uint64_t *room)
{
	static const uint8_t zeros[PAGE];
	for (size_t part; size; data += part, size -= part) {
		part = FS_MIN(size, PAGE);
		if (memcmp(data, zeros, part) == 0) {
			lseek(fd, (off_t)part, SEEK_CUR);
			continue;
		}
		if (part > *room || fs_failed(fs_write_all(fd, data, part)))
			return false;
		*room -= part;
	}
	return true;
}

static struct fs_error *copy(int fd, const struct fs_core_dump *dump)
{
	static uint8_t chunk[CHUNK];
	uint64_t room = fs_specifier_number(&dump->specifiers, 'c');
	bool whole = put(fd, dump->head.data, dump->head.size, &room);
	for (ssize_t count;
	     whole && (count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, chunk, sizeof chunk))) > 0;)
		whole = put(fd, chunk, (size_t)count, &room);
	return whole && ftruncate(fd, lseek(fd, 0, SEEK_CUR)) < 0 ? fs_error_os(errno, "finish a core file")
								  : NULL;
}

struct fs_error *fs_core_file_write(const char *pattern, const struct fs_core_dump *dump)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	const char *uses_pid = "0";
	FS_TRY(fs_sysctl_read(&arena, "kernel.core_uses_pid", &uses_pid));
	fs_pattern_expand_file(pattern, &dump->specifiers, !fs_equal(uses_pid, "0"), &name);
	const char *path = fs_buffer_text(&name);
	bool is_roots = fs_specifier_number(&dump->specifiers, 'd') == FS_DUMP_MODE_ROOT;
	if (name.failed || !*path || (is_roots && *path != '/'))
		return fs_buffer_check(&name);
	if (!is_roots) {
		FS_TRY(become_process(dump->proc));
		unlink(path);
	}
	FS_AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct stat status;
	/* Some file systems give a new file another owner or mode. The kernel says nothing of a refusal
	 * either. */
	if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() || (status.st_mode & 0077))
		return NULL;
	return copy(fd, dump);
}
