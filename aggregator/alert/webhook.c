#include "aggregator/alert/webhook.h"

#include <inttypes.h>
#include <mbedtls/base64.h>
#include <mbedtls/md.h>

#include "aggregator/alert/http.h"
#include "aggregator/alert/payload.h"
#include "common/base/file.h"
#include "common/base/text.h"

#define SECRET_PREFIX "whsec_"

enum {
	KEY_MIN = 24,
	KEY_MAX = 64
};

struct webhook {
	struct fs_http *http;
	uint8_t key[KEY_MAX];
	size_t key_size; /* 0 if posts are not signed */
};

void fs_webhook_sign(struct fs_buffer *out, const void *key, size_t key_size, const char *id, int64_t seconds,
		     const char *body)
{
	FS_AUTO(buffer) struct fs_buffer content = { 0 };
	fs_buffer_printf(&content, "%s.%" PRId64 ".%s", id, seconds, body);
	uint8_t digest[32], encoded[48] = "";
	size_t length = 0;
	out->failed |= content.failed ||
		       mbedtls_md_hmac(mbedtls_md_info_from_type(MBEDTLS_MD_SHA256), key, key_size,
				       content.data, content.size, digest) ||
		       mbedtls_base64_encode(encoded, sizeof encoded, &length, digest, sizeof digest);
	fs_buffer_printf(out, "v1,%s", (const char *)encoded);
}

static struct fs_error *load_secret(struct webhook *webhook, const char *path)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	struct fs_error *error = fs_file_read_text(path, 4 * FS_KIB, &text);
	if (error)
		return fs_error_wrap(error, "read the webhook secret");
	const char *secret = fs_text_trim((char *)text.data);
	secret += fs_starts_with(secret, SECRET_PREFIX) ? strlen(SECRET_PREFIX) : 0;
	if (mbedtls_base64_decode(webhook->key, sizeof webhook->key, &webhook->key_size,
				  (const uint8_t *)secret, strlen(secret)) == 0 &&
	    webhook->key_size >= KEY_MIN)
		return NULL;
	return fs_error_remedy(fs_error_new(FS_USAGE,
					    "%s is not " SECRET_PREFIX " and the base64 of %d to %d bytes",
					    path, KEY_MIN, KEY_MAX),
			       "make one with: echo " SECRET_PREFIX "$(head -c 32 /dev/urandom | base64)");
}

static const struct fs_strings *targets(const struct fs_alert_settings *settings)
{
	return &settings->webhooks;
}

static void close_webhook(void *state)
{
	struct webhook *webhook = state;
	fs_http_close(webhook->http);
	free(webhook);
}

static struct fs_error *open_webhook(const struct fs_alert_settings *settings, const char *target,
				     const atomic_bool *stopping, void **ret_state)
{
	struct webhook *webhook = calloc(1, sizeof *webhook);
	FS_NEED(webhook);
	struct fs_error *error = fs_http_open(target, stopping, &webhook->http);
	if (!error && settings->webhook_secret_file)
		error = load_secret(webhook, settings->webhook_secret_file);
	if (error)
		close_webhook(webhook);
	else
		*ret_state = webhook;
	return error;
}

static struct fs_error *send_alert(void *state, const struct fs_pending_alert *pending,
				   struct fs_send_result *result)
{
	const struct webhook *webhook = state;
	json_t *payload = fs_alert_payload(pending->alert);
	FS_AUTO(free) char *body = json_dumps(payload, JSON_COMPACT);
	json_decref(payload);
	FS_NEED(body);

	int64_t seconds = fs_clock_wall() / FS_SECOND;
	char id[128], timestamp[64];
	snprintf(id, sizeof id, "webhook-id: %s", pending->id);
	snprintf(timestamp, sizeof timestamp, "webhook-timestamp: %" PRId64, seconds);
	FS_AUTO(buffer) struct fs_buffer signature = { 0 };
	if (webhook->key_size) {
		fs_buffer_puts(&signature, "webhook-signature: ");
		fs_webhook_sign(&signature, webhook->key, webhook->key_size, pending->id, seconds, body);
	}
	FS_TRY(fs_buffer_check(&signature));
	const char *headers[] = { id, timestamp, (const char *)signature.data, NULL };
	return fs_http_post(webhook->http, headers, body, result);
}

const struct fs_notifier_ops fs_webhook_notifier = {
	.name = "webhook",
	.digest_size = 128 * FS_KIB,
	.targets = targets,
	.open = open_webhook,
	.send = send_alert,
	.close = close_webhook,
};
