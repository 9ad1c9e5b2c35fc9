/*
 * Nearly all of a handshake is multiplying on the curve P-256, which Mbed TLS 2.28 does in portable C, and
 * with no table that lasts. A program that links this file has libcrypto do it, in constant time too. The
 * agent makes too few handshakes to give that library the memory.
 */
#include <dlfcn.h>
#include <mbedtls/ecp.h>
#include <openssl/ec.h>
#include <openssl/obj_mac.h>

#include "common/base/cleanup.h"

enum {
	SCALAR_SIZE = 32,
	POINT_SIZE = 1 + 2 * SCALAR_SIZE,
};

static __typeof__(mbedtls_ecp_mul_restartable) *original;
static EC_GROUP *curve; /* NULL if libcrypto has none to give */

static void prepare(void)
{
	original = dlsym(RTLD_NEXT, "mbedtls_ecp_mul_restartable");
	curve = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
}

struct operands {
	uint8_t bytes[POINT_SIZE];
	BN_CTX *scratch;
	BIGNUM *scalar;
	EC_POINT *point, *product;
};

static void fs_cleanup_operands(struct operands *operands)
{
	explicit_bzero(operands->bytes, sizeof operands->bytes);
	BN_CTX_free(operands->scratch);
	BN_clear_free(operands->scalar);
	EC_POINT_free(operands->point);
	EC_POINT_clear_free(operands->product);
}

static bool multiply(const mbedtls_ecp_group *group, mbedtls_ecp_point *out, const mbedtls_mpi *scalar,
		     const mbedtls_ecp_point *point)
{
	FS_AUTO(operands)
	struct operands own = { .scratch = BN_CTX_new(), BN_new(), EC_POINT_new(curve), EC_POINT_new(curve) };
	if (!own.scratch || !own.scalar || !own.point || !own.product)
		return false;
	BN_set_flags(own.scalar, BN_FLG_CONSTTIME);
	if (mbedtls_mpi_write_binary(scalar, own.bytes, SCALAR_SIZE) ||
	    !BN_bin2bn(own.bytes, SCALAR_SIZE, own.scalar))
		return false;
	size_t size = 0;
	bool is_done =
		mbedtls_ecp_point_cmp(point, &group->G) == 0
			? EC_POINT_mul(curve, own.product, own.scalar, NULL, NULL, own.scratch)
			: !mbedtls_ecp_point_write_binary(group, point, MBEDTLS_ECP_PF_UNCOMPRESSED, &size,
							  own.bytes, POINT_SIZE) &&
				  EC_POINT_oct2point(curve, own.point, own.bytes, size, own.scratch) &&
				  EC_POINT_mul(curve, own.product, NULL, own.point, own.scalar, own.scratch);
	return is_done &&
	       EC_POINT_point2oct(curve, own.product, POINT_CONVERSION_UNCOMPRESSED, own.bytes, POINT_SIZE,
				  own.scratch) == POINT_SIZE &&
	       !mbedtls_ecp_point_read_binary(group, out, own.bytes, POINT_SIZE);
}

/* Mbed TLS itself has the last word on all that is not plainly valid. */
__attribute__((visibility("default"))) int mbedtls_ecp_mul_restartable(
	mbedtls_ecp_group *grp, mbedtls_ecp_point *R, const mbedtls_mpi *m, const mbedtls_ecp_point *P,
	int (*f_rng)(void *, unsigned char *, size_t), void *p_rng, mbedtls_ecp_restart_ctx *rs_ctx)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare);
	if (!curve || rs_ctx || grp->id != MBEDTLS_ECP_DP_SECP256R1 || mbedtls_ecp_check_privkey(grp, m) ||
	    mbedtls_ecp_check_pubkey(grp, P))
		return original(grp, R, m, P, f_rng, p_rng, rs_ctx);
	return multiply(grp, R, m, P) ? 0 : MBEDTLS_ERR_ECP_ALLOC_FAILED;
}
