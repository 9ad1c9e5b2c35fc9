/* A small read-only HTTP server over libmicrohttpd, on one thread of its own. */
#pragma once

#include "common/base/buffer.h"

enum fs_http_status {
	FS_STATUS_OK = 200,
	FS_STATUS_NOT_FOUND = 404,
	FS_STATUS_UNAVAILABLE = 503,
};

struct fs_http_answer {
	enum fs_http_status status;
	const char *type;
	struct fs_buffer body;
};

/* Answers a GET or HEAD. `out` comes as an empty plain text with the status 200. */
typedef void fs_http_handler(void *context, const char *path, struct fs_http_answer *out);

struct fs_http_server;

/* An option check: FS_USAGE unless it is ADDRESS:PORT, with an IP address or "localhost". */
FS_MUST_CHECK struct fs_error *fs_http_server_check(const char *address);
FS_MUST_CHECK struct fs_error *fs_http_server_open(const char *address, fs_http_handler *handle,
						   void *context, struct fs_http_server **ret);
/* The one that was asked for, or that the system chose for 0. */
unsigned fs_http_server_port(const struct fs_http_server *server);
void fs_http_server_close(struct fs_http_server *server); /* accepts NULL */
FS_DEFINE_CLEANUP(http_server, fs_http_server_close)
