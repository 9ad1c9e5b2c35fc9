/*
 * One attempt to connect. Only a blocking dial tells why it failed, and closing its socket meanwhile can hang
 * nng 1.5.2 for ever. So it runs on a thread of its own, and one that takes too long is left to end by
 * itself.
 */
#pragma once

#include <nng/nng.h>

struct fs_dial;

/* Takes the socket, unless it returns NULL for want of memory. Any `on_finished` runs on the dial's thread.
 */
struct fs_dial *fs_dial_start(nng_socket socket, nng_dialer dialer, void (*on_finished)(void *context),
			      void *context);
bool fs_dial_has_finished(const struct fs_dial *dial);
/*
 * Frees the dial, and does not wait; `on_finished` does not run after it. If it returns 0, the socket is
 * connected and the caller's again. Else it returns an nng error, NNG_EAGAIN if the dial had not finished,
 * and the socket gets closed.
 */
int fs_dial_end(struct fs_dial *dial);
