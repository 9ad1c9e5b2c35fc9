#include "aggregator/alert/pagerduty.h"

#include <ctype.h>

#include "aggregator/alert/http.h"
#include "aggregator/alert/target.h"
#include "aggregator/alert/text.h"
#include "common/base/text.h"
#include "proto/json.h"

/* Its limit is by the minute, and it promises no Retry-After. */
#define THROTTLED_FOR FS_MINUTE

enum {
	KEY_LENGTH = 32
};

struct pagerduty {
	struct fs_http *http;
	char key[KEY_LENGTH + 1];
};

static struct fs_error *check_key(const char *key)
{
	bool valid = strlen(key) == KEY_LENGTH;
	for (; *key; key++)
		valid &= isgraph((unsigned char)*key) != 0;
	return valid ? NULL
		     : fs_error_remedy(fs_error_new(FS_USAGE,
						    "the value is not a routing key of %d characters",
						    KEY_LENGTH),
				       "copy the integration key of an Events API v2 integration");
}

struct fs_error *fs_pagerduty_check(const char *text)
{
	return fs_target_check(text, check_key);
}

static const struct fs_strings *targets(const struct fs_alert_settings *settings)
{
	return &settings->pagerduty_keys;
}

static struct fs_error *open_pagerduty(const struct fs_alert_settings *settings, const char *target,
				       const atomic_bool *stopping, void **ret_state)
{
	FS_TRY(check_key(target));
	FS_AUTO(free) struct pagerduty *pagerduty = calloc(1, sizeof *pagerduty);
	FS_NEED(pagerduty);
	memcpy(pagerduty->key, target, KEY_LENGTH);
	FS_TRY(fs_http_open(settings->pagerduty_url, stopping, &pagerduty->http));
	*ret_state = fs_take(pagerduty);
	return NULL;
}

static const char *severity_of(const Fs__Alert *alert)
{
	if (fs_equal(alert->type, FS_ALERT_TEST))
		return "info";
	return fs_alert_is_warning(alert->type) ? "warning" : "error";
}

static json_t *payload_json(const Fs__Alert *alert)
{
	FS_AUTO(buffer) struct fs_buffer summary = { 0 };
	FS_AUTO(buffer) struct fs_buffer details = { 0 };
	fs_alert_put_summary(&summary, alert);
	fs_alert_put_details(&details, alert);
	if (summary.failed || details.failed)
		return NULL;
	const char *host = fs_alert_host(alert);
	return FS_JSON_OBJECT(
		{ "summary", json_string(fs_buffer_text(&summary)) },
		{ "source", json_string(*host ? host : "fleetstack") },
		{ "severity", json_string(severity_of(alert)) },
		{ "timestamp", fs_json_time(alert->time_ns) },
		{ "component", fs_json_optional(fs_alert_service(alert)) },
		{ "class", json_string(alert->type) },
		{ "custom_details", FS_JSON_OBJECT({ "details", json_string(fs_buffer_text(&details)) }) });
}

static struct fs_error *post(const struct pagerduty *pagerduty, const struct fs_pending_alert *pending,
			     bool resolves, struct fs_send_result *result)
{
	const Fs__Alert *alert = pending->alert;
	json_t *event =
		FS_JSON_OBJECT({ "routing_key", json_string(pagerduty->key) },
			       { "event_action", json_string(resolves ? "resolve" : "trigger") },
			       { "dedup_key", json_sprintf("fleetstack-%.64s", fs_incident_key(pending)) },
			       { "payload", resolves ? json_null() : payload_json(alert) });
	struct fs_error *error = fs_http_post_json(pagerduty->http, event, result);
	result->is_final = result->status == FS_HTTP_BAD_REQUEST;
	if (result->status == FS_HTTP_TOO_MANY_REQUESTS && !result->retry_after)
		result->retry_after = THROTTLED_FOR;
	return error;
}

static struct fs_error *send_alert(void *state, const struct fs_pending_alert *pending,
				   struct fs_send_result *result)
{
	FS_TRY(post(state, pending, pending->alert->closed_ns, result));
	/* Nothing else would ever close it. */
	return fs_equal(pending->alert->type, FS_ALERT_TEST) ? post(state, pending, true, result) : NULL;
}

static void close_pagerduty(void *state)
{
	struct pagerduty *pagerduty = state;
	fs_http_close(pagerduty->http);
	free(pagerduty);
}

const struct fs_notifier_ops fs_pagerduty_notifier = {
	.name = "pagerduty",
	.has_incidents = true,
	.digest_size = 128 * FS_KIB,
	.targets = targets,
	.open = open_pagerduty,
	.send = send_alert,
	.close = close_pagerduty,
};
