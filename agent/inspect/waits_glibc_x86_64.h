/* glibc's locks, which programs embed and so never change, and the start of its record of a thread. */
#pragma once

#include "agent/target/memory.h"

enum {
	FS_MUTEX_TYPE = 3,
	FS_MUTEX_RECURSIVE = 1,
	FS_MUTEX_ROBUST = 16,
	FS_MUTEX_SHARED = 128,
	FS_MUTEX_ELISION = 256 | 512,

	FS_RWLOCK_PHASE_AT = 8,
	FS_RWLOCK_WRITERS_AT = 12,
	FS_RWLOCK_WRITTEN = 3, /* in `readers`: a writer has its turn, and has the lock */
	FS_RWLOCK_READER_SHIFT = 3,
};

struct fs_glibc_mutex {
	uint32_t lock, count, owner, users, kind;
};

struct fs_glibc_rwlock {
	uint32_t readers, writers, phase, writers_turn, padding[2], writer;
};

static inline bool fs_glibc_mutex_read(const struct fs_memory *memory, uint64_t address, bool is_32_bit,
				       struct fs_glibc_mutex *ret)
{
	if (!fs_memory_read(memory, address, ret, sizeof *ret))
		return false;
	if (is_32_bit)
		*ret = (struct fs_glibc_mutex){ ret->lock, ret->count, ret->owner, .users = ret->kind,
						.kind = ret->users };
	return true;
}

static inline bool fs_glibc_rwlock_read(const struct fs_memory *memory, uint64_t address, bool is_32_bit,
					struct fs_glibc_rwlock *ret)
{
	return fs_memory_read(memory, address, ret, sizeof *ret) &&
	       (!is_32_bit ||
		fs_memory_read(memory, address + sizeof *ret, &ret->writer, sizeof ret->writer));
}

/* Where a thread's record has its ID. The record's first and third words point at itself. */
static inline uint64_t fs_glibc_tid_offset(bool is_32_bit)
{
	return is_32_bit ? 0x68 : 0x2d0;
}
