#include "agent/trace/throws.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "agent/capture/probe.h"
#include "agent/trace/brake.h"
#include "common/base/watchdog.h"

/* The thread may be off the CPU; or the brake is lost, as when the thread has taken it with sigwait. */
#define BRAKE_PATIENCE FS_SECOND

enum {
	TYPES_MAX = 4096, /* of one process */
	SAMPLES_PER_TURN = 256,
};

struct thrown_type {
	bool wished;
	char name[];
};

static bool read_live(const void *context, uint64_t address, void *out, size_t size)
{
	struct iovec local = { out, size }, remote = { (void *)address, size };
	return process_vm_readv(*(const pid_t *)context, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

struct fs_memory fs_live_memory(const pid_t *tid)
{
	return (struct fs_memory){ .read = read_live, .context = tid };
}

/* A brake must not merge with a signal that is wished for. */
static uint64_t taken_signals(const struct fs_family *family, const struct fs_buffer *status)
{
	return family->wishes->signals | fs_brake_taken_signals(status);
}

static uint64_t read_taken_signals(const struct fs_family *family, pid_t tid)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	return fs_failed(fs_proc_read(tid, "status", &status)) ? UINT64_MAX : taken_signals(family, &status);
}

void fs_throws_disarm(struct fs_family *family, struct fs_relative_thread *thread)
{
	if (!fs_breakpoint_is_set(&thread->breakpoint))
		return;
	uint64_t unseen = fs_breakpoint_clear(&thread->breakpoint);
	family->gaps.throws += thread->awaits_entry ? 0 : unseen;
	thread->earlier_breakpoint = thread->breakpoint;
	thread->awaits_entry = false;
}

static void arm(struct fs_family *family, struct fs_relative_thread *thread, const struct fs_throw_hook *hook,
		uint64_t taken)
{
	fs_watchdog_feed();
	fs_throws_disarm(family, thread);
	int error = hook->address ? fs_breakpoint_set(&thread->breakpoint, thread->tid, hook, taken) : ESRCH;
	if (!error && epoll_ctl(family->wakers, EPOLL_CTL_ADD, thread->breakpoint.fd,
				&(struct epoll_event){ .events = EPOLLIN | EPOLLET }) < 0)
		error = errno;
	if (error && error != ESRCH) {
		family->breakpoint_error = error;
		family->gaps.threads++;
	}
}

void fs_throws_forget(struct fs_relative *process)
{
	fs_map_fini(&process->thrown_types);
}

static void find_hook(struct fs_family *family, struct fs_relative *process)
{
	struct fs_throw_hook hook = { 0 };
	if (!fs_family_load(family, process))
		return;
	fs_throws_forget(process); /* another library may have taken a type's address */
	process->throw_ops = fs_runtimes_find_throw_hook(&process->runtimes, &process->target, &hook);
	family->gaps.has_other_hooks |= hook.has_others;
	if (hook.address == process->hook.address)
		return;
	process->hook = hook;
	FS_MAP_EACH(struct fs_relative_thread, thread, &family->threads)
		if (thread->process == process)
			arm(family, thread, &hook, read_taken_signals(family, thread->tid));
}

static void choose_brake(const struct fs_family *family, struct fs_relative_thread *thread)
{
	fs_watchdog_feed();
	if (fs_breakpoint_is_set(&thread->breakpoint))
		fs_breakpoint_choose_brake(&thread->breakpoint, read_taken_signals(family, thread->tid));
}

static void follow_libraries(struct fs_family *family, struct fs_relative *process,
			     const struct fs_buffer *status)
{
	/* The line ends in its unit. */
	const char *libraries = strstr(fs_buffer_text(status), "\nVmLib:");
	uint64_t size =
		libraries ? strtoull(strchr(libraries, ':') + 1, NULL, 10) + 1 : process->library_size;
	/* Generated code counts as a library, but a runtime's variable stays where it is. */
	if (size != process->library_size && !process->hook.is_variable)
		find_hook(family, process);
	process->library_size = size;
}

void fs_throws_survey(struct fs_family *family, struct fs_relative *process)
{
	FS_AUTO(buffer) struct fs_buffer status = { 0 };
	if (!*family->wishes->types ||
	    fs_failed(fs_proc_read(fs_proc_live_thread(process->pid), "status", &status)))
		return;
	follow_libraries(family, process, &status);
	process->caught_signals = fs_proc_status_field(&status, "SigCgt", 16);
}

void fs_throws_survey_thread(const struct fs_family *family, struct fs_relative_thread *thread)
{
	int brake = thread->breakpoint.brake;
	if (!brake || thread->process->caught_signals & fs_signal_bit(brake))
		choose_brake(family, thread);
}

void fs_throws_inherit(struct fs_family *family, struct fs_relative_thread *thread,
		       const struct fs_relative *origin, const struct fs_buffer *status)
{
	struct fs_relative *process = thread->process;
	process->throw_ops = origin->throw_ops;
	process->hook = origin->hook;
	process->library_size = origin->library_size;
	arm(family, thread, &process->hook, taken_signals(family, status));
	/* A runtime that is loaded late starts threads before it runs the program. */
	if (process == origin && *family->wishes->types)
		follow_libraries(family, process, status);
}

/* The loader has mapped the program's libraries by the time that it jumps to its entry. */
void fs_throws_on_exec(struct fs_family *family, struct fs_relative_thread *thread)
{
	fs_throws_survey(family, thread->process);
	if (!*family->wishes->types || thread->process->hook.address)
		return;
	arm(family, thread, &(struct fs_throw_hook){ .address = fs_probe_entry(thread->tid) },
	    read_taken_signals(family, thread->tid));
	thread->awaits_entry = fs_breakpoint_is_set(&thread->breakpoint);
}

bool fs_throws_will_stop(const struct fs_family *family, struct fs_relative_thread *thread)
{
	int brake = thread->breakpoint.brake;
	int64_t now = fs_clock_boot();
	thread->awaited_since = thread->awaited_since ?: now;
	if (brake && now - thread->last_braked > FS_BRAKE_TRUST)
		choose_brake(family, thread);
	return brake && brake == thread->breakpoint.brake && now - thread->awaited_since < BRAKE_PATIENCE;
}

/* NULL when memory runs out. */
static const struct thrown_type *find_type(const struct fs_family *family, struct fs_relative_thread *thread,
					   uint64_t type)
{
	struct fs_relative *process = thread->process;
	struct thrown_type *known = fs_map_get(&process->thrown_types, &type, sizeof type);
	if (known)
		return known;
	if (fs_map_count(&process->thrown_types) >= TYPES_MAX)
		fs_throws_forget(process);
	FS_AUTO(buffer) struct fs_buffer name = { 0 };
	struct fs_memory live = fs_live_memory(&thread->tid);
	if (!fs_family_load(family, process))
		return NULL;
	process->throw_ops->name_type(fs_runtimes_throw_state(&process->runtimes, process->throw_ops),
				      &process->target, &live, type, &name);
	known = fs_map_put(&process->thrown_types, &type, sizeof type, sizeof *known + name.size + 1, NULL);
	if (!known)
		return NULL;
	memcpy(known->name, fs_buffer_text(&name), name.size);
	/* A type such as `int (*) [2]` is no glob for itself. */
	for (const char *glob = family->wishes->types; *glob; glob += strlen(glob) + 1)
		known->wished |= fnmatch(glob, known->name, 0) == 0 || strcmp(glob, known->name) == 0;
	return known;
}

/* 0 unless the thread is stopped just where the sample has it. */
static pid_t inner_tid_if_held(struct fs_relative_thread *thread, const struct fs_registers *then)
{
	struct user_regs_struct held;
	char path[FS_PROC_PATH_MAX];
	if (ptrace(PTRACE_GETREGS, thread->tid, 0, &held) < 0 ||
	    fs_breakpoint_has_later_sample(&thread->breakpoint) ||
	    memcmp(fs_registers_from_ptrace(&held).value, then->value, sizeof then->value) != 0)
		return 0;
	FS_AUTO(fd)
	int proc = thread->inner_tid
			   ? -1
			   : open(fs_proc_path(path, thread->tid, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
	thread->inner_tid = thread->inner_tid ?: fs_probe_inner_tid(proc, thread->tid);
	return thread->inner_tid;
}

static uint64_t type_thrown(struct fs_relative_thread *thread, const struct fs_record *record)
{
	const struct fs_relative *process = thread->process;
	const struct fs_registers *registers = &record->sample.registers;
	struct fs_throwing throwing = { registers, &(struct fs_memory){ .stack = record->sample.stack },
					process->hook.is_variable ? inner_tid_if_held(thread, registers)
								  : 0 };
	return process->throw_ops->thrown_type(
		fs_runtimes_throw_state(&process->runtimes, process->throw_ops), &throwing);
}

bool fs_throws_find(struct fs_family *family, struct fs_relative_thread *thread, struct fs_throw *ret)
{
	thread->awaited_since = 0;
	for (int i = 0; i < SAMPLES_PER_TURN && fs_breakpoint_peek(&thread->breakpoint, &ret->record); i++) {
		if (thread->awaits_entry) {
			fs_throws_disarm(family, thread);
			fs_throws_survey(family, thread->process);
			return false;
		}
		uint64_t number = type_thrown(thread, &ret->record);
		const struct thrown_type *type = number ? find_type(family, thread, number) : NULL;
		if (type && type->wished) {
			ret->type = type->name;
			return true;
		}
		family->gaps.throws += !type || !*type->name;
		fs_breakpoint_drop(&thread->breakpoint);
	}
	return false;
}

bool fs_throws_claim_signal(struct fs_relative_thread *thread, const siginfo_t *info)
{
	bool is_ours = fs_breakpoint_sent(&thread->breakpoint, info) ||
		       fs_breakpoint_sent(&thread->earlier_breakpoint, info);
	thread->last_braked = is_ours ? fs_clock_boot() : thread->last_braked;
	return is_ours;
}
