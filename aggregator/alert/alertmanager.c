#include "aggregator/alert/alertmanager.h"

#include "aggregator/alert/http.h"
#include "aggregator/alert/text.h"
#include "common/base/text.h"
#include "proto/json.h"

#define API_PATH "/api/v2/alerts"
/* From each post: well past its group_interval, and long enough for us to be restarted. */
#define LIFETIME FS_HOUR
#define TEST_LIFETIME (10 * FS_MINUTE)

enum {
	ALERTS_PER_POST = 100
};

static const struct fs_strings *targets(const struct fs_alert_settings *settings)
{
	return &settings->alertmanagers;
}

static struct fs_error *open_alertmanager(const struct fs_alert_settings *settings FS_UNUSED,
					  const char *target, const atomic_bool *stopping, void **ret_state)
{
	FS_AUTO(buffer) struct fs_buffer url = { 0 };
	fs_buffer_append(&url, target, strlen(target) - fs_ends_with(target, "/"));
	if (!fs_ends_with(fs_buffer_text(&url), API_PATH))
		fs_buffer_puts(&url, API_PATH);
	return fs_buffer_check(&url)
		       ?: fs_http_open(fs_buffer_text(&url), stopping, (struct fs_http **)ret_state);
}

/* The labels are the alert's identity, so a close must have the very same, and nothing in them may vary. */
static json_t *labels_json(const struct fs_pending_alert *pending)
{
	const Fs__Alert *alert = pending->alert;
	const Fs__Signature *signature = alert->signature;
	bool is_mild = fs_alert_is_warning(alert->type) || fs_equal(alert->type, FS_ALERT_TEST);
	return FS_JSON_OBJECT(
		{ "alertname", json_string(signature ? "FleetstackCrash" : "FleetstackNotice") },
		{ "type", json_string(alert->type) },
		{ "severity", json_string(is_mild ? "warning" : "error") },
		{ "service", fs_json_optional(fs_alert_service(alert)) },
		{ "host", fs_json_optional(alert->silence ? fs_alert_host(alert) : "") },
		{ signature ? "signature" : "id", json_string(fs_incident_key(pending)) });
}

static json_t *alert_json(const struct fs_pending_alert *pending, int64_t now)
{
	const Fs__Alert *alert = pending->alert;
	FS_AUTO(buffer) struct fs_buffer summary = { 0 };
	FS_AUTO(buffer) struct fs_buffer details = { 0 };
	fs_alert_put_summary(&summary, alert);
	fs_alert_put_details(&details, alert);
	if (summary.failed || details.failed)
		return NULL;
	int64_t end =
		alert->closed_ns ?: now + (fs_equal(alert->type, FS_ALERT_TEST) ? TEST_LIFETIME : LIFETIME);
	json_t *annotations = FS_JSON_OBJECT({ "summary", json_string(fs_buffer_text(&summary)) },
					     { "description", json_string(fs_buffer_text(&details)) });
	return FS_JSON_OBJECT({ "labels", labels_json(pending) }, { "annotations", annotations },
			      { "startsAt", fs_json_time(FS_MIN(alert->time_ns, end - FS_MILLISECOND)) },
			      { "endsAt", fs_json_time(end) });
}

static struct fs_error *post(struct fs_http *http, const struct fs_pending_alert *alerts, size_t count,
			     struct fs_send_result *result)
{
	json_t *list = json_array();
	for (size_t i = 0; i < count; i++)
		list = fs_json_append(list, alert_json(&alerts[i], fs_clock_wall()));
	struct fs_error *error = fs_http_post_json(http, list, result);
	result->is_final = result->status == FS_HTTP_BAD_REQUEST || result->status == FS_HTTP_UNPROCESSABLE;
	return error;
}

static struct fs_error *send_alert(void *state, const struct fs_pending_alert *pending,
				   struct fs_send_result *result)
{
	return post(state, pending, 1, result);
}

static struct fs_error *resend(void *state, const fs_pending_alerts *alerts)
{
	struct fs_send_result ignored = { 0 };
	for (size_t i = 0; i < alerts->count; i += ALERTS_PER_POST)
		FS_TRY(post(state, &alerts->items[i], FS_MIN(alerts->count - i, ALERTS_PER_POST), &ignored));
	return NULL;
}

static void close_alertmanager(void *state)
{
	fs_http_close(state);
}

const struct fs_notifier_ops fs_alertmanager_notifier = {
	.name = "alertmanager",
	.has_incidents = true,
	.digest_size = 64 * FS_KIB,
	.targets = targets,
	.open = open_alertmanager,
	.send = send_alert,
	.resend = resend,
	.close = close_alertmanager,
};
