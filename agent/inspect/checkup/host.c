#include <errno.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "agent/core/record.h"
#include "agent/inspect/checkup/checkup.h"
#include "agent/sample/chains.h"
#include "agent/sample/tap.h"
#include "agent/trace/access.h"
#include "common/base/clock.h"
#include "common/base/file.h"

#define INSTALL "sudo fleetstack-agent " FS_CORE_COMMAND " install"

enum {
	STACK_SIZE = 1024,
	RING_SIZE = 16384,
};

static void check_kernel(struct fs_checks *checks)
{
	struct utsname system = { 0 };
	uname(&system);
	char *rest;
	unsigned long major = strtoul(system.release, &rest, 10),
		      minor = *rest ? strtoul(rest + 1, NULL, 10) : 0;
	if (major > 5 || (major == 5 && minor >= 6))
		fs_checks_add(checks, "kernel", FS__HEALTH__HEALTHY, "Linux %s", system.release);
	else
		fs_checks_add(checks, "kernel", FS__HEALTH__BROKEN,
			      "Linux %s is too old; fix: run Linux 5.6 or later", system.release);
}

static struct fs_error *try_perf(bool *ret_user_only)
{
	struct fs_rings rings = { 0 };
	struct fs_tap tap = { 0 };
	struct fs_tap_target self = { FS_TAP_PROCESS, getpid(), .period = FS_SECOND };
	struct fs_error *error = fs_rings_open(&rings, RING_SIZE, STACK_SIZE, CLOCK_BOOTTIME)
					 ?: fs_tap_open(&tap, &rings, &self);
	*ret_user_only = tap.user_only;
	fs_tap_close(&tap);
	fs_rings_close(&rings);
	return error;
}

struct fs_error *fs_checkup_try_bpf(void)
{
	/* The hardest for the verifier. */
	static const struct fs_chain_plan plan = { .head_reads = FS_CHAIN_WORDS_MAX - FS_HEAD_GIVEN,
						   .link_reads = FS_CHAIN_WORDS_MAX - FS_LINK_GIVEN,
						   .search_word = FS_HEAD_GIVEN,
						   .links_must_rise = true };
	struct fs_rings rings = { 0 };
	struct fs_chains *chains = NULL;
	struct fs_error *error = fs_rings_open(&rings, RING_SIZE, STACK_SIZE, CLOCK_BOOTTIME)
					 ?: fs_chains_open(&rings, &chains)
					 ?: fs_chains_follow(chains, getpid(), &plan);
	fs_chains_close(chains);
	fs_rings_close(&rings);
	return error ? fs_error_remedy(error, "run the agent as root on Linux 5.10 or later, or give it "
					      "--sampler ptrace")
		     : NULL;
}

static void check_sampling(struct fs_checks *checks)
{
	bool user_only = false;
	struct fs_error *error = try_perf(&user_only);
	if (error) {
		fs_checks_add_error(
			checks, "perf", FS__HEALTH__IMPAIRED,
			fs_error_wrap(error, "the agent would sample by ptrace, and miss short tasks"));
		return;
	}
	if (user_only)
		fs_checks_add(checks, "perf", FS__HEALTH__IMPAIRED,
			      "time in the kernel cannot be sampled; fix: run the agent as root");
	else
		fs_checks_add(checks, "perf", FS__HEALTH__HEALTHY, "processes can be sampled without a stop");
	error = fs_checkup_try_bpf();
	if (error)
		fs_checks_add_error(checks, "bpf", FS__HEALTH__IMPAIRED,
				    fs_error_wrap(error, "samples would lack the frames of interpreters"));
	else
		fs_checks_add(checks, "bpf", FS__HEALTH__HEALTHY,
			      "samples can have the frames of interpreters");
}

/* On a child of our own, which does nothing. */
static struct fs_error *try_ptrace(void)
{
	pid_t child = fork();
	if (child < 0)
		return fs_error_os(errno, "start a process");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		sleep(10);
		_exit(0);
	}
	struct fs_error *error =
		ptrace(PTRACE_SEIZE, child, 0, 0) < 0 ? fs_access_explain(child, errno) : NULL;
	kill(child, SIGKILL);
	while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	return error;
}

static void check_tracing(struct fs_checks *checks)
{
	if (fs_checks_add_error(checks, "ptrace", FS__HEALTH__BROKEN, try_ptrace()))
		return;
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	const char *scope = "0";
	fs_error_free(fs_proc_read(getpid(), "status", &status));
	fs_error_free(fs_sysctl_read(checks->arena, "kernel.yama.ptrace_scope", &scope));
	if (fs_proc_status_field(&status, "CapEff", 16) >> CAP_SYS_PTRACE & 1)
		fs_checks_add(checks, "ptrace", FS__HEALTH__HEALTHY, "any process can be traced");
	else
		fs_checks_add(checks, "ptrace", FS__HEALTH__IMPAIRED,
			      "only %s can be traced; fix: run as root, with CAP_SYS_PTRACE",
			      *scope == '0' ? "this user's processes" : "commands that fleetstack starts");
}

struct fs_error *fs_checkup_find_core_handler(struct fs_arena *arena, const char **ret_state_dir)
{
	const char *values[FS_SYSCTL_COUNT];
	struct fs_core_record record;
	FS_TRY(fs_sysctls_read(arena, values));
	bool is_in_place = fs_pattern_is_ours(values[FS_CORE_PATTERN]);
	struct fs_error *error = fs_core_record_load(arena, &record);
	if (error && error->code == FS_GONE) {
		fs_error_free(error);
		return is_in_place ? fs_error_new(FS_MALFORMED, FS_CORE_RECORD_PATH " is gone; fix: " INSTALL)
				   : fs_error_new(FS_GONE,
						  "it is not installed, so a crash is seen only while an "
						  "agent traces the process; fix: " INSTALL);
	}
	FS_TRY(error);
	if (!is_in_place)
		return fs_error_new(FS_MALFORMED,
				    "kernel.core_pattern has been changed to '%s'; fix: " INSTALL,
				    values[FS_CORE_PATTERN]);
	if (fs_core_handler_fault(values))
		return fs_error_new(FS_MALFORMED, "%s; fix: " INSTALL, fs_core_handler_fault(values));
	*ret_state_dir = record.state_dir;
	return NULL;
}

void fs_checkup_host(struct fs_checks *checks, const char *state_dir)
{
	check_kernel(checks);
	check_sampling(checks);
	check_tracing(checks);

	const char *inbox_dir = NULL;
	struct fs_error *error = fs_checkup_find_core_handler(checks->arena, &inbox_dir);
	if (!*state_dir)
		state_dir = inbox_dir ?: fs_default_state_dir(checks->arena, "agent") ?: "";
	if (error)
		fs_checks_add_error(checks, "core handler",
				    error->code == FS_GONE ? FS__HEALTH__IMPAIRED : FS__HEALTH__BROKEN,
				    error);
	else if (fs_core_coverage(state_dir).reports_here)
		fs_checks_add(checks, "core handler", FS__HEALTH__HEALTHY, "it files crashes in %s",
			      inbox_dir);
	else
		fs_checks_add(checks, "core handler", FS__HEALTH__BROKEN,
			      "it files crashes in %s, where this agent does not look; fix: " INSTALL
			      " --state-dir %s",
			      inbox_dir, state_dir);
	fs_checkup_spool(checks, state_dir);
}
