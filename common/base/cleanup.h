/* Scope-bound release. Initialise a guarded variable where it is declared, and never jump past one. */
#pragma once

#include <dirent.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/macros.h"

#define FS_AUTO(kind) __attribute__((cleanup(fs_cleanup_##kind)))

/* Defines FS_AUTO(kind) for a `struct fs_<kind> *` whose `release` accepts NULL. */
#define FS_DEFINE_CLEANUP(kind, release)                                                                     \
	static inline void fs_cleanup_##kind(struct fs_##kind **guarded)                                     \
	{                                                                                                    \
		release(*guarded);                                                                           \
	}

/* Moves a pointer out of a variable, and leaves NULL there. */
#define fs_take(variable)                                                                                    \
	({                                                                                                   \
		__typeof__(variable) fs_taken = (variable);                                                  \
		(variable) = NULL;                                                                           \
		fs_taken;                                                                                    \
	})

static inline int fs_take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

/* Closes *fd unless it is negative, and leaves -1 there. */
static inline void fs_cleanup_fd(int *fd)
{
	if (*fd >= 0)
		close(fs_take_fd(fd));
}

static inline void fs_cleanup_free(void *guarded)
{
	free(*(void **)guarded);
}

static inline void fs_cleanup_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

static inline void fs_cleanup_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds `mutex` to the end of the scope. */
#define FS_LOCK(mutex)                                                                                       \
	FS_AUTO(unlock) FS_UNUSED pthread_mutex_t *fs_locked = (pthread_mutex_lock(mutex), (mutex))
