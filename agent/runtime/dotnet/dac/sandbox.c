/*
 * The DAC is native code that the owner of the target may have replaced. It gets no files, no network, no
 * other process and no privilege, and limited time and memory.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/runtime/dotnet/dac/inside.h"
#include "common/base/file.h"
#include "common/base/helper.h"
#include "common/base/limit.h"

#define MEMORY_MAX (1024 * FS_MIB)
#define OWN_FILES "/proc/self/fd"

enum {
	NOBODY = 65534,
	CPU_SECONDS_MAX = 120,
};
_Static_assert(FS_HELPER_SHARED == 4, "its path has that number");

static const int harmless_calls[] = {
	SCMP_SYS(brk),
	SCMP_SYS(clock_gettime),
	SCMP_SYS(close),
	SCMP_SYS(exit),
	SCMP_SYS(exit_group),
	SCMP_SYS(fstat),
	SCMP_SYS(futex),
	SCMP_SYS(getpid),
	SCMP_SYS(getrandom),
	SCMP_SYS(gettid),
	SCMP_SYS(gettimeofday),
	SCMP_SYS(madvise),
	SCMP_SYS(membarrier),
	SCMP_SYS(mlock),
	SCMP_SYS(mmap),
	SCMP_SYS(mprotect),
	SCMP_SYS(mremap),
	SCMP_SYS(munmap),
	SCMP_SYS(pipe2),
	SCMP_SYS(pread64),
	SCMP_SYS(getsid),
	SCMP_SYS(read),
	SCMP_SYS(recvfrom),
	SCMP_SYS(rt_sigaction),
	SCMP_SYS(rt_sigprocmask),
	SCMP_SYS(rt_sigreturn),
	SCMP_SYS(sched_getaffinity),
	SCMP_SYS(sched_yield),
	SCMP_SYS(sendto),
	SCMP_SYS(sigaltstack),
	SCMP_SYS(sysinfo),
	SCMP_SYS(write),
};

/* A later filter can only take away, so the first has all that the second has. */
static struct fs_error *filter_calls(bool may_load)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	FS_NEED(filter);
	int result = 0;
	for (size_t i = 0; i < FS_COUNT(harmless_calls); i++)
		result = result ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, harmless_calls[i], 0);
	result = result
			 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(tgkill), 1,
					     SCMP_A0(SCMP_CMP_EQ, getpid(), 0));
	result = result
			 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 1,
					     SCMP_A0(SCMP_CMP_EQ, 0, 0));
	/* The later commands could have signals sent. */
	result = result
			 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
					     SCMP_A1(SCMP_CMP_LE, F_SETFL, 0));
	result = result
			 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1,
					     SCMP_A1(SCMP_CMP_EQ, F_DUPFD_CLOEXEC, 0));
	if (may_load) {
		result = result
				 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1,
						     SCMP_A2(SCMP_CMP_EQ, O_RDONLY | O_CLOEXEC, 0));
		result = result ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 0);
		result = result ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(seccomp), 0);
		result = result
				 ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 1,
						     SCMP_A0(SCMP_CMP_EQ, PR_SET_NO_NEW_PRIVS, 0));
	}
	result = result ?: seccomp_load(filter);
	seccomp_release(filter);
	return result ? fs_error_os(-result, "filter its system calls") : NULL;
}

static struct fs_error *limit_resources(void)
{
	FS_AUTO(buffer) struct fs_buffer sizes = { 0 };
	FS_TRY(fs_file_read(AT_FDCWD, "/proc/self/statm", FS_KIB, &sizes));
	FS_TRY(fs_limit_lower(RLIMIT_AS,
			      strtoull(fs_buffer_text(&sizes), NULL, 10) * FS_DAC_PAGE + MEMORY_MAX));
	FS_TRY(fs_limit_lower(RLIMIT_CPU, CPU_SECONDS_MAX));
	FS_TRY(fs_limit_lower(RLIMIT_CORE, 0));
	return fs_limit_lower(RLIMIT_FSIZE, 0);
}

/* In a namespace of their own, as our libunwind would take the place of the unwinder that its exceptions
 * need. */
static struct fs_error *load_dependencies(Lmid_t *ret)
{
	static const char *const libraries[] = { "libstdc++.so.6",  "libgcc_s.so.1", "libm.so.6",
						 "libpthread.so.0", "libdl.so.2",    "librt.so.1" };
	*ret = LM_ID_NEWLM;
	for (size_t i = 0; i < FS_COUNT(libraries); i++) {
		void *library = dlmopen(*ret, libraries[i], RTLD_NOW);
		if (!library || dlinfo(library, RTLD_DI_LMID, ret) < 0)
			return fs_error_new(FS_UNSUPPORTED, "%s", dlerror());
	}
	return NULL;
}

static struct fs_error *enter(const char **ret_library)
{
	FS_TRY(limit_resources());
	pid_t parent = getppid();

	/* Its own descriptors are then all the files there are. */
	bool is_confined = chdir(OWN_FILES) == 0 && chroot(".") == 0;
	*ret_library = is_confined ? "/4" : OWN_FILES "/4";
	bool is_nobody = setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
			 setresuid(NOBODY, NOBODY, NOBODY) == 0;
	if (!is_confined && !is_nobody && geteuid() == 0)
		return fs_error_new(FS_DENIED, "root cannot be given up without CAP_SETUID and CAP_SETGID");
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capset, &header, no_capabilities) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return fs_error_os(errno, "give up its privileges");
	if (getppid() != parent)
		_exit(1);
	return filter_calls(true);
}

struct fs_error *fs_sandbox_load(void **ret)
{
	Lmid_t space = 0;
	const char *path = NULL;
	FS_TRY(load_dependencies(&space));
	FS_TRY(enter(&path));
	if (!(*ret = dlmopen(space, path, RTLD_NOW)))
		return fs_error_new(FS_UNSUPPORTED, "%s", dlerror());
	close(FS_HELPER_SHARED);
	return filter_calls(false);
}
