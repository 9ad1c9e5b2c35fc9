#include "agent/trace/entitlement.h"

#include "common/base/file.h"

static void put_line(struct fs_buffer *out, const struct fs_buffer *status, const char *start)
{
	const char *line = strstr(fs_buffer_text(status), start) ?: start;
	fs_buffer_append(out, line, 1 + strcspn(line + 1, "\n"));
}

/* What the kernel's check for ptrace looks at. False if it cannot be read, or the thread is protected. */
static bool read_credentials(pid_t tid, struct fs_hash *ret)
{
	char path[FS_PROC_PATH_MAX];
	struct stat namespace = { 0 };
	FS_AUTO(fd) int proc = open(fs_proc_path(path, tid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	FS_AUTO(buffer) struct fs_buffer all = { 0 };
	if (fs_failed(fs_file_read(proc, "status", FS_MIB, &status)) || fs_proc_is_protected(proc))
		return false;
	fs_error_free(fs_file_read(proc, "attr/current", FS_MIB, &all)); /* a security module's label */
	put_line(&all, &status, "\nUid:");
	put_line(&all, &status, "\nGid:");
	put_line(&all, &status, "\nCapPrm:");
	fstatat(proc, "ns/user", &namespace, 0);
	fs_buffer_put_varint(&all, namespace.st_ino);
	*ret = fs_hash_bytes(all.data, all.size);
	return !all.failed;
}

struct fs_entitlement fs_entitlement_of(uid_t user, pid_t reader)
{
	struct fs_entitlement entitlement = { .is_limited = user != 0 && user != geteuid() };
	if (entitlement.is_limited)
		read_credentials(reader, &entitlement.credentials);
	return entitlement;
}

bool fs_entitlement_covers(const struct fs_entitlement *entitlement, pid_t tid)
{
	struct fs_hash credentials;
	return !entitlement->is_limited || (read_credentials(tid, &credentials) &&
					    fs_hash_equal(&credentials, &entitlement->credentials));
}
