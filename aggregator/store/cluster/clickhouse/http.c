#include "aggregator/store/cluster/clickhouse/http.h"

#include <curl/curl.h>
#include <inttypes.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/meter.h"
#include "common/base/text.h"

#define USUAL_PATIENCE (30 * FS_SECOND)

enum {
	CONNECT_MS = 3000,
	IDLE_SECONDS = 2, /* a server keeps a connection for three */
	IDLE_MAX = 8,
	HTTP_OK = 200,
	COMPLAINT_MAX = 400,
	PASSWORD_MAX = 4096,
};

struct fs_ch_http {
	const struct fs_clickhouse_settings *settings;
	const char *url;
	pthread_mutex_t mutex;
	CURL *idle[IDLE_MAX];
	size_t idle_count;
};

static bool has_part(CURLU *url, CURLUPart which, const char *but)
{
	char *part = NULL;
	bool has = curl_url_get(url, which, &part, 0) == CURLUE_OK && !fs_equal(part, but);
	curl_free(part);
	return has;
}

/* Errors show the URL, so it may hold no password. */
static bool is_bare(const char *text)
{
	CURLU *url = curl_url();
	bool bare = url && (fs_starts_with(text, "http://") || fs_starts_with(text, "https://")) &&
		    !strpbrk(text, "@?#") && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
		    !has_part(url, CURLUPART_PATH, "/");
	curl_url_cleanup(url);
	return bare;
}

struct fs_error *fs_ch_http_open(const struct fs_clickhouse_settings *settings, const char *url,
				 struct fs_ch_http **ret)
{
	if (!is_bare(url))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "a value of --clickhouse is not a server's URL"),
			"write https://HOST:PORT, and give the user and the password apart");
	if (settings->tls_ca && !fs_starts_with(url, "https://"))
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "--clickhouse-tls-ca is set, but %s has no TLS", url),
			"write https://, and the server's https_port");
	FS_NEED(*ret = calloc(1, sizeof **ret));
	**ret = (struct fs_ch_http){ .settings = settings, .url = url, .mutex = PTHREAD_MUTEX_INITIALIZER };
	return NULL;
}

void fs_ch_http_close(struct fs_ch_http *http)
{
	while (http && http->idle_count)
		curl_easy_cleanup(http->idle[--http->idle_count]);
	free(http);
}

struct exchange {
	struct fs_ch_http *http;
	CURL *curl;
	curl_mime *form;
	struct curl_slist *headers;
	struct fs_buffer url, password, spare_answer;
	char detail[CURL_ERROR_SIZE];
};

static CURL *take_handle(struct fs_ch_http *http)
{
	FS_LOCK(&http->mutex);
	return http->idle_count ? http->idle[--http->idle_count] : curl_easy_init();
}

static void fs_cleanup_exchange(struct exchange *exchange)
{
	struct fs_ch_http *http = exchange->http;
	if (exchange->curl)
		curl_easy_reset(exchange->curl); /* which keeps its connection */
	curl_mime_free(exchange->form);
	curl_slist_free_all(exchange->headers);
	fs_buffer_fini(&exchange->url);
	fs_buffer_fini(&exchange->password);
	fs_buffer_fini(&exchange->spare_answer);
	FS_LOCK(&http->mutex);
	if (exchange->curl && http->idle_count < IDLE_MAX)
		http->idle[http->idle_count++] = exchange->curl;
	else
		curl_easy_cleanup(exchange->curl);
}

static void put_parameter(struct fs_buffer *url, const char *name, const char *value)
{
	char *escaped = curl_easy_escape(NULL, value, 0);
	url->failed |= !escaped;
	fs_buffer_printf(url, "&%s=%s", name, escaped ?: "");
	curl_free(escaped);
}

/* Without wait_end_of_query, an error could follow a status of success and half of the rows. */
static struct fs_error *write_url(struct exchange *exchange, const struct fs_ch_request *request,
				  int64_t patience)
{
	struct fs_buffer *url = &exchange->url;
	const struct fs_ch_http *http = exchange->http;
	fs_buffer_printf(url,
			 "%s%s?default_format=RowBinary&wait_end_of_query=1&buffer_size=134217728"
			 "&max_execution_time=%" PRId64 "%s",
			 http->url, fs_ends_with(http->url, "/") ? "" : "/", patience / FS_SECOND + 2,
			 request->settings ?: "");
	if (!request->needs_no_database)
		put_parameter(url, "database", http->settings->database);
	for (size_t i = 0; i < FS_COUNT(request->lists) && request->lists[i].name; i++)
		fs_buffer_printf(url, "&%s_format=RowBinary&%s_structure=number+UInt64",
				 request->lists[i].name, request->lists[i].name);
	if (request->rows || request->lists[0].name)
		put_parameter(url, "query", request->sql);
	return fs_buffer_check(url);
}

/* Each time, so that a new one needs no restart. */
static struct fs_error *read_password(struct exchange *exchange)
{
	const char *path = exchange->http->settings->password_file;
	struct fs_error *error = path ? fs_file_read_text(path, PASSWORD_MAX, &exchange->password) : NULL;
	if (error && error != &fs_error_nomem) {
		error->code = FS_UNAVAILABLE;
		return fs_error_remedy(fs_error_wrap(error, "read the password for ClickHouse"),
				       "check --clickhouse-password-file");
	}
	fs_buffer_truncate(&exchange->password, strcspn(fs_buffer_text(&exchange->password), "\n"));
	return error;
}

// NOLINTNEXTLINE(readability-non-const-parameter): curl's signature
static size_t keep_answer(char *data, size_t size, size_t count, void *context)
{
	struct fs_buffer *answer = context;
	fs_buffer_append(answer, data, size * count);
	return answer->failed ? 0 : size * count;
}

static int is_given_up(void *context FS_UNUSED, curl_off_t to_receive FS_UNUSED,
		       curl_off_t received FS_UNUSED, curl_off_t to_send FS_UNUSED, curl_off_t sent FS_UNUSED)
{
	return !fs_meter_check();
}

static CURLcode attach_body(struct exchange *exchange, const struct fs_ch_request *request)
{
	CURL *curl = exchange->curl;
	if (!request->lists[0].name) {
		const char *body = request->rows ? fs_buffer_text(request->rows) : request->sql;
		size_t size = request->rows ? request->rows->size : strlen(body);
		return curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size)
			       ?: curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body);
	}
	CURLcode code = (exchange->form = curl_mime_init(curl)) ? CURLE_OK : CURLE_OUT_OF_MEMORY;
	for (size_t i = 0; !code && i < FS_COUNT(request->lists) && request->lists[i].name; i++) {
		const struct fs_ch_list *list = &request->lists[i];
		curl_mimepart *part = curl_mime_addpart(exchange->form);
		code = curl_mime_name(part, list->name) ?: curl_mime_filename(part, list->name);
		code = code
			       ?: curl_mime_data(part, (const char *)list->numbers->items ?: "",
						 list->numbers->count * sizeof(uint64_t));
	}
	return code ?: curl_easy_setopt(curl, CURLOPT_MIMEPOST, exchange->form);
}

static CURLcode perform(struct exchange *exchange, const struct fs_ch_request *request, int64_t patience,
			struct fs_buffer *answer)
{
	CURL *curl = exchange->curl;
	const struct fs_clickhouse_settings *settings = exchange->http->settings;
	CURLcode code = curl_easy_setopt(curl, CURLOPT_URL, fs_buffer_text(&exchange->url));
	code = code ?: curl_easy_setopt(curl, CURLOPT_PROXY, "");
	code = code ?: curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	code = code ?: curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->detail);
	code = code ?: curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
	code = code ?: curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(patience / FS_MILLISECOND + 1));
	code = code ?: curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, (long)IDLE_SECONDS);
	code = code ?: curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * FS_KIB));
	code = code ?: curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
	code = code ?: curl_easy_setopt(curl, CURLOPT_USERNAME, settings->user ?: "default");
	code = code ?: curl_easy_setopt(curl, CURLOPT_PASSWORD, fs_buffer_text(&exchange->password));
	if (settings->tls_ca)
		code = code
			       ?: curl_easy_setopt(curl, CURLOPT_CAINFO, settings->tls_ca)
					  ?: curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	code = code ?: curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
	code = code ?: curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
	code = code ?: curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, is_given_up);
	code = code ?: curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	return code ?: attach_body(exchange, request) ?: curl_easy_perform(curl);
}

static struct fs_error *explain_refusal(const char *url, long status, struct fs_ch_request *request,
					const char *text)
{
	const char *code = strstr(text, "Code: "), *words = strstr(text, "Exception: ");
	request->code = code ? (int)strtol(code + strlen("Code: "), NULL, 10) : 0;
	words = words ? words + strlen("Exception: ") : text;
	size_t length = (size_t)((strstr(words, ", e.what()") ?: words + strlen(words)) - words);
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	char *complaint = fs_arena_copy(&arena, words, length);
	FS_NEED(complaint);
	for (char *end = complaint; (end = strchr(end, '\n'));)
		*end = ' ';
	FS_NEED(complaint = fs_text_clean(&arena, fs_text_trim(complaint), COMPLAINT_MAX));
	return fs_error_new(FS_UNAVAILABLE, "ClickHouse at %s answers with %s %ld: %s", url,
			    code ? "error" : "status", code ? request->code : status, complaint);
}

struct fs_error *fs_ch_http_send(struct fs_ch_http *http, struct fs_ch_request *request)
{
	FS_AUTO(exchange) struct exchange exchange = { .http = http, .curl = take_handle(http) };
	struct fs_buffer *answer = request->answer ?: &exchange.spare_answer;
	int64_t patience = request->deadline ? request->deadline - fs_clock_boot() : USUAL_PATIENCE;
	patience = FS_MIN(FS_MAX(patience, 0), FS_DAY);
	request->is_unreachable = false;
	request->code = 0;
	fs_buffer_truncate(answer, 0);
	FS_NEED(exchange.curl && (exchange.headers = curl_slist_append(NULL, "Expect:")));
	FS_TRY(write_url(&exchange, request, patience) ?: read_password(&exchange));

	CURLcode code = perform(&exchange, request, patience, answer);
	long status = 0;
	curl_easy_getinfo(exchange.curl, CURLINFO_RESPONSE_CODE, &status);
	FS_NEED(!answer->failed && code != CURLE_OUT_OF_MEMORY && code != CURLE_ABORTED_BY_CALLBACK);
	if (!code)
		return status == HTTP_OK
			       ? NULL
			       : explain_refusal(http->url, status, request, fs_buffer_text(answer));
	bool is_late = request->deadline && fs_clock_boot() >= request->deadline;
	request->is_unreachable = !is_late;
	return fs_error_new(is_late ? FS_TIMEOUT : FS_UNAVAILABLE, "ClickHouse at %s does not answer: %s",
			    http->url, *exchange.detail ? exchange.detail : curl_easy_strerror(code));
}
