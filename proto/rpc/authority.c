#include "proto/rpc/authority.h"

#include <mbedtls/error.h>
#include <mbedtls/x509_crt.h>
#include <stdio.h>

#include "common/base/random.h"

#define AUTHORITY_SUBJECT "CN=fleetstack authority"
/* No expiry, as RFC 5280 spells it: a host whose clock is wrong must still be able to report. */
#define VALID_FROM "19700101000000"
#define VALID_UNTIL "99991231235959"

struct signing {
	mbedtls_pk_context key, issuer_key;
	mbedtls_x509write_cert certificate;
	mbedtls_mpi serial;
};

static void fs_cleanup_signing(struct signing *signing)
{
	mbedtls_pk_free(&signing->key);
	mbedtls_pk_free(&signing->issuer_key);
	mbedtls_x509write_crt_free(&signing->certificate);
	mbedtls_mpi_free(&signing->serial);
}

static int fill_random(void *context FS_UNUSED, unsigned char *out, size_t size)
{
	fs_random_bytes(out, size);
	return 0;
}

static struct fs_error *check(int result)
{
	if (result == 0)
		return NULL;
	char text[160];
	mbedtls_strerror(result, text, sizeof text);
	return fs_error_new(FS_MALFORMED, "make a certificate: %s", text);
}

/* Without an `issuer`, the certificate is an authority's and signs itself. */
static struct fs_error *sign(struct fs_arena *arena, const struct fs_certificate *issuer, const char *subject,
			     struct fs_certificate *ret)
{
	FS_AUTO(signing) struct signing signing;
	mbedtls_x509write_cert *certificate = &signing.certificate;
	mbedtls_pk_init(&signing.key);
	mbedtls_pk_init(&signing.issuer_key);
	mbedtls_x509write_crt_init(certificate);
	mbedtls_mpi_init(&signing.serial);

	if (issuer)
		FS_TRY(check(mbedtls_pk_parse_key(&signing.issuer_key, (const uint8_t *)issuer->key,
						  strlen(issuer->key) + 1, NULL, 0)));
	FS_TRY(check(mbedtls_pk_setup(&signing.key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY))));
	FS_TRY(check(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(signing.key), fill_random,
					 NULL)));
	FS_TRY(check(mbedtls_mpi_fill_random(&signing.serial, 16, fill_random, NULL)));

	mbedtls_x509write_crt_set_md_alg(certificate, MBEDTLS_MD_SHA256);
	mbedtls_x509write_crt_set_subject_key(certificate, &signing.key);
	mbedtls_x509write_crt_set_issuer_key(certificate, issuer ? &signing.issuer_key : &signing.key);
	FS_TRY(check(mbedtls_x509write_crt_set_serial(certificate, &signing.serial)));
	FS_TRY(check(mbedtls_x509write_crt_set_subject_name(certificate, subject)));
	FS_TRY(check(mbedtls_x509write_crt_set_issuer_name(certificate, AUTHORITY_SUBJECT)));
	FS_TRY(check(mbedtls_x509write_crt_set_validity(certificate, VALID_FROM, VALID_UNTIL)));
	FS_TRY(check(mbedtls_x509write_crt_set_basic_constraints(certificate, !issuer, issuer ? -1 : 0)));
	FS_TRY(check(mbedtls_x509write_crt_set_key_usage(
		certificate, issuer ? MBEDTLS_X509_KU_DIGITAL_SIGNATURE : MBEDTLS_X509_KU_KEY_CERT_SIGN)));

	unsigned char pem[2048];
	FS_TRY(check(mbedtls_x509write_crt_pem(certificate, pem, sizeof pem, fill_random, NULL)));
	FS_NEED(ret->certificate = fs_arena_strdup(arena, (char *)pem));
	FS_TRY(check(mbedtls_pk_write_key_pem(&signing.key, pem, sizeof pem)));
	FS_NEED(ret->key = fs_arena_strdup(arena, (char *)pem));
	return NULL;
}

struct fs_error *fs_authority_create(struct fs_arena *arena, struct fs_certificate *ret)
{
	return sign(arena, NULL, AUTHORITY_SUBJECT, ret);
}

struct fs_error *fs_authority_issue(struct fs_arena *arena, const struct fs_certificate *authority,
				    const char *name, struct fs_certificate *ret)
{
	const char *subject = fs_arena_printf(arena, "CN=%s", name);
	FS_NEED(subject);
	return sign(arena, authority, subject, ret);
}
