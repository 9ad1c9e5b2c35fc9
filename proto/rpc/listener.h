/*
 * The listeners of one nng socket, and their watchdog. A peer that resets during the handshake can make an
 * nng 1.5.2 listener stop accepting for ever, so each is probed, and replaced if it has died. Not
 * thread-safe.
 */
#pragma once

#include <nng/nng.h>

#include "proto/rpc/tls_server.h"

struct fs_listeners;

/* Set NNG_OPT_RECVMAXSZ on the socket first. `certificate` serves the tls+tcp:// addresses. */
FS_MUST_CHECK struct fs_error *fs_listeners_new(nng_socket socket, const struct fs_certificate *certificate,
						struct fs_listeners **ret);
/* Lends their certificates, to be replaced. */
struct fs_tls_server *fs_listeners_tls(struct fs_listeners *listeners);
/* *ret_bound lends the URL, with the port that the system chose if it was 0. */
FS_MUST_CHECK struct fs_error *fs_listeners_add(struct fs_listeners *listeners, const char *url,
						const char **ret_bound);
/* Call every second or two. It replaces a listener that accepted nobody while two probes ran their course. */
void fs_listeners_check(struct fs_listeners *listeners);
/* Call after the socket is closed. Accepts NULL. */
void fs_listeners_free(struct fs_listeners *listeners);
