/*
 * nng writes a message's length, its ID and its body as three TLS records, each with its own 21 bytes, its
 * own packet and a turn of nng's threads at both ends. This holds the first two back, to go with the body. As
 * in nng_shims.c, it defines functions of Mbed TLS in the executable.
 */
#include <dlfcn.h>
#include <endian.h>
#include <mbedtls/ssl.h>

#include "common/base/cleanup.h"
#include "proto/rpc/nng_shims.h"

#define JOINED_MAX (8 * FS_KIB)

enum {
	LENGTH_SIZE = 8,
	ID_SIZE = 4,
};

/* It hangs where DTLS would keep its timer. */
struct framing {
	uint64_t left; /* of the greeting or the message under way, without what is held */
	uint8_t head[LENGTH_SIZE + ID_SIZE];
	size_t held;
};

static __typeof__(mbedtls_ssl_write) *original_write;
static __typeof__(mbedtls_ssl_free) *original_free;

void fs_nng_join_records(void)
{
	original_write = dlsym(RTLD_NEXT, "mbedtls_ssl_write");
	original_free = dlsym(RTLD_NEXT, "mbedtls_ssl_free");
}

static int write_joined(mbedtls_ssl_context *ssl, struct framing *framing, const uint8_t *data, size_t size)
{
	/* After "try again" it must be given the same, and so it is. */
	uint8_t joined[JOINED_MAX];
	size = FS_MIN(size, sizeof joined - framing->held);
	memcpy(mempcpy(joined, framing->head, framing->held), data, size);
	int result = original_write(ssl, joined, framing->held + size);
	if (result <= 0)
		return result;
	result -= (int)framing->held; /* no record is smaller than 512 bytes */
	framing->held = 0;
	return result;
}

__attribute__((visibility("default"))) int mbedtls_ssl_write(mbedtls_ssl_context *ssl,
							     const unsigned char *buf, size_t len)
{
	struct framing *framing = ssl->p_timer;
	if (!framing) {
		if (!(framing = ssl->p_timer = calloc(1, sizeof *framing)))
			return MBEDTLS_ERR_SSL_ALLOC_FAILED;
		framing->left = LENGTH_SIZE;
	}
	bool is_length = !framing->left && len == LENGTH_SIZE;
	if (is_length) {
		memcpy(&framing->left, buf, LENGTH_SIZE);
		framing->left = be64toh(framing->left) + LENGTH_SIZE;
	}
	int result = (int)len;
	if (framing->left > len && (is_length || (framing->held == LENGTH_SIZE && len == ID_SIZE))) {
		memcpy(framing->head + framing->held, buf, len);
		framing->held += len;
	} else {
		result = framing->held ? write_joined(ssl, framing, buf, len) : original_write(ssl, buf, len);
	}
	/* Writes of any other shape make this wrap round, and nothing is held again. */
	framing->left -= (uint64_t)FS_MAX(result, 0);
	return result;
}

__attribute__((visibility("default"))) void mbedtls_ssl_free(mbedtls_ssl_context *ssl)
{
	if (ssl)
		free(fs_take(ssl->p_timer));
	original_free(ssl);
}
