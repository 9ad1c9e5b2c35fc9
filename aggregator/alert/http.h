/* POSTs JSON to one URL, or GETs it: HTTP and HTTPS only, with a time limit, and no redirects. For one
 * thread. */
#pragma once

#include <jansson.h>

#include "aggregator/alert/notifier.h"

enum {
	FS_HTTP_BAD_REQUEST = 400,
	FS_HTTP_FORBIDDEN = 403,
	FS_HTTP_NOT_FOUND = 404,
	FS_HTTP_GONE = 410,
	FS_HTTP_UNPROCESSABLE = 422,
	FS_HTTP_TOO_MANY_REQUESTS = 429,
};

struct fs_http;

/* An option check. Its error does not repeat the URL, which may hold a credential. */
FS_MUST_CHECK struct fs_error *fs_http_check_url(const char *url);
FS_MUST_CHECK struct fs_error *fs_http_open(const char *url, const atomic_bool *stopping,
					    struct fs_http **ret);
/* `headers` is NULL-terminated. Only a 2xx status succeeds. */
FS_MUST_CHECK struct fs_error *fs_http_post(struct fs_http *http, const char *const *headers,
					    const char *body, struct fs_send_result *result);
/* Consumes `body`, which is NULL if memory ran out. */
FS_MUST_CHECK struct fs_error *fs_http_post_json(struct fs_http *http, json_t *body,
						 struct fs_send_result *result);
/* Writes the body to `fd`, for as long as it keeps coming. FS_GONE: the status is 404. FS_LIMIT: it is over
 * `max` bytes. */
FS_MUST_CHECK struct fs_error *fs_http_download(struct fs_http *http, int fd, uint64_t max,
						uint64_t *ret_size);
void fs_http_close(struct fs_http *http); /* accepts NULL */
FS_DEFINE_CLEANUP(http, fs_http_close)
