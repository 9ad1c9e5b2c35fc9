#include "agent/trace/access.h"

#include <errno.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>

#include "agent/trace/protocol.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define GRANT "run it as root with CAP_SYS_PTRACE; a container needs --cap-add SYS_PTRACE"

enum {
	YAMA_NOBODY = 3,
	COMM_LENGTH = 15
};

static int yama_scope(void)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_error_free(fs_file_read(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", FS_KIB, &text));
	return (int)strtol(fs_buffer_text(&text), NULL, 10);
}

/* The first of the real, effective and saved IDs on a line of the status that is not `own`; else `own`. */
static unsigned other_id(const struct fs_buffer *status, const char *key, unsigned own)
{
	char *rest = strstr(fs_buffer_text(status), key);
	if (rest)
		rest += strlen(key);
	for (int i = 0; rest && i < 3; i++) {
		unsigned id = (unsigned)strtoul(rest, &rest, 10);
		if (id != own)
			return id;
	}
	return own;
}

static struct fs_error *explain_owner(pid_t pid, uid_t owner, bool may_trace)
{
	char number[16];
	snprintf(number, sizeof number, "%u", owner);
	const struct passwd *user = getpwuid(owner);
	const char *name = user ? user->pw_name : number;
	if (may_trace)
		return fs_error_remedy(
			fs_error_new(FS_DENIED,
				     "process %d belongs to user %s, and the capability CAP_DAC_READ_SEARCH "
				     "is missing to read its files in /proc",
				     pid, name),
			"run it as root, or grant that capability; a container needs --cap-add "
			"DAC_READ_SEARCH");
	if (geteuid() == 0)
		return fs_error_remedy(
			fs_error_new(
				FS_DENIED,
				"process %d belongs to user %s, and the capability CAP_SYS_PTRACE is missing",
				pid, name),
			GRANT);
	return fs_error_remedy(fs_error_new(FS_DENIED, "process %d belongs to another user, %s", pid, name),
			       "run it with sudo, or as that user");
}

static struct fs_error *explain_yama(pid_t pid, int scope)
{
	static const char *const allowed[] = { "", "only its ancestors, or who has CAP_SYS_PTRACE,",
					       "only who has CAP_SYS_PTRACE", "nobody" };
	return fs_error_remedy(
		fs_error_new(FS_DENIED, "Yama's ptrace_scope is %d, so %s may trace process %d", scope,
			     allowed[FS_MIN(scope, YAMA_NOBODY)], pid),
		scope >= YAMA_NOBODY ? "set kernel.yama.ptrace_scope to 2 or less in /etc/sysctl.d, and "
				       "reboot: it cannot be lowered before"
				     : "run it with sudo, or 'sysctl kernel.yama.ptrace_scope=0'");
}

/* In the order of the kernel's own checks, but for a setting that no privilege overrides. */
struct fs_error *fs_access_explain(pid_t pid, int number)
{
	FS_AUTO(buffer) struct fs_buffer theirs = { 0 };
	FS_AUTO(buffer) struct fs_buffer ours = { 0 };
	pid_t thread = fs_proc_live_thread(pid);
	if (number == ESRCH || number == ENOENT || fs_failed(fs_proc_read(thread, "status", &theirs)))
		return fs_error_new(FS_GONE, "process %d has ended", pid);
	if ((number != EPERM && number != EACCES && number != ENOSYS) ||
	    fs_failed(fs_proc_read(getpid(), "status", &ours)))
		return fs_error_os(number, "trace process %d", pid);

	char path[FS_PROC_PATH_MAX];
	FS_AUTO(fd) int proc = open(fs_proc_path(path, thread, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	uint64_t capabilities = fs_proc_status_field(&ours, "CapEff", 16);
	bool may_trace = capabilities >> CAP_SYS_PTRACE & 1;
	bool may_read = capabilities & (1U << CAP_DAC_READ_SEARCH | 1U << CAP_DAC_OVERRIDE);
	uid_t owner = other_id(&theirs, "\nUid:", geteuid());
	int scope = yama_scope();
	if (scope >= YAMA_NOBODY)
		return explain_yama(pid, scope);
	if (owner != geteuid() && !(may_trace && may_read))
		return explain_owner(pid, owner, may_trace);
	if (!may_trace && (other_id(&theirs, "\nGid:", getegid()) != getegid() || fs_proc_is_protected(proc)))
		return fs_error_remedy(
			fs_error_new(FS_DENIED,
				     "process %d has another group, has changed its credentials or forbids "
				     "dumps, and the capability CAP_SYS_PTRACE is missing",
				     pid),
			GRANT);
	if (!may_trace && (fs_proc_status_field(&theirs, "CapPrm", 16) & ~capabilities))
		return fs_error_remedy(fs_error_new(FS_DENIED,
						    "process %d has more privileges than this one, and the "
						    "capability CAP_SYS_PTRACE is missing",
						    pid),
				       GRANT);
	if (!may_trace && scope > 0)
		return explain_yama(pid, scope);
	if (fs_proc_status_field(&ours, "Seccomp", 10))
		return fs_error_remedy(
			fs_error_os(number,
				    "a seccomp filter or a security module forbids tracing process %d", pid),
			"allow ptrace in the container's profile or the unit's SystemCallFilter; a container "
			"needs --cap-add SYS_PTRACE");
	return fs_error_remedy(
		fs_error_os(number, "a security module or a user namespace forbids tracing process %d", pid),
		"run it as the host's root, and look for a denial of AppArmor's or SELinux's in the audit "
		"log");
}

struct fs_error *fs_access_explain_tracer(pid_t pid, pid_t tracer)
{
	/* The kernel names a thread. */
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	struct fs_proc_stat stat = { .name = "ended" };
	if (!fs_failed(fs_proc_read(tracer, "status", &status)))
		tracer = (pid_t)fs_proc_status_field(&status, "Tgid", 10);
	fs_error_free(fs_proc_stat(tracer, &stat));
	bool is_ours = strncmp(stat.name, FS_TRACER_NAME, COMM_LENGTH) == 0;
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	fs_text_escape(&name, is_ours ? FS_TRACER_NAME : stat.name);
	return fs_error_remedy(fs_error_new(FS_DENIED, "process %d is already traced by process %d (%s)", pid,
					    tracer, fs_buffer_text(&name)),
			       is_ours ? "end that agent or inspection; to inspect beside it, use its "
					 "version of fleetstack, in its network namespace"
				       : "end that debugger or agent; a process can have one tracer");
}

struct fs_error *fs_access_check(pid_t pid, const char *option, struct fs_proc_stat *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (fs_failed(fs_proc_stat(pid, ret)) || fs_failed(fs_proc_read(pid, "status", &text)))
		return fs_error_remedy(fs_error_new(FS_GONE, "there is no process %d", pid),
				       *option ? "check the PID, or use --match NAME"
					       : "check the PID, or give the process's name");
	pid_t group = (pid_t)fs_proc_status_field(&text, "Tgid", 10);
	if (group != pid)
		return fs_error_new(FS_USAGE, "%d is a thread of process %d; fix: use %s%d", pid, group,
				    option, group);
	if (ret->kernel_thread)
		return fs_error_new(FS_UNSUPPORTED,
				    "process %d is a kernel thread, which has no stack of a program; fix: "
				    "read /proc/%d/stack, or use perf",
				    pid, pid);
	if (ret->exiting && ret->threads <= 1)
		return fs_error_new(FS_GONE,
				    "process %d has ended, and is a zombie until its parent notices; fix: "
				    "look at that parent, process %d",
				    pid, ret->parent);
	if (pid == getpid())
		return fs_error_new(FS_USAGE, "process %d is this agent", pid);
	FS_AUTO(error) struct fs_error *error = fs_proc_read(fs_proc_live_thread(pid), "auxv", &text);
	return error && error->code == FS_DENIED ? fs_access_explain(pid, EACCES) : NULL;
}
