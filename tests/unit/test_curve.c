/* libcrypto's multiplication on P-256, against that of Mbed TLS, whose place it takes. */
#include <dlfcn.h>
#include <mbedtls/ecp.h>

#include "common/base/random.h"
#include "tests/unit/support.h"

static int fill_random(void *context FS_UNUSED, unsigned char *out, size_t size)
{
	fs_random_bytes(out, size);
	return 0;
}

TEST(both_libraries_give_the_same_products_and_refuse_a_point_off_the_curve)
{
	__typeof__(mbedtls_ecp_mul_restartable) *original = dlsym(RTLD_NEXT, "mbedtls_ecp_mul_restartable");
	require(original && original != dlsym(RTLD_DEFAULT, "mbedtls_ecp_mul_restartable"));
	mbedtls_ecp_group group = { 0 };
	mbedtls_ecp_point ours = { 0 }, theirs = { 0 };
	mbedtls_mpi scalar = { 0 };
	require(mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_SECP256R1) == 0);
	for (int round = 0; round < 20; round++) {
		require(!(round < 4 ? mbedtls_mpi_lset(&scalar, 1 + round)
				    : mbedtls_ecp_gen_privkey(&group, &scalar, fill_random, NULL)));
		assert_int_equal(mbedtls_ecp_mul(&group, &ours, &scalar, round % 2 ? &ours : &group.G,
						 fill_random, NULL),
				 0);
		assert_int_equal(original(&group, &theirs, &scalar, round % 2 ? &theirs : &group.G,
					  fill_random, NULL, NULL),
				 0);
		assert_int_equal(mbedtls_ecp_point_cmp(&ours, &theirs), 0);
	}
	require(mbedtls_mpi_add_int(&theirs.Y, &theirs.Y, 1) == 0);
	assert_int_equal(mbedtls_ecp_mul(&group, &ours, &scalar, &theirs, fill_random, NULL),
			 MBEDTLS_ERR_ECP_INVALID_KEY);
	mbedtls_ecp_point_free(&ours);
	mbedtls_ecp_point_free(&theirs);
	mbedtls_mpi_free(&scalar);
	mbedtls_ecp_group_free(&group);
}

RUN_CASES(CASE(both_libraries_give_the_same_products_and_refuse_a_point_off_the_curve))
