/*
 * A futex is only a word. It counts as one of the C library's locks if the library made the call, and the
 * call and all the fields around the word are as such a lock has them.
 */
#include <inttypes.h>
#include <linux/futex.h>

#include "agent/inspect/waits_glibc_x86_64.h"
#include "agent/inspect/waits_parts.h"
#include "common/base/text.h"

enum {
	CALLERS_MAX = 6,
	CONTENDED = 2,
	USERS_MAX = 1 << 22,
	TID_MAX = 1 << 22,
};

enum caller {
	OTHER,
	NAMELESS, /* code of the C library that has no symbol, or of a program that has the library in it */
	MUTEX,
	RWLOCK,
	CONDITION,
	SEMAPHORE,
	BARRIER,
	ONCE,
	INTERNAL,
};

static const struct {
	const char *functions[4];
	const char *object;
} callers[] = {
	[MUTEX] = { { "*pthread_mutex_*lock*", "mtx_*lock" }, "mutex" },
	[RWLOCK] = { { "*pthread_rwlock_*lock*" }, "read-write lock" },
	[CONDITION] = { { "*pthread_cond_*wait*", "cnd_*wait" }, "condition variable" },
	[SEMAPHORE] = { { "sem_*wait*", "__new_sem_wait*" }, "semaphore" },
	[BARRIER] = { { "*pthread_barrier_wait" }, "barrier" },
	[ONCE] = { { "*pthread_once*" }, "pthread_once" },
	[INTERNAL] = { { "__lll_lock_wait_private" }, "lock within the C library" },
};

struct futex {
	struct fs_wait *wait;
	const struct fs_memory *memory;
	bool is_32_bit, is_private;
	uint64_t address;
	uint32_t expected;
	enum caller caller;
};

static enum caller find_caller(struct fs_waits *waits, const struct fs_waiter *waiter)
{
	static const char *const libraries[] = { "libc.so*", "libc-*.so", "libpthread*", NULL };
	struct fs_walk *walk = &waits->walk;
	if (!waiter->thread->has_registers ||
	    fs_failed(fs_remains_walk_some(waits->remains, waiter->thread, CALLERS_MAX, walk)))
		return OTHER;
	const struct fs_site *leaf = NULL;
	FS_ARRAY_EACH(step, &walk->steps) {
		const struct fs_site *site = step->site;
		if (!site->module || (!leaf && fs_equal(site->module->name, "[vdso]")))
			continue;
		leaf = leaf ?: site;
		/* Beyond these lies whatever called the code that waits, or was interrupted by it. */
		if (site->module != leaf->module || site->frame->flags ||
		    fs_equal(site->frame->function, "syscall"))
			break;
		for (enum caller caller = MUTEX; caller < FS_COUNT(callers); caller++)
			if (fs_matches_any(callers[caller].functions, site->frame->function))
				return caller;
	}
	if (!leaf || fs_frame_is_named(leaf->frame))
		return OTHER;
	bool is_static = leaf->module == waits->remains->target.executable && leaf->module->elf &&
			 !leaf->module->elf->has_interpreter;
	return is_static || fs_matches_any(libraries, leaf->module->name) ? NAMELESS : OTHER;
}

static struct fs_waiter *find_thread(const struct futex *futex, uint32_t inner_tid)
{
	struct fs_waiter **entry =
		inner_tid ? fs_map_get(&futex->wait->waits->by_inner_tid, &inner_tid, sizeof(pid_t)) : NULL;
	return entry ? *entry : NULL;
}

static bool put_owned(const struct futex *futex, const char *kind, uint64_t address, uint32_t owner)
{
	struct fs_wait *wait = futex->wait;
	wait->waiter->owner = find_thread(futex, owner);
	fs_buffer_printf(&wait->text, "%s 0x%" PRIx64, kind, address);
	if (owner && !wait->waiter->owner)
		fs_buffer_printf(&wait->text, ", which records the owner %u: that is none of these threads",
				 owner);
	return true;
}

pid_t fs_waits_recorded_tid(const struct fs_memory *memory, uint64_t thread_pointer, bool is_32_bit)
{
	size_t word = fs_word_size(is_32_bit);
	uint64_t tid = fs_memory_word(memory, thread_pointer + fs_glibc_tid_offset(is_32_bit), sizeof(pid_t));
	bool is_record = thread_pointer && fs_memory_word(memory, thread_pointer, word) == thread_pointer &&
			 fs_memory_word(memory, thread_pointer + 2 * word, word) == thread_pointer;
	return is_record && tid <= TID_MAX ? (pid_t)tid : 0;
}

/* The kernel clears the ID in a thread's record when it ends. */
static bool put_join(const struct futex *futex)
{
	pid_t tid = fs_waits_recorded_tid(
		futex->memory, futex->address - fs_glibc_tid_offset(futex->is_32_bit), futex->is_32_bit);
	if (!tid || (uint32_t)tid != futex->expected)
		return false;
	futex->wait->waiter->owner = find_thread(futex, futex->expected);
	fs_buffer_puts(&futex->wait->text, "the end of a thread");
	return true;
}

static bool put_mutex(const struct futex *futex)
{
	struct fs_glibc_mutex mutex;
	if (!fs_glibc_mutex_read(futex->memory, futex->address, futex->is_32_bit, &mutex))
		return false;
	bool is_robust = mutex.kind & FS_MUTEX_ROBUST,
	     is_recursive = (mutex.kind & FS_MUTEX_TYPE) == FS_MUTEX_RECURSIVE;
	bool is_held =
		is_robust ? (futex->expected & FUTEX_WAITERS) && (mutex.lock & FUTEX_TID_MASK) == mutex.owner
			  : futex->expected == CONTENDED && mutex.lock && mutex.lock <= CONTENDED;
	bool is_sound =
		!(mutex.kind & ~(FS_MUTEX_TYPE | FS_MUTEX_ROBUST | FS_MUTEX_SHARED | FS_MUTEX_ELISION)) &&
		futex->is_private == !(mutex.kind & (FS_MUTEX_ROBUST | FS_MUTEX_SHARED)) &&
		(is_robust || is_recursive == (mutex.count > 0)) && mutex.users && mutex.users < USERS_MAX &&
		mutex.owner && mutex.owner <= TID_MAX;
	return is_held && is_sound && put_owned(futex, "mutex", futex->address, mutex.owner);
}

/* The word is at `offset` in the lock. The fields allow at most one offset. */
static bool put_rwlock(const struct futex *futex, uint64_t offset)
{
	struct fs_glibc_rwlock lock;
	uint64_t address = futex->address - offset;
	if (!fs_glibc_rwlock_read(futex->memory, address, futex->is_32_bit, &lock) || lock.padding[0] ||
	    lock.padding[1] || !(lock.writers_turn & 1) || lock.phase > 3 || lock.writers_turn > 3 ||
	    futex->expected != (offset == FS_RWLOCK_PHASE_AT ? lock.phase : lock.writers_turn))
		return false;
	if ((lock.readers & FS_RWLOCK_WRITTEN) == FS_RWLOCK_WRITTEN && (lock.phase & 1) && lock.writer &&
	    lock.writer <= TID_MAX)
		return put_owned(futex, "write-locked read-write lock", address, lock.writer);
	/* Nothing records who the readers are. */
	return futex->caller == RWLOCK && !(lock.phase & 1) && !lock.writer &&
	       lock.readers >> FS_RWLOCK_READER_SHIFT &&
	       put_owned(futex, "read-locked read-write lock", address, 0);
}

static bool put_lock(const struct futex *futex)
{
	enum caller caller = futex->caller;
	/* A condition variable takes its mutex back before it returns, and waits for that in another way. */
	bool is_plain_wait = (futex->wait->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
	if ((caller == MUTEX || caller == NAMELESS || (caller == CONDITION && is_plain_wait)) &&
	    put_mutex(futex))
		return true;
	return (caller == RWLOCK || caller == NAMELESS) &&
	       (put_rwlock(futex, FS_RWLOCK_PHASE_AT) || put_rwlock(futex, FS_RWLOCK_WRITERS_AT));
}

void fs_wait_futex(struct fs_wait *wait)
{
	struct fs_waits *waits = wait->waits;
	int operation = (int)wait->arguments[1], command = operation & FUTEX_CMD_MASK;
	struct futex futex = { wait,
			       &waits->now,
			       waits->is_32_bit,
			       operation & FUTEX_PRIVATE_FLAG,
			       wait->arguments[0],
			       (uint32_t)wait->arguments[2],
			       OTHER };
	wait->waiter->owner = NULL;
	if (command == FUTEX_LOCK_PI ||
	    command == FUTEX_LOCK_PI2) { /* the kernel itself takes this word for the owner */
		put_owned(&futex, "mutex", futex.address,
			  fs_memory_word(futex.memory, futex.address, sizeof(uint32_t)) & FUTEX_TID_MASK);
		return;
	}
	if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
		futex.caller = find_caller(waits, wait->waiter);
		if (put_join(&futex) || put_lock(&futex))
			return;
	}
	const char *object = callers[futex.caller].object;
	if (object)
		fs_buffer_printf(&wait->text, "a %s, at ", object);
	fs_buffer_printf(&wait->text, "0x%" PRIx64, futex.address);
}
