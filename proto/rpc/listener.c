#include "proto/rpc/listener.h"

#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/tls.h>
#include <sys/stat.h>

#include "common/base/array.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/rpc/address.h"
#include "proto/rpc/dial.h"
#include "proto/rpc/nng_shims.h"

enum {
	PROBES_BEFORE_REPLACING = 2
};

struct listener {
	const char *url, *probe_url;
	nng_listener handle;
	bool accepted; /* since the last check */
	unsigned unanswered;
	struct fs_dial *probe;
	nng_socket probe_socket;
};

struct fs_listeners {
	nng_socket socket;
	struct fs_tls_server *tls;
	nng_tls_config *probe_tls;
	struct fs_arena strings;
	pthread_mutex_t mutex; /* guards the array, `handle` and `accepted` against nng's threads */
	FS_ARRAY(struct listener) all;
};

static void on_accepted(nng_pipe pipe, nng_pipe_ev event FS_UNUSED, void *context)
{
	struct fs_listeners *listeners = context;
	int id = nng_listener_id(nng_pipe_listener(pipe));
	FS_LOCK(&listeners->mutex);
	FS_ARRAY_EACH(listener, &listeners->all)
		listener->accepted |= nng_listener_id(listener->handle) == id;
}

struct fs_error *fs_listeners_new(nng_socket socket, const struct fs_certificate *certificate,
				  struct fs_listeners **ret)
{
	struct fs_listeners *listeners = calloc(1, sizeof *listeners);
	FS_NEED(listeners);
	listeners->socket = socket;
	pthread_mutex_init(&listeners->mutex, NULL);
	/* A probe sends nothing, so it need not know who answers. */
	int result = nng_tls_config_alloc(&listeners->probe_tls, NNG_TLS_MODE_CLIENT);
	result = result ?: nng_tls_config_auth_mode(listeners->probe_tls, NNG_TLS_AUTH_MODE_NONE);
	struct fs_error *error =
		fs_tls_server_new(certificate, &listeners->tls)
			?: fs_nng_check(result
						?: nng_pipe_notify(socket, NNG_PIPE_EV_ADD_PRE, on_accepted,
								   listeners),
					"set up the listeners");
	if (error)
		fs_listeners_free(listeners);
	else
		*ret = listeners;
	return error;
}

struct fs_tls_server *fs_listeners_tls(struct fs_listeners *listeners)
{
	return listeners->tls;
}

static struct fs_error *listen_on(const struct fs_listeners *listeners, const char *url, nng_listener *ret)
{
	*ret = (nng_listener)NNG_LISTENER_INITIALIZER;
	/* nng deletes whatever it finds at the path, taking it for a stale socket. */
	struct stat status;
	bool is_ipc = fs_starts_with(url, "ipc://");
	if (is_ipc && lstat(url + strlen("ipc://"), &status) == 0 && !S_ISSOCK(status.st_mode))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "listen on %s: a file that is not a socket is there", url),
			"choose another path");
	int result = nng_listener_create(ret, listeners->socket, url);
	if (fs_address_is_tls(url))
		result = result
				 ?: nng_listener_set_ptr(*ret, NNG_OPT_TLS_CONFIG,
							 fs_tls_server_config(listeners->tls));
	/* Finds the agents that vanished without a word. */
	if (!is_ipc)
		result = result ?: nng_listener_set_bool(*ret, NNG_OPT_TCP_KEEPALIVE, true);
	result = result ?: nng_listener_start(*ret, 0);
	if (!result)
		return NULL;
	nng_listener_close(*ret);
	const char *remedy = is_ipc ? "give --listen a path in a directory that exists and is writable"
				    : "give --listen an address of this host";
	if (result == NNG_EADDRINUSE)
		remedy = "stop what listens there, or choose another --listen";
	return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "listen on %s: %s", url, nng_strerror(result)),
			       remedy);
}

/* Fixes the port, and finds an address at which this host reaches the listener. */
static struct fs_error *name_listener(struct fs_arena *strings, const char *url, struct listener *listener)
{
	int port = 0;
	if (nng_listener_get_int(listener->handle, NNG_OPT_TCP_BOUND_PORT, &port) != 0) {
		FS_NEED(listener->url = listener->probe_url = fs_arena_strdup(strings, url));
		return NULL;
	}
	const char *host = strstr(url, "://") + 3;
	FS_NEED(listener->url =
			fs_arena_printf(strings, "%.*s:%d", (int)(strrchr(url, ':') - url), url, port));
	listener->probe_url = listener->url;
	bool any = *host == ':' || *host == '*' || fs_starts_with(host, "0.0.0.0:");
	if (any || fs_starts_with(host, "[::]:"))
		FS_NEED(listener->probe_url = fs_arena_printf(strings, "%.*s%s:%d", (int)(host - url), url,
							      any ? "127.0.0.1" : "[::1]", port));
	return NULL;
}

struct fs_error *fs_listeners_add(struct fs_listeners *listeners, const char *url, const char **ret_bound)
{
	struct listener listener = { 0 };
	FS_TRY(listen_on(listeners, url, &listener.handle));
	FS_TRY(name_listener(&listeners->strings, url, &listener));
	FS_LOCK(&listeners->mutex);
	FS_NEED(fs_array_push(&listeners->all, listener));
	*ret_bound = listener.url;
	return NULL;
}

static void end_probe(struct listener *listener)
{
	if (listener->probe && fs_dial_end(fs_take(listener->probe)) == 0)
		nng_close(listener->probe_socket);
}

static void start_probe(const struct fs_listeners *listeners, struct listener *listener)
{
	nng_dialer dialer;
	if (nng_req0_open(&listener->probe_socket) != 0)
		return;
	int result = nng_dialer_create(&dialer, listener->probe_socket, listener->probe_url);
	if (fs_address_is_tls(listener->url))
		result = result ?: nng_dialer_set_ptr(dialer, NNG_OPT_TLS_CONFIG, listeners->probe_tls);
	listener->probe = result ? NULL : fs_dial_start(listener->probe_socket, dialer, NULL, NULL);
	if (!listener->probe)
		nng_close(listener->probe_socket);
}

static void replace(struct fs_listeners *listeners, struct listener *listener)
{
	nng_listener_close(listener->handle);
	nng_listener handle;
	if (fs_log_failure(FS_LOG_ERROR, "listener_lost", listen_on(listeners, listener->url, &handle)))
		return; /* the next check tries again */
	fs_log(FS_LOG_WARNING, "listener_replaced", "%s had stopped accepting connections", listener->url);
	FS_LOCK(&listeners->mutex);
	listener->handle = handle;
	listener->unanswered = 0;
}

static bool take_accepted(struct fs_listeners *listeners, struct listener *listener)
{
	FS_LOCK(&listeners->mutex);
	bool accepted = listener->accepted;
	listener->accepted = false;
	return accepted;
}

void fs_listeners_check(struct fs_listeners *listeners)
{
	FS_ARRAY_EACH(listener, &listeners->all) {
		/* A dead listener still greets, or refuses. One that does neither yet is only busy. */
		if (listener->probe && !fs_dial_has_finished(listener->probe))
			continue;
		bool accepted = take_accepted(listeners, listener);
		listener->unanswered = accepted ? 0 : listener->unanswered + !!listener->probe;
		end_probe(listener);
		if (listener->unanswered >= PROBES_BEFORE_REPLACING)
			replace(listeners, listener);
		else if (!accepted)
			start_probe(listeners, listener);
	}
}

void fs_listeners_free(struct fs_listeners *listeners)
{
	if (!listeners)
		return;
	FS_ARRAY_EACH(listener, &listeners->all)
		end_probe(listener);
	fs_tls_server_free(listeners->tls);
	if (listeners->probe_tls)
		nng_tls_config_free(listeners->probe_tls);
	fs_array_fini(&listeners->all);
	fs_arena_fini(&listeners->strings);
	free(listeners);
}
