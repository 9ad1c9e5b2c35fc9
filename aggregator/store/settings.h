/* Where a store keeps its data. The texts outlive the store. */
#pragma once

#include "common/base/options.h"

#define FS_CACHED_STACKS 786432 /* by default */

struct fs_postgres_settings {
	const char *url; /* postgresql://USER@HOST:PORT/DATABASE?sslmode=verify-full, as libpq takes it */
	const char *password_file; /* may be NULL. It is read for each new connection. */
	const char *tls_ca; /* may be NULL. With it, TLS is required and the server's name is checked. */
};

struct fs_clickhouse_settings {
	struct fs_strings urls;	   /* http:// or https://, of any servers of the cluster */
	const char *cluster;	   /* its name in their remote_servers */
	const char *database;	   /* it is created if it is missing */
	const char *user;	   /* may be NULL */
	const char *password_file; /* may be NULL */
	const char *tls_ca;	   /* may be NULL, for the system's authorities */
};

/* Each store reads its own. */
struct fs_store_settings {
	const char *data_dir;
	uint64_t cached_stacks; /* how many IDs to keep in memory; 0 for FS_CACHED_STACKS */
	struct fs_postgres_settings postgres;
	struct fs_clickhouse_settings clickhouse;
};
