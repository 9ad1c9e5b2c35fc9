/* Tokens, their roles, and the token file: the token on the first line, then the CA's certificate. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buffer.h"

/* Stored: never renumber. */
enum fs_role {
	FS_ROLE_AGENT = 1,
	FS_ROLE_READER = 2,
	FS_ROLE_OPERATOR = 3,
};

const char *fs_role_name(enum fs_role role);
/* An operator may do what a reader may. Only an agent writes. */
bool fs_role_allows(enum fs_role held, enum fs_role needed);

enum {
	FS_TOKEN_TEXT_MAX = 80
};

/* What is stored in place of a token: its SHA-256. */
struct fs_token_digest {
	uint8_t bytes[32];
};

void fs_token_generate(enum fs_role role, char token[static FS_TOKEN_TEXT_MAX]);
struct fs_token_digest fs_token_digest(const char *token);

struct fs_credentials {
	const char *token;
	const char *authority; /* PEM; NULL if the file has only the token, which is enough without TLS */
};

/* The strings live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_credentials_load(struct fs_arena *arena, const char *path,
						   struct fs_credentials *ret);
/* FS_MALFORMED if `url` needs TLS and the authority's certificate is missing or damaged. */
FS_MUST_CHECK struct fs_error *fs_credentials_check(const struct fs_credentials *credentials,
						    const char *url);
/* Durable, and mode 0600. */
FS_MUST_CHECK struct fs_error *fs_credentials_save(int dir, const char *name,
						   const struct fs_credentials *credentials);
