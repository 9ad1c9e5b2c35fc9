#include "proto/rpc/credentials.h"

#include <ctype.h>
#include <mbedtls/sha256.h>
#include <mbedtls/x509_crt.h>
#include <stdio.h>

#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "proto/rpc/address.h"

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
	if (!fs_address_is_tls(url))
		return NULL;
	const char *pem = credentials->authority ?: "";
	mbedtls_x509_crt certificate;
	mbedtls_x509_crt_init(&certificate);
	int result = mbedtls_x509_crt_parse(&certificate, (const uint8_t *)pem, strlen(pem) + 1);
	mbedtls_x509_crt_free(&certificate);
	if (result == 0)
		return NULL;
	return fs_error_remedy(
		fs_error_new(FS_MALFORMED, "the token file lacks the certificate that TLS needs"),
		"copy the whole .token file from the aggregator's data directory");
}

struct fs_error *fs_credentials_save(int dir, const char *name, const struct fs_credentials *credentials)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_printf(&text, "%s\n%s", credentials->token, credentials->authority);
	FS_TRY(fs_buffer_check(&text));
	return fs_file_replace(dir, name, text.data, text.size, true);
}
