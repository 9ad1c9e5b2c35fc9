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
/* 0 if there is none. */
enum fs_role fs_role_named(const char *name);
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

/* Whom to believe that it is the aggregator. Zeroed: the token file's authority, and FS_TLS_SERVER_NAME. */
struct fs_tls_settings {
	const char *ca;	  /* a file, FS_CA_SYSTEM or FS_CA_TOKEN */
	const char *name; /* by default, with a file or the system's store, the host of the URL */
};

#define FS_CA_SYSTEM "system"
#define FS_CA_TOKEN "token"

/* Sets the keys of what is given in a config file's text, with a path that does not depend on the working
 * directory. */
FS_MUST_CHECK struct fs_error *fs_tls_settings_write(const struct fs_tls_settings *tls,
						     struct fs_buffer *config);

/* The rows of --tls-ca and --tls-name, for settings with a struct fs_tls_settings at `field`. */
// clang-format off
#define FS_TLS_OPTIONS(settings, field) \
	{ .name = "tls-ca", .arg = "FILE", FS_OPTION_TEXT(settings, field.ca), \
	  .help = "Trust the authorities in this file, or with '" FS_CA_SYSTEM "' the system's (default '" \
		  FS_CA_TOKEN "', the one in the token file)" }, \
	{ .name = "tls-name", .arg = "NAME", FS_OPTION_TEXT(settings, field.name), .check = fs_tls_name_check, \
	  .help = "The name that the aggregator's certificate must have (default with --tls-ca the host " \
		  "in --server)" }
// clang-format on
FS_MUST_CHECK struct fs_error *fs_tls_name_check(const char *name);

struct fs_credentials {
	const char *token;
	const char *authority;	 /* PEM; NULL if there is only the token, which is enough without TLS */
	const char *server_name; /* NULL for the default */

	/* Where they came from, if that was fs_credentials_gather. */
	const char *token_file;
	struct fs_tls_settings tls;
	uint64_t stamp; /* of the files as they were then */
};

/* Reads a token file. The strings live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_credentials_load(struct fs_arena *arena, const char *path,
						   struct fs_credentials *ret);
/* Loads and checks all that is needed to call `url`, which may be a list. Likewise. */
FS_MUST_CHECK struct fs_error *fs_credentials_gather(struct fs_arena *arena, const char *token_file,
						     const struct fs_tls_settings *tls, const char *url,
						     struct fs_credentials *ret);
/* Sets `server_name` to the host of the one `url`, where that is the default. Likewise. */
FS_MUST_CHECK struct fs_error *fs_credentials_aim(struct fs_arena *arena, const char *url,
						  struct fs_credentials *credentials);
/* Differs from their `stamp` once a file that they were gathered from has been written or replaced. */
uint64_t fs_credentials_stamp(const struct fs_credentials *credentials);
FS_MUST_CHECK struct fs_error *fs_credentials_copy(struct fs_arena *arena,
						   const struct fs_credentials *credentials,
						   struct fs_credentials *ret);
/* Whether they prove and trust the same. */
bool fs_credentials_equal(const struct fs_credentials *a, const struct fs_credentials *b);
/* FS_MALFORMED if `url` needs TLS and the authority's certificate is missing or damaged. */
FS_MUST_CHECK struct fs_error *fs_credentials_check(const struct fs_credentials *credentials,
						    const char *url);
/* Durable, and mode 0600. */
FS_MUST_CHECK struct fs_error *fs_credentials_save(int dir, const char *name,
						   const struct fs_credentials *credentials);
