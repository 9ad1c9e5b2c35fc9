#include "aggregator/alert/http.h"

#include <curl/curl.h>

#include "common/base/file.h"
#include "common/base/text.h"

/* A send that is cut off is repeated after the restart, so one that is nearly done gets a moment. */
#define STOP_GRACE (2 * FS_SECOND)

enum {
	CONNECT_SECONDS = 10,
	TOTAL_SECONDS = 20,
	/* A debuginfod server is silent while it unpacks a package. */
	STALL_SECONDS = 90,
	STALL_BYTES_PER_SECOND = 1024,
	DOWNLOAD_SECONDS = 3600,
	HTTP_OK = 200,
};

struct fs_http {
	CURL *curl;
	char *host; /* curl's to free */
	const atomic_bool *stopping;
	int64_t give_up; /* set once stopping is seen */
};

/* NULL unless the URL is good. curl frees it. */
static char *host_of(const char *url)
{
	char *host = NULL;
	CURLU *parsed = curl_url();
	bool is_http = strncasecmp(url, "http://", strlen("http://")) == 0 ||
		       strncasecmp(url, "https://", strlen("https://")) == 0;
	if (parsed && is_http && !strstr(url, ",http") &&
	    curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK)
		curl_url_get(parsed, CURLUPART_HOST, &host, 0);
	curl_url_cleanup(parsed);
	return host;
}

struct fs_error *fs_http_check_url(const char *url)
{
	char *host = host_of(url);
	bool valid = host;
	curl_free(host);
	return valid ? NULL
		     : fs_error_remedy(fs_error_new(FS_USAGE, "the value is not an HTTP URL"),
				       "write http://HOST/PATH or https://HOST/PATH, once for each receiver");
}

// NOLINTNEXTLINE(readability-non-const-parameter): curl's signature
static size_t ignore_body(char *data FS_UNUSED, size_t size, size_t count, void *context FS_UNUSED)
{
	return size * count;
}

static int should_abort(void *context, curl_off_t to_receive FS_UNUSED, curl_off_t received FS_UNUSED,
			curl_off_t to_send FS_UNUSED, curl_off_t sent FS_UNUSED)
{
	struct fs_http *http = context;
	if (*http->stopping && !http->give_up)
		http->give_up = fs_clock_boot() + STOP_GRACE;
	return http->give_up && fs_clock_boot() > http->give_up;
}

static CURLcode configure(struct fs_http *http, const char *url)
{
	CURL *curl = http->curl;
	CURLcode result = curl_easy_setopt(curl, CURLOPT_URL, url);
	result = result ?: curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	result = result ?: curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	result = result ?: curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	result = result ?: curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TOTAL_SECONDS);
	result = result ?: curl_easy_setopt(curl, CURLOPT_USERAGENT, "fleetstack/" FS_VERSION);
	result = result ?: curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, ignore_body);
	result = result ?: curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
	result = result ?: curl_easy_setopt(curl, CURLOPT_XFERINFODATA, http);
	result = result ?: curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	/* On a kept connection that turns out dead, curl would quietly post again. */
	result = result ?: curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
	/* The proxy variables apply, but no proxy can reach our loopback. */
	if (fs_equal(http->host, "localhost") || fs_equal(http->host, "[::1]") ||
	    fs_starts_with(http->host, "127."))
		result = result ?: curl_easy_setopt(curl, CURLOPT_PROXY, "");
	return result;
}

struct fs_error *fs_http_open(const char *url, const atomic_bool *stopping, struct fs_http **ret)
{
	FS_TRY(fs_http_check_url(url));
	FS_AUTO(http) struct fs_http *http = calloc(1, sizeof *http);
	FS_NEED(http && (http->curl = curl_easy_init()) && (http->host = host_of(url)));
	http->stopping = stopping;
	CURLcode result = configure(http, url);
	if (result)
		return fs_error_new(FS_UNSUPPORTED, "set up libcurl: %s", curl_easy_strerror(result));
	*ret = fs_take(http);
	return NULL;
}

static CURLcode add_header(struct curl_slist **list, const char *header)
{
	struct curl_slist *longer = curl_slist_append(*list, header);
	*list = longer ?: *list;
	return longer ? CURLE_OK : CURLE_OUT_OF_MEMORY;
}

struct fs_error *fs_http_post(struct fs_http *http, const char *const *headers, const char *body,
			      struct fs_send_result *result)
{
	struct curl_slist *list = NULL;
	CURLcode code = add_header(&list, "Content-Type: application/json") ?: add_header(&list, "Expect:");
	for (; *headers; headers++)
		code = code ?: add_header(&list, *headers);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_HTTPHEADER, list);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_POSTFIELDS, body);
	long status = 0;
	curl_off_t retry_after = 0;
	if (!code) {
		code = curl_easy_perform(http->curl);
		curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
		curl_easy_getinfo(http->curl, CURLINFO_RETRY_AFTER, &retry_after);
	}
	curl_slist_free_all(list);
	if (status >= 200 && status < 300) /* even if the rest of the answer then broke off */
		return NULL;
	result->status = status;
	result->is_final = status == FS_HTTP_GONE;
	result->retry_after = FS_MIN(FS_MAX(retry_after, 0), FS_HOUR / FS_SECOND) * FS_SECOND;
	if (code)
		return fs_error_new(FS_UNAVAILABLE, "post to %s: %s", http->host, curl_easy_strerror(code));
	return fs_error_new(FS_UNAVAILABLE, "%s answered with status %ld", http->host, status);
}

struct fs_error *fs_http_post_json(struct fs_http *http, json_t *body, struct fs_send_result *result)
{
	FS_AUTO(free) char *text = json_dumps(body, JSON_COMPACT);
	json_decref(body);
	FS_NEED(text);
	return fs_http_post(http, (const char *const[]){ NULL }, text, result);
}

struct download {
	int fd;
	uint64_t size, max;
	struct fs_error *error;
};

// NOLINTNEXTLINE(readability-non-const-parameter): curl's signature
static size_t keep_body(char *data, size_t size, size_t count, void *context)
{
	struct download *download = context;
	download->size += size * count;
	download->error = download->size > download->max
				  ? fs_error_new(FS_LIMIT, "it is larger than %llu bytes",
						 (unsigned long long)download->max)
				  : fs_write_all(download->fd, data, size * count);
	return download->error ? 0 : size * count;
}

struct fs_error *fs_http_download(struct fs_http *http, int fd, uint64_t max, uint64_t *ret_size)
{
	struct download download = { .fd = fd, .max = max };
	CURLcode code = curl_easy_setopt(http->curl, CURLOPT_WRITEFUNCTION, keep_body);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_WRITEDATA, &download);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_FAILONERROR, 1L);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_TIMEOUT, (long)DOWNLOAD_SECONDS);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
	code = code ?: curl_easy_setopt(http->curl, CURLOPT_LOW_SPEED_LIMIT, (long)STALL_BYTES_PER_SECOND);
	code = code ?: curl_easy_perform(http->curl);
	long status = 0;
	curl_easy_getinfo(http->curl, CURLINFO_RESPONSE_CODE, &status);
	*ret_size = download.size;
	if (download.error)
		return download.error;
	if (status && status != HTTP_OK)
		return fs_error_new(status == FS_HTTP_NOT_FOUND ? FS_GONE : FS_UNAVAILABLE,
				    "%s answered with status %ld", http->host, status);
	return code ? fs_error_new(FS_UNAVAILABLE, "get from %s: %s", http->host, curl_easy_strerror(code))
		    : NULL;
}

void fs_http_close(struct fs_http *http)
{
	if (!http)
		return;
	curl_easy_cleanup(http->curl);
	curl_free(http->host);
	free(http);
}
