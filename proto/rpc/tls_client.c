#include "proto/rpc/tls_client.h"

#include <mbedtls/ssl.h>
#include <sys/queue.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/rpc/authority.h"
#include "proto/rpc/nng_shims.h"
#include "proto/rpc/x509.h"

struct fs_tls_client {
	nng_tls_config *config;
	char *name;
	bool trusts_token_file;

	/* Under the mutex. */
	uintptr_t number; /* 0 until it is in the list */
	struct fs_error *fault;
	LIST_ENTRY(fs_tls_client) next;
};

/* A handshake may outlive its client, so it knows that only by a number. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, fs_tls_client) clients;
static uintptr_t last_number;

static const char *put_dates(const mbedtls_x509_crt *certificate, bool has_expired, struct fs_buffer *out)
{
	char edge[FS_TIME_TEXT_MAX], now[FS_TIME_TEXT_MAX];
	fs_format_time(fs_x509_time(has_expired ? &certificate->valid_to : &certificate->valid_from), edge);
	fs_buffer_printf(out, " %s %s, and this host's clock says %s",
			 has_expired ? "expired at" : "is not valid before", edge,
			 fs_format_time(fs_clock_wall(), now));
	return has_expired ? "renew it, or set this host's clock" : "set this host's clock";
}

/* Of several faults the gravest: what an unknown authority has signed says nothing. */
static struct fs_error *describe(const struct fs_tls_client *client, const mbedtls_x509_crt *certificate,
				 int depth, uint32_t flags)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	const char *remedy = "have it issued with SHA-256, and a key of ECDSA or of RSA with 2048 bits";
	fs_buffer_puts(&text, depth ? "the certificate of its authority " : "its certificate");
	if (depth)
		fs_x509_put_subject(&certificate->subject, &text);
	if (flags & MBEDTLS_X509_BADCERT_NOT_TRUSTED) {
		fs_buffer_puts(&text, " is signed by an unknown authority, ");
		fs_x509_put_subject(&certificate->issuer, &text);
		remedy = client->trusts_token_file
				 ? "use a token file of this aggregator, or name the authority with --tls-ca"
				 : "give --tls-ca that authority's certificate, and the aggregator its whole "
				   "chain";
	} else if (flags & (MBEDTLS_X509_BADCERT_EXPIRED | MBEDTLS_X509_BADCERT_FUTURE)) {
		remedy = put_dates(certificate, flags & MBEDTLS_X509_BADCERT_EXPIRED, &text);
	} else if (flags & MBEDTLS_X509_BADCERT_CN_MISMATCH) {
		fs_buffer_puts(&text, " is for ");
		fs_x509_put_names(certificate, &text);
		fs_buffer_printf(&text, ", and not for the name %s", client->name);
		remedy = "put one of its names into --server or --tls-name";
	} else {
		fs_buffer_puts(&text, " has too weak a key or signature");
	}
	const char *whose = client->trusts_token_file ? "this token's" : "the";
	return fs_error_remedy(fs_error_new(FS_UNAVAILABLE, "it did not prove to be %s aggregator: %s", whose,
					    fs_buffer_text(&text)),
			       remedy);
}

/* On nng's threads, for each certificate of the chain from the top. Mbed TLS refuses if any flag is left. */
static int on_verified(void *number, mbedtls_x509_crt *certificate, int depth, uint32_t *flags)
{
	FS_LOCK(&mutex);
	struct fs_tls_client *client = LIST_FIRST(&clients);
	while (client && client->number != (uintptr_t)number)
		client = LIST_NEXT(client, next);
	if (!client)
		return 0;
	if (depth == 0 && fs_x509_has_address(certificate, client->name))
		*flags &= ~(uint32_t)MBEDTLS_X509_BADCERT_CN_MISMATCH;
	if (*flags && !client->fault)
		client->fault = describe(client, certificate, depth, *flags);
	return 0;
}

/* One by one: nng refuses all if Mbed TLS cannot read one, as happens in a system's store. */
static struct fs_error *add_authorities(nng_tls_config *config, const char *pem)
{
	size_t count = 0;
	for (const char *end; (end = strstr(pem, FS_CERTIFICATE_END));) {
		end += strlen(FS_CERTIFICATE_END);
		FS_AUTO(free) char *one = strndup(pem, (size_t)(end - pem));
		FS_NEED(one);
		count += nng_tls_config_ca_chain(config, one, NULL) == 0;
		pem = end;
	}
	return count ? NULL
		     : fs_error_new(FS_MALFORMED, "set up TLS: no authority's certificate can be read");
}

struct fs_error *fs_tls_client_new(const struct fs_credentials *credentials, struct fs_tls_client **ret)
{
	FS_AUTO(tls_client) struct fs_tls_client *client = calloc(1, sizeof *client);
	FS_NEED(client && (client->name = strdup(credentials->server_name ?: FS_TLS_SERVER_NAME)));
	client->trusts_token_file = !credentials->tls.ca || fs_equal(credentials->tls.ca, FS_CA_TOKEN);
	mbedtls_ssl_config *engine = NULL;
	FS_TRY(fs_nng_tls_config(NNG_TLS_MODE_CLIENT, &client->config, &engine));
	FS_TRY(add_authorities(client->config, credentials->authority));
	/* Without a name, nng would accept any certificate that the authority has signed. */
	FS_TRY(fs_nng_check(nng_tls_config_server_name(client->config, client->name)
				    ?: nng_tls_config_auth_mode(client->config, NNG_TLS_AUTH_MODE_REQUIRED),
			    "set up TLS"));
	FS_LOCK(&mutex);
	client->number = ++last_number;
	LIST_INSERT_HEAD(&clients, client, next);
	mbedtls_ssl_conf_verify(engine, on_verified, (void *)client->number);
	*ret = fs_take(client);
	return NULL;
}

nng_tls_config *fs_tls_client_config(const struct fs_tls_client *client)
{
	return client->config;
}

struct fs_error *fs_tls_client_take_fault(struct fs_tls_client *client)
{
	FS_LOCK(&mutex);
	return fs_take(client->fault);
}

void fs_tls_client_free(struct fs_tls_client *client)
{
	if (!client)
		return;
	if (client->config)
		nng_tls_config_free(client->config);
	FS_LOCK(&mutex);
	if (client->number)
		LIST_REMOVE(client, next);
	fs_error_free(client->fault);
	free(client->name);
	free(client);
}
