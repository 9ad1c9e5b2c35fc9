/*
 * Works round faults and gaps of nng 1.5.2 by defining functions of libc, Mbed TLS and nng itself in the
 * executable, where they take the place of the libraries' for nng too. Calling fs_nng_start links them in.
 */
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "common/base/error.h"

/* Starts nng's threads, the first time. Comes before any other use of nng. Fails in a child forked since. */
FS_MUST_CHECK struct fs_error *fs_nng_start(void);
/* NULL if `result` is 0; else FS_UNAVAILABLE, or FS_NOMEM, with "doing: nng's words". */
FS_MUST_CHECK struct fs_error *fs_nng_check(int result, const char *doing);

struct mbedtls_ssl_config;
/*
 * As nng_tls_config_alloc, and lends the Mbed TLS settings inside it: nng can neither choose a certificate by
 * the name asked for, nor tell why it refused one. The caller frees *ret once it is set, also after an error.
 */
FS_MUST_CHECK struct fs_error *fs_nng_tls_config(nng_tls_mode mode, nng_tls_config **ret,
						 struct mbedtls_ssl_config **ret_engine);

/* In records.c, for nng_shims.c to call before main. */
void fs_nng_join_records(void);
