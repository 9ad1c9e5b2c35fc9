#include "aggregator/alert/slack.h"

#include "aggregator/alert/http.h"
#include "aggregator/alert/text.h"
#include "proto/json.h"

/* Slack may split a text of 4,000 bytes. A digest's first lines take up to the difference. */
enum {
	TEXT_MAX = 3950,
	DIGEST_SIZE = 3400
};

void fs_slack_put_text(struct fs_buffer *out, const Fs__Alert *alert)
{
	FS_AUTO(buffer) struct fs_buffer plain = { 0 };
	fs_alert_put_summary(&plain, alert);
	fs_buffer_puts(&plain, "\n");
	fs_alert_put_details(&plain, alert);
	out->failed |= plain.failed;
	for (const char *at = fs_buffer_text(&plain); *at; at++) {
		if (out->size >= TEXT_MAX && (*at & 0xc0) != 0x80) {
			fs_buffer_puts(out, "…");
			return;
		}
		if (strchr("&<>", *at))
			fs_buffer_puts(out, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
		else
			fs_buffer_append(out, at, 1);
	}
}

static const struct fs_strings *targets(const struct fs_alert_settings *settings)
{
	return &settings->slacks;
}

static struct fs_error *open_slack(const struct fs_alert_settings *settings FS_UNUSED, const char *target,
				   const atomic_bool *stopping, void **ret_state)
{
	return fs_http_open(target, stopping, (struct fs_http **)ret_state);
}

static struct fs_error *send_alert(void *state, const struct fs_pending_alert *pending,
				   struct fs_send_result *result)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_slack_put_text(&text, pending->alert);
	FS_TRY(fs_buffer_check(&text));
	/*
	 * Or the * and _ of a C++ name would be markup, and Slack would fetch a URL in a program's message.
	 */
	json_t *body =
		FS_JSON_OBJECT({ "text", json_string(fs_buffer_text(&text)) }, { "mrkdwn", json_false() },
			       { "unfurl_links", json_false() }, { "unfurl_media", json_false() });
	struct fs_error *error = fs_http_post_json(state, body, result);
	result->is_final |= result->status == FS_HTTP_BAD_REQUEST || result->status == FS_HTTP_FORBIDDEN ||
			    result->status == FS_HTTP_NOT_FOUND;
	return error;
}

static void close_slack(void *state)
{
	fs_http_close(state);
}

const struct fs_notifier_ops fs_slack_notifier = {
	.name = "slack",
	.digest_size = DIGEST_SIZE,
	.targets = targets,
	.open = open_slack,
	.send = send_alert,
	.close = close_slack,
};
