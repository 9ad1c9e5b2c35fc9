#include "proto/rpc/nng_shims.h"

#include <dlfcn.h>
#include <errno.h>
#include <mbedtls/ssl.h>
#include <nng/protocol/reqrep0/req.h>
#include <nng/supplemental/tls/engine.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/base/text.h"

enum {
	NNG_CPUS_MAX = 2
};

static _Thread_local bool starting_nng;
static _Thread_local mbedtls_ssl_config *newest_engine;

/* nng reads EPIPE during a handshake as "this listener was closed", and never accepts again. */
__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t result = syscall(SYS_sendmsg, fd, message, flags);
	if (result < 0 && errno == EPIPE)
		errno = ECONNRESET;
	return result;
}

/* nng starts threads for each CPU, 87 in all on 64, and has no setting for it. */
__attribute__((visibility("default"), no_sanitize("address", "undefined"))) long sysconf(int name)
{
	long value = __sysconf(name);
	return name == _SC_NPROCESSORS_ONLN && starting_nng ? FS_MIN(value, NNG_CPUS_MAX) : value;
}

__attribute__((visibility("default"))) void mbedtls_ssl_config_init(mbedtls_ssl_config *conf)
{
	void (*original)(mbedtls_ssl_config *) = dlsym(RTLD_NEXT, "mbedtls_ssl_config_init");
	original(conf);
	newest_engine = conf;
}

struct fs_error *fs_nng_tls_config(nng_tls_mode mode, nng_tls_config **ret, mbedtls_ssl_config **ret_engine)
{
	newest_engine = NULL;
	FS_TRY(fs_nng_check(nng_tls_config_alloc(ret, mode), "set up TLS"));
	*ret_engine = newest_engine;
	if (newest_engine)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_UNSUPPORTED, "set up TLS: nng uses %s", nng_tls_engine_description()),
		"use an nng that is linked to the shared Mbed TLS, as Debian's is");
}

struct fs_error *fs_nng_start(void)
{
	static _Atomic pid_t starter;
	if (starter && starter != getpid())
		return fs_error_new(FS_UNSUPPORTED, "start nng: it cannot be used after a fork");
	starter = getpid();
	nng_socket socket;
	starting_nng = true;
	int result = nng_req0_open(&socket);
	starting_nng = false;
	return fs_nng_check(result ?: nng_close(socket), "start nng");
}

struct fs_error *fs_nng_check(int result, const char *doing)
{
	if (result == 0)
		return NULL;
	return fs_error_new(result == NNG_ENOMEM ? FS_NOMEM : FS_UNAVAILABLE, "%s: %s", doing,
			    nng_strerror(result));
}

static void (*original_stream_close)(nng_stream *stream);
static void (*original_stream_recv)(nng_stream *stream, nng_aio *aio);
static void (*original_stream_send)(nng_stream *stream, nng_aio *aio);
static int (*original_engine_recv)(void *connection, uint8_t *data, size_t *size);
static int (*original_engine_send)(void *connection, const uint8_t *data, size_t *size);
static bool is_old_nng;
static _Thread_local bool is_in_engine;

__attribute__((constructor)) static void find_originals(void)
{
	original_stream_close = dlsym(RTLD_NEXT, "nng_stream_close");
	original_stream_recv = dlsym(RTLD_NEXT, "nng_stream_recv");
	original_stream_send = dlsym(RTLD_NEXT, "nng_stream_send");
	original_engine_recv = dlsym(RTLD_NEXT, "nng_tls_engine_recv");
	original_engine_send = dlsym(RTLD_NEXT, "nng_tls_engine_send");
	fs_nng_join_records();
	is_old_nng = fs_starts_with(nng_version(), "1.5.");
}

/*
 * If a TLS connection breaks between two steps of nng's greeting, the next read never ends, which leaks the
 * connection, or fails as "closed", which the listener takes to mean itself. So closing marks the socket, by
 * clearing the option that nng sets on each, and a read of a marked one fails at once, as a fault of TLS.
 */
__attribute__((visibility("default"))) void nng_stream_close(nng_stream *stream)
{
	if (is_old_nng && stream)
		nng_stream_set_bool(stream, NNG_OPT_TCP_NODELAY, false);
	original_stream_close(stream);
}

/* In nng 1.5 the connection starts with its stream. */
static bool is_marked(void *connection)
{
	bool is_open = true;
	if (is_old_nng)
		nng_stream_get_bool(connection, NNG_OPT_TCP_NODELAY, &is_open);
	return !is_open;
}

__attribute__((visibility("default"))) int nng_tls_engine_recv(void *connection, uint8_t *data, size_t *size)
{
	is_in_engine = true;
	int result = original_engine_recv(connection, data, size);
	is_in_engine = false;
	return result && is_marked(connection) ? NNG_ECONNRESET : result;
}

/* A send that outgrows the buffer of a broken one never ends either, and no socket can be closed after that.
 */
__attribute__((visibility("default"))) int nng_tls_engine_send(void *connection, const uint8_t *data,
							       size_t *size)
{
	is_in_engine = true;
	int result = original_engine_send(connection, data, size);
	is_in_engine = false;
	return result && is_marked(connection) ? NNG_ECONNRESET : result;
}

/*
 * If a connection is closed between two parts of a message, nng drops the transfer of the second without a
 * word, and waits for it on the one thread that frees connections. Only that leaves this result, as the
 * caller holds the lock that a cancellation needs. The transfers of the TLS engine are dealt with above.
 */
static void end_if_dropped(nng_aio *aio)
{
	if (is_old_nng && !is_in_engine && nng_aio_result(aio) == NNG_ECANCELED)
		nng_aio_finish(aio, NNG_ECLOSED);
}

__attribute__((visibility("default"))) void nng_stream_recv(nng_stream *stream, nng_aio *aio)
{
	original_stream_recv(stream, aio);
	end_if_dropped(aio);
}

__attribute__((visibility("default"))) void nng_stream_send(nng_stream *stream, nng_aio *aio)
{
	original_stream_send(stream, aio);
	end_if_dropped(aio);
}
