#include "proto/rpc/dial.h"

#include "common/base/cleanup.h"

struct fs_dial {
	nng_socket socket;
	nng_dialer dialer;
	void (*on_finished)(void *context);
	void *context;
	int result;
	bool one_has_left; /* of the thread and the caller; the second cleans up */
};

/* Not the dial's own, which its last user frees. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* True for the second to leave. */
static bool leave(struct fs_dial *dial, bool is_thread)
{
	FS_LOCK(&mutex);
	if (dial->one_has_left)
		return true;
	dial->one_has_left = true;
	if (is_thread && dial->on_finished)
		dial->on_finished(dial->context);
	return false;
}

static void *run(void *context)
{
	struct fs_dial *dial = context;
	dial->result = nng_dialer_start(dial->dialer, 0);
	if (leave(dial, true)) {
		nng_close(dial->socket);
		free(dial);
	}
	return NULL;
}

struct fs_dial *fs_dial_start(nng_socket socket, nng_dialer dialer, void (*on_finished)(void *context),
			      void *context)
{
	struct fs_dial *dial = malloc(sizeof *dial);
	if (!dial)
		return NULL;
	*dial = (struct fs_dial){
		.socket = socket, .dialer = dialer, .on_finished = on_finished, .context = context
	};
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, dial) != 0) {
		free(dial);
		return NULL;
	}
	pthread_detach(thread);
	return dial;
}

bool fs_dial_has_finished(const struct fs_dial *dial)
{
	FS_LOCK(&mutex);
	return dial->one_has_left;
}

int fs_dial_end(struct fs_dial *dial)
{
	if (!leave(dial, false))
		return NNG_EAGAIN;
	int result = dial->result;
	if (result)
		nng_close(dial->socket);
	free(dial);
	return result;
}
