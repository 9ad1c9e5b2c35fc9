#include "agent/inspect/waits.h"

#include <fnmatch.h>

#include <linux/net.h>
#include <stdio.h>
#include <time.h>

#include "agent/inspect/waits_parts.h"
#include "agent/target/system_call_names.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "proto/message.h"

enum {
	OBJECT_MAX = 2000,
	PATH_SHOWN_MAX = 1024,
};

void fs_cleanup_waits(struct fs_waits *waits)
{
	fs_map_fini(&waits->by_inner_tid);
	fs_walk_fini(&waits->walk);
	fs_map_fini(&waits->polled);
	fs_map_fini(&waits->sockets);
	fs_map_fini(&waits->socket_tables);
	fs_holders_free(waits->holders);
	if (waits->has_diagnostics)
		fs_cleanup_fd(&waits->diagnostics);
}

static void put_timer(struct fs_wait *wait, uint64_t address)
{
	size_t size = fs_ends_with(wait->call, "_time64") ? sizeof(uint64_t) : fs_wait_word(wait);
	const struct fs_memory *memory = &wait->waits->memory;
	uint64_t seconds = fs_memory_word(memory, address, size),
		 rest = fs_memory_word(memory, address + size, sizeof(uint32_t));
	char text[FS_TIME_TEXT_MAX];
	fs_buffer_puts(&wait->text, "a timer");
	if (seconds < INT32_MAX && (seconds || rest >= FS_MILLISECOND))
		fs_buffer_printf(&wait->text, " of %s",
				 fs_format_duration((int64_t)(seconds * FS_SECOND + rest), text));
}

static void wait_sleep(struct fs_wait *wait)
{
	put_timer(wait, wait->arguments[0]);
}

static void wait_clock(struct fs_wait *wait)
{
	if (wait->arguments[1] & TIMER_ABSTIME)
		fs_buffer_puts(&wait->text, "a timer for a set time");
	else
		put_timer(wait, wait->arguments[2]);
}

static void wait_signal(struct fs_wait *wait)
{
	fs_buffer_puts(&wait->text, "a signal");
}

static void wait_restarted(struct fs_wait *wait)
{
	fs_buffer_puts(&wait->text, "the rest of a timed wait that a stop interrupted");
}

static void wait_path(struct fs_wait *wait)
{
	char path[PATH_SHOWN_MAX];
	if (fs_memory_text(&wait->waits->memory, wait->arguments[0], path, sizeof path))
		fs_buffer_puts(&wait->text, path);
}

/* Globs for the names, and the first argument that matters. */
static const struct {
	const char *names;
	fs_wait_fn *describe;
	unsigned first;
} kinds[] = {
	{ "futex?(_time64)", fs_wait_futex, 0 },
	{ "epoll_?(p)wait?(2)", fs_wait_epoll, 0 },
	{ "?(p)poll?(_time64)", fs_wait_poll, 0 },
	{ "@(select|_newselect|pselect6*)", fs_wait_select, 0 },
	{ "clock_nanosleep*", wait_clock, 0 },
	{ "nanosleep", wait_sleep, 0 },
	{ "restart_syscall", wait_restarted, 0 },
	{ "?(p)@(read|write)?(v|v2|64)", fs_wait_descriptor, 0 },
	{ "@(recv*|send|sendto|send?(m)msg|accept?(4))", fs_wait_descriptor, 0 },
	{ "@(fsync|fdatasync|sync_file_range|syncfs|fallocate|ftruncate*|getdents*|fstat?(64))",
	  fs_wait_descriptor, 0 },
	{ "@(ioctl|close|vmsplice|io_uring_enter|mq_timed*)", fs_wait_descriptor, 0 },
	{ "@(sendfile*|tee|splice|copy_file_range)", fs_wait_two_descriptors, 0 },
	{ "connect", fs_wait_connect, 0 },
	{ "@(flock|fcntl*)", fs_wait_file_lock, 0 },
	{ "@(wait4|waitpid)", fs_wait_child, 0 },
	{ "waitid", fs_wait_child_by_kind, 0 },
	{ "@(pause|*sigsuspend|rt_sigtimedwait*)", wait_signal, 0 },
	{ "@(open|creat|?(l)stat?(64)|statfs*|access|readlink|unlink|rename|mkdir|execve)", wait_path, 0 },
	{ "@(openat*|newfstatat|fstatat64|statx|faccessat*|readlinkat|unlinkat|renameat*|mkdirat)", wait_path,
	  1 },
};

/* A stop makes the kernel continue a timed call under this number. Its arguments stay in their registers. */
static const char *name_restarted(const struct fs_waits *waits, const struct fs_waiter *waiter)
{
	static const char *const restartable[] = { "nanosleep", "clock_nanosleep", "poll", "futex", NULL };
	uint64_t number = 0, ip = fs_registers_from_ptrace(&waiter->thread->registers).value[FS_REGISTER_IP];
	const char *name = fs_system_call_in_code(&waits->memory, ip, &number)
				   ? fs_system_call_name(number, waits->is_32_bit)
				   : NULL;
	if (name && fs_matches_any(restartable, name))
		return name;
	/* Where it sleeps in the kernel tells two of them. Those that sleep differ in their arguments. */
	char path[FS_PROC_PATH_MAX];
	FS_AUTO(buffer) struct fs_buffer place = { 0 };
	snprintf(path, sizeof path, "task/%d/wchan", waiter->thread->tid);
	if (waits->proc < 0 || fs_failed(fs_file_read(waits->proc, path, FS_KIB, &place)))
		return NULL;
	return strstr(fs_buffer_text(&place), "futex")	? "futex"
	       : strstr(fs_buffer_text(&place), "poll") ? "poll"
							: NULL;
}

/* 32-bit code makes its socket calls through one, which has the true arguments in memory. */
static const char *unpack_socket_call(const struct fs_waits *waits, struct fs_system_call *call)
{
	static const char *const names[] = {
		[SYS_CONNECT] = "connect",   [SYS_ACCEPT] = "accept",	 [SYS_SEND] = "send",
		[SYS_RECV] = "recv",	     [SYS_SENDTO] = "sendto",	 [SYS_RECVFROM] = "recvfrom",
		[SYS_SENDMSG] = "sendmsg",   [SYS_RECVMSG] = "recvmsg",	 [SYS_ACCEPT4] = "accept4",
		[SYS_RECVMMSG] = "recvmmsg", [SYS_SENDMMSG] = "sendmmsg"
	};
	uint32_t arguments[3];
	const char *name = call->arguments[0] < FS_COUNT(names) ? names[call->arguments[0]] : NULL;
	if (!name || !fs_memory_read(&waits->memory, call->arguments[1], arguments, sizeof arguments))
		return NULL;
	*call = (struct fs_system_call){ call->number, { arguments[0], arguments[1], arguments[2] } };
	return name;
}

static const char *name_call(struct fs_waits *waits, struct fs_waiter *waiter)
{
	const char *name = fs_system_call_name((uint64_t)waiter->call.number, waits->is_32_bit);
	if (!name)
		return fs_arena_printf(waits->arena, "system call %ld", waiter->call.number);
	if (fs_equal(name, "restart_syscall"))
		return name_restarted(waits, waiter) ?: name;
	return fs_equal(name, "socketcall") ? unpack_socket_call(waits, &waiter->call) ?: name : name;
}

static struct fs_error *explain(struct fs_waits *waits, struct fs_waiter *waiter)
{
	struct fs_wait wait = { .waits = waits, .waiter = waiter, .call = name_call(waits, waiter) };
	FS_NEED(wait.call && FS_MESSAGE_NEW(waits->arena, waiter->wait, wait));
	for (size_t i = 0; i < FS_COUNT(kinds) && !wait.arguments; i++) {
		if (fnmatch(kinds[i].names, wait.call, FNM_EXTMATCH) != 0)
			continue;
		wait.arguments = waiter->call.arguments + kinds[i].first;
		kinds[i].describe(&wait);
	}
	FS_AUTO(buffer) struct fs_buffer text = wait.text;
	waiter->wait->system_call = wait.call;
	FS_NEED(!text.failed &&
		(waiter->wait->object = fs_text_clean(waits->arena, fs_buffer_text(&text), OBJECT_MAX)));
	return NULL;
}

struct fs_error *fs_waits_explain(struct fs_waits *waits, fs_notes *notes)
{
	for (struct fs_waiter *waiter = waits->waiters; waiter < waits->waiters + waits->count; waiter++) {
		struct fs_waiter **entry = fs_map_put(&waits->by_inner_tid, &waiter->inner_tid,
						      sizeof waiter->inner_tid, sizeof(void *), NULL);
		FS_NEED(entry);
		*entry = waiter;
	}
	for (size_t i = 0; i < waits->count; i++)
		if (waits->waiters[i].call.number >= 0)
			FS_TRY(explain(waits, &waits->waiters[i]));
	FS_TRY(fs_find_deadlocks(waits, notes));
	for (size_t i = 0; i < waits->count; i++)
		if (waits->waiters[i].owner)
			waits->waiters[i].wait->owner_tid = (uint32_t)waits->waiters[i].owner->thread->tid;
	return NULL;
}
