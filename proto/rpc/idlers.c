#include "proto/rpc/idlers.h"

#include <stdbool.h>

struct fs_idler {
	struct fs_idler *earlier;
	pthread_cond_t woken;
	bool is_woken;
};

void fs_idlers_wait(struct fs_idlers *idlers, pthread_mutex_t *mutex)
{
	static __thread struct fs_idler self = { .woken = PTHREAD_COND_INITIALIZER };
	self.earlier = idlers->latest;
	self.is_woken = false;
	idlers->latest = &self;
	while (!self.is_woken)
		pthread_cond_wait(&self.woken, mutex);
}

void fs_idlers_wake_one(struct fs_idlers *idlers)
{
	struct fs_idler *idler = idlers->latest;
	if (!idler)
		return;
	idlers->latest = idler->earlier;
	idler->is_woken = true;
	pthread_cond_signal(&idler->woken);
}

void fs_idlers_wake_all(struct fs_idlers *idlers)
{
	while (idlers->latest)
		fs_idlers_wake_one(idlers);
}
