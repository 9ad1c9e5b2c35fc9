#include "proto/rpc/credentials.h"

#include <ctype.h>
#include <mbedtls/sha256.h>
#include <mbedtls/x509_crt.h>
#include <stdio.h>

#include "common/base/config.h"
#include "common/base/file.h"
#include "common/base/hash.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/rpc/address.h"
#include "proto/rpc/servers.h"

#define FILE_REMEDY "copy a .token file from the aggregator's data directory"

const char *fs_role_name(enum fs_role role)
{
	switch (role) {
	case FS_ROLE_AGENT:
		return "agent";
	case FS_ROLE_READER:
		return "reader";
	case FS_ROLE_OPERATOR:
		return "operator";
	}
	return "unknown";
}

enum fs_role fs_role_named(const char *name)
{
	for (enum fs_role role = FS_ROLE_AGENT; role <= FS_ROLE_OPERATOR; role++)
		if (fs_equal(name, fs_role_name(role)))
			return role;
	return 0;
}

bool fs_role_allows(enum fs_role held, enum fs_role needed)
{
	return held == needed || (held == FS_ROLE_OPERATOR && needed == FS_ROLE_READER);
}

void fs_token_generate(enum fs_role role, char token[static FS_TOKEN_TEXT_MAX])
{
	uint8_t secret[24];
	char digits[2 * sizeof secret + 1];
	fs_random_bytes(secret, sizeof secret);
	snprintf(token, FS_TOKEN_TEXT_MAX, "fleetstack_%s_%s", fs_role_name(role),
		 fs_text_hex(digits, secret, sizeof secret));
}

struct fs_token_digest fs_token_digest(const char *token)
{
	struct fs_token_digest digest = { 0 };
	mbedtls_sha256_ret((const uint8_t *)token, strlen(token), digest.bytes, 0);
	return digest;
}

static bool looks_like_token(const char *text)
{
	size_t length = 0;
	while (isgraph((unsigned char)text[length]))
		length++;
	return length && length < 256 && !text[length];
}

struct fs_error *fs_credentials_load(struct fs_arena *arena, const char *path, struct fs_credentials *ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_error *error = fs_file_read_text(path, 64 * FS_KIB, &text);
	if (error)
		return fs_error_remedy(fs_error_wrap(error, "read the token file"), FILE_REMEDY);

	/* Indenting, as a paste into YAML does it, would spoil the certificate. */
	FS_AUTO(buffer) struct fs_buffer authority = { 0 };
	const char *token = NULL;
	for (char *rest = (char *)text.data, *line; (line = fs_text_next_line(&rest));) {
		line = fs_text_trim(line);
		if (!*line || *line == '#')
			continue;
		if (token)
			fs_buffer_printf(&authority, "%s\n", line);
		else
			token = line;
	}
	if (!token || !looks_like_token(token))
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s does not start with a token", path),
				       FILE_REMEDY);
	FS_TRY(fs_buffer_check(&authority));
	*ret = (struct fs_credentials){ 0 };
	token += strspn(token, "\"'");
	FS_NEED(ret->token = fs_arena_copy(arena, token, strcspn(token, "\"'")));
	if (authority.size)
		FS_NEED(ret->authority = fs_arena_copy(arena, authority.data, authority.size));
	return NULL;
}

struct fs_error *fs_credentials_check(const struct fs_credentials *credentials, const char *url)
{
	if (!fs_servers_have_tls(url))
		return NULL;
	const char *pem = credentials->authority ?: "";
	mbedtls_x509_crt certificate;
	mbedtls_x509_crt_init(&certificate);
	int result = mbedtls_x509_crt_parse(&certificate, (const uint8_t *)pem, strlen(pem) + 1);
	mbedtls_x509_crt_free(&certificate);
	if (result >= 0) /* some were read, if not all */
		return NULL;
	if (credentials->tls.ca && !fs_equal(credentials->tls.ca, FS_CA_TOKEN))
		return fs_error_remedy(fs_error_new(FS_MALFORMED,
						    "--tls-ca %s has no certificate that can be read",
						    credentials->tls.ca),
				       "give it RSA or ECDSA certificates in PEM");
	return fs_error_remedy(
		fs_error_new(FS_MALFORMED, "the token file lacks the certificate that TLS needs"),
		"copy the whole .token file from the aggregator's data directory, or give --tls-ca");
}

struct fs_error *fs_tls_name_check(const char *name)
{
	if (looks_like_token(name) && !strpbrk(name, "/*"))
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE, "'%s' is not a server's name", name),
			       "give a DNS name or an IP address, with no port");
}

static bool has_file(const struct fs_tls_settings *tls)
{
	return tls->ca && !fs_equal(tls->ca, FS_CA_SYSTEM) && !fs_equal(tls->ca, FS_CA_TOKEN);
}

struct fs_error *fs_tls_settings_write(const struct fs_tls_settings *tls, struct fs_buffer *config)
{
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	FS_AUTO(free) char *here = has_file(tls) && *tls->ca != '/' ? getcwd(NULL, 0) : NULL;
	const char *ca = here ? fs_arena_printf(&arena, "%s/%s", here, tls->ca) : tls->ca;
	FS_NEED(ca || !here);
	FS_TRY(ca ? fs_config_set(config, "tls-ca", ca) : NULL);
	return tls->name ? fs_config_set(config, "tls-name", tls->name) : NULL;
}

/* NULL for the token file's. */
static const char *authority_path(const struct fs_tls_settings *tls)
{
	static const char *const stores[] = { "/etc/ssl/certs/ca-certificates.crt",
					      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
					      "/etc/ssl/cert.pem" };
	if (!tls->ca || !fs_equal(tls->ca, FS_CA_SYSTEM))
		return has_file(tls) ? tls->ca : NULL;
	const char *chosen = getenv("SSL_CERT_FILE");
	if (chosen && *chosen)
		return chosen;
	for (size_t i = 0; i < FS_COUNT(stores); i++)
		if (access(stores[i], F_OK) == 0)
			return stores[i];
	return stores[0];
}

/* What is not a regular file, such as a pipe, cannot be read again. */
uint64_t fs_credentials_stamp(const struct fs_credentials *credentials)
{
	const char *paths[] = { credentials->token_file, authority_path(&credentials->tls) };
	int64_t facts[FS_COUNT(paths)][4] = { 0 };
	for (size_t i = 0; i < FS_COUNT(paths); i++) {
		struct stat status;
		if (!paths[i] || stat(paths[i], &status) < 0)
			continue;
		if (!S_ISREG(status.st_mode))
			return credentials->stamp;
		memcpy(facts[i],
		       (int64_t[]){ (int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
				    status.st_ctim.tv_nsec },
		       sizeof facts[i]);
	}
	struct fs_hash hash = fs_hash_bytes(facts, sizeof facts);
	return credentials->token_file ? fs_hash_short(&hash) : credentials->stamp;
}

static struct fs_error *load_authorities(struct fs_arena *arena, const char *path, const char **ret)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_error *error = fs_file_read_text(path, 4 * FS_MIB, &text);
	if (error)
		return fs_error_remedy(fs_error_wrap(error, "read the authorities"),
				       "correct --tls-ca; for '" FS_CA_SYSTEM "', install ca-certificates");
	FS_NEED(*ret = fs_arena_strdup(arena, fs_buffer_text(&text)));
	return NULL;
}

struct fs_error *fs_credentials_gather(struct fs_arena *arena, const char *token_file,
				       const struct fs_tls_settings *tls, const char *url,
				       struct fs_credentials *ret)
{
	FS_AUTO(arena) struct fs_arena scratch = { 0 };
	struct fs_credentials found = { .token_file = token_file }, file = { 0 };
	if (fs_servers_have_tls(url))
		found.tls = *tls;
	found.stamp = fs_credentials_stamp(&found); /* first, so that a change meanwhile is noticed */
	FS_TRY(fs_credentials_load(&scratch, token_file, &file));
	found.token = file.token;
	found.authority = file.authority;
	found.server_name = found.tls.name;
	const char *path = authority_path(&found.tls);
	if (path)
		FS_TRY(load_authorities(&scratch, path, &found.authority));
	return fs_credentials_check(&found, url) ?: fs_credentials_copy(arena, &found, ret);
}

struct fs_error *fs_credentials_aim(struct fs_arena *arena, const char *url,
				    struct fs_credentials *credentials)
{
	if (!credentials->server_name && fs_address_is_tls(url) && authority_path(&credentials->tls))
		FS_NEED(credentials->server_name = fs_address_host(arena, url));
	return NULL;
}

struct fs_error *fs_credentials_copy(struct fs_arena *arena, const struct fs_credentials *credentials,
				     struct fs_credentials *ret)
{
	*ret = *credentials;
	const char **strings[] = { &ret->token,	     &ret->authority, &ret->server_name,
				   &ret->token_file, &ret->tls.ca,    &ret->tls.name };
	for (size_t i = 0; i < FS_COUNT(strings); i++)
		FS_NEED(!*strings[i] || (*strings[i] = fs_arena_strdup(arena, *strings[i])));
	return NULL;
}

bool fs_credentials_equal(const struct fs_credentials *a, const struct fs_credentials *b)
{
	return fs_equal(a->token, b->token) && fs_equal(a->authority ?: "", b->authority ?: "") &&
	       fs_equal(a->server_name ?: "", b->server_name ?: "") &&
	       !authority_path(&a->tls) == !authority_path(&b->tls);
}

struct fs_error *fs_credentials_save(int dir, const char *name, const struct fs_credentials *credentials)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_printf(&text, "%s\n%s", credentials->token, credentials->authority);
	FS_TRY(fs_buffer_check(&text));
	return fs_file_replace(dir, name, text.data, text.size, true);
}
