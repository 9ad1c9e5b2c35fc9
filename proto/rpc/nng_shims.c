#include "proto/rpc/nng_shims.h"

#include <dlfcn.h>
#include <errno.h>
#include <mbedtls/ssl.h>
#include <nng/protocol/reqrep0/req.h>
#include <sys/socket.h>
#include <sys/syscall.h>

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
