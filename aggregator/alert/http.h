/* POSTs JSON to one URL: HTTP and HTTPS only, with a time limit, and no redirects. For one thread. */
#pragma once

#include "aggregator/alert/notifier.h"

struct fs_http;

/* An option check. Its error does not repeat the URL, which may hold a credential. */
FS_MUST_CHECK struct fs_error *fs_http_check_url(const char *url);
FS_MUST_CHECK struct fs_error *fs_http_open(const char *url, const atomic_bool *stopping,
					    struct fs_http **ret);
/* `headers` is NULL-terminated. Only a 2xx status succeeds. */
FS_MUST_CHECK struct fs_error *fs_http_post(struct fs_http *http, const char *const *headers,
					    const char *body, struct fs_send_result *result);
void fs_http_close(struct fs_http *http); /* accepts NULL */
FS_DEFINE_CLEANUP(http, fs_http_close)
