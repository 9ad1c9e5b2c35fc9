#include "proto/rpc/tls_server.h"

#include <mbedtls/error.h>
#include <mbedtls/oid.h>
#include <mbedtls/ssl.h>

#include "common/base/text.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/x509.h"

/* A handshake borrows one and never tells when it is done, so each stays until the server is freed. */
struct fs_identity {
	mbedtls_x509_crt chain;
	mbedtls_pk_context key;
	mbedtls_ssl_config holder; /* of the list of certificates that this one has displaced */
	struct fs_identity *older;
};

struct fs_tls_server {
	nng_tls_config *config;
	mbedtls_ssl_config *engine;
	struct fs_identity *newest;
	struct fs_identity *_Atomic generated;
	_Atomic bool generated_is_hidden; /* by the operator's, which has its name */
	bool has_operators;
};

static void identity_free(struct fs_identity *identity)
{
	if (!identity)
		return;
	mbedtls_ssl_config_free(&identity->holder);
	mbedtls_pk_free(&identity->key);
	mbedtls_x509_crt_free(&identity->chain);
	free(identity);
}
FS_DEFINE_CLEANUP(identity, identity_free)

static struct fs_error *unusable(int result, const char *what, const char *remedy)
{
	char text[160];
	mbedtls_strerror(result, text, sizeof text);
	return fs_error_remedy(
		fs_error_new(FS_MALFORMED, "%s%s%s", what, result < 0 ? ": " : "", result < 0 ? text : ""),
		remedy);
}

static struct fs_error *identity_new(const struct fs_certificate *pair, struct fs_identity **ret)
{
	FS_AUTO(identity) struct fs_identity *identity = calloc(1, sizeof *identity);
	FS_NEED(identity);
	mbedtls_x509_crt_init(&identity->chain);
	mbedtls_pk_init(&identity->key);
	mbedtls_ssl_config_init(&identity->holder);
	int result = mbedtls_x509_crt_parse(&identity->chain, (const uint8_t *)pair->certificate,
					    strlen(pair->certificate) + 1);
	if (result)
		return unusable(result, "a certificate cannot be read",
				"give RSA or ECDSA certificates in PEM");
	result = mbedtls_pk_parse_key(&identity->key, (const uint8_t *)pair->key, strlen(pair->key) + 1, NULL,
				      0);
	if (result)
		return unusable(result, "the key cannot be read",
				"give an RSA or ECDSA key in PEM, with no passphrase");
	if (mbedtls_pk_check_pair(&identity->chain.pk, &identity->key))
		return unusable(0, "the key is not the certificate's",
				"give its own key, and put the server's certificate first in the chain");
	if (mbedtls_x509_crt_check_extended_key_usage(&identity->chain, MBEDTLS_OID_SERVER_AUTH,
						      MBEDTLS_OID_SIZE(MBEDTLS_OID_SERVER_AUTH)))
		return unusable(0, "the certificate is not for servers",
				"have it issued with the usage serverAuth");
	*ret = fs_take(identity);
	return NULL;
}

static bool has_generated_name(struct fs_identity *identity)
{
	uint32_t flags = 0;
	int result =
		mbedtls_x509_crt_verify(&identity->chain, NULL, NULL, FS_TLS_SERVER_NAME, &flags, NULL, NULL);
	return !result || !(flags & MBEDTLS_X509_BADCERT_CN_MISMATCH);
}

struct fs_error *fs_certificate_examine(const struct fs_certificate *certificate,
					struct fs_certificate_facts *ret)
{
	FS_AUTO(identity) struct fs_identity *identity = NULL;
	FS_TRY(identity_new(certificate, &identity));
	*ret = (struct fs_certificate_facts){ fs_x509_time(&identity->chain.valid_from),
					      fs_x509_time(&identity->chain.valid_to),
					      has_generated_name(identity) };
	return NULL;
}

/* On nng's threads. A caller that is given nothing here gets the default. */
static int on_server_name(void *context, mbedtls_ssl_context *connection, const uint8_t *name, size_t size)
{
	struct fs_tls_server *server = context;
	struct fs_identity *identity = server->generated;
	if (server->generated_is_hidden || size != strlen(FS_TLS_SERVER_NAME) ||
	    memcmp(name, FS_TLS_SERVER_NAME, size) != 0)
		return 0;
	return mbedtls_ssl_set_hs_own_cert(connection, &identity->chain, &identity->key);
}

static struct fs_error *add(struct fs_tls_server *server, const struct fs_certificate *certificate,
			    bool as_default)
{
	FS_AUTO(identity) struct fs_identity *identity = NULL;
	FS_TRY(identity_new(certificate, &identity));
	FS_NEED(identity);
	if (as_default) {
		/* Mbed TLS can only add to a list of certificates, so the lists change places. */
		FS_NEED(mbedtls_ssl_conf_own_cert(&identity->holder, &identity->chain, &identity->key) == 0);
		identity->holder.key_cert = __atomic_exchange_n(&server->engine->key_cert,
								identity->holder.key_cert, __ATOMIC_SEQ_CST);
	}
	identity->older = server->newest;
	server->newest = fs_take(identity);
	return NULL;
}

struct fs_error *fs_tls_server_set_generated(struct fs_tls_server *server,
					     const struct fs_certificate *certificate)
{
	FS_TRY(add(server, certificate, !server->has_operators));
	server->generated = server->newest;
	return NULL;
}

struct fs_error *fs_tls_server_set_operators(struct fs_tls_server *server,
					     const struct fs_certificate *certificate)
{
	FS_TRY(add(server, certificate, true));
	server->has_operators = true;
	server->generated_is_hidden = has_generated_name(server->newest);
	return NULL;
}

struct fs_error *fs_tls_server_new(const struct fs_certificate *certificate, struct fs_tls_server **ret)
{
	struct fs_tls_server *server = calloc(1, sizeof *server);
	FS_NEED(server);
	struct fs_error *error = fs_nng_tls_config(NNG_TLS_MODE_SERVER, &server->config, &server->engine)
					 ?: fs_tls_server_set_generated(server, certificate);
	if (error) {
		fs_tls_server_free(server);
		return error;
	}
	/* By default the dearest comes first, which a fleet that reconnects at once cannot afford. */
	static const mbedtls_ecp_group_id curves[] = { MBEDTLS_ECP_DP_SECP256R1, MBEDTLS_ECP_DP_CURVE25519,
						       MBEDTLS_ECP_DP_SECP384R1, MBEDTLS_ECP_DP_SECP521R1,
						       MBEDTLS_ECP_DP_NONE };
	mbedtls_ssl_conf_curves(server->engine, curves);
	mbedtls_ssl_conf_sni(server->engine, on_server_name, server);
	*ret = server;
	return NULL;
}

nng_tls_config *fs_tls_server_config(const struct fs_tls_server *server)
{
	return server->config;
}

void fs_tls_server_free(struct fs_tls_server *server)
{
	if (!server)
		return;
	if (server->config)
		nng_tls_config_free(server->config);
	for (struct fs_identity *identity = server->newest, *older; identity; identity = older) {
		older = identity->older;
		identity_free(identity);
	}
	free(server);
}
