#include "proto/alerts.h"
#include "cli/render/history.h"
#include "cli/render/render.h"
#include "cli/render/table.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"

static void put_baselines(struct fs_page *page, Fs__Baseline *const *baselines, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const Fs__Baseline *baseline = baselines[i];
		fs_page_paragraph(
			page, 2,
			fs_page_format(page,
				       "Baseline of %s until %s, set by %s: first sightings wait for one "
				       "digest then.",
				       fs_equal(baseline->service, "*") ? "all services" : baseline->service,
				       fs_page_time(page, baseline->until_ns),
				       fs_actor_text(page, baseline->actor)));
	}
}

static json_t *baselines_json(Fs__Baseline *const *baselines, size_t count)
{
	json_t *list = json_array();
	for (size_t i = 0; i < count; i++) {
		json_t *item = FS_JSON_OBJECT({ "service", json_string(baselines[i]->service) },
					      { "until", fs_json_time(baselines[i]->until_ns) });
		list = fs_json_append(list, fs_json_merge(item, fs_actor_json(baselines[i]->actor)));
	}
	return list;
}

static struct fs_error *baseline_text(struct fs_page *page, const void *message)
{
	const Fs__BaselineReply *reply = message;
	put_baselines(page, reply->baselines, reply->n_baselines);
	if (!reply->n_baselines)
		fs_page_line(page, "No baseline is in force. What one held back is sent now, as a digest.");
	return NULL;
}

static struct fs_error *baseline_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__BaselineReply *reply = message;
	*ret = FS_JSON_OBJECT({ "baselines", baselines_json(reply->baselines, reply->n_baselines) });
	return NULL;
}

const struct fs_renderer fs_baseline_renderer = { baseline_text, baseline_json };

static struct fs_error *check(const Fs__AlertsReply *reply)
{
	for (size_t i = 0; i < reply->n_alerts; i++)
		FS_TRY(fs_reply_needs(reply->alerts[i]->alert, "alert"));
	return NULL;
}

static const char *type_of(const Fs__Alert *alert)
{
	if (!alert->closed_ns)
		return alert->type;
	return alert->signature ? "crash.closed" : "alert.closed";
}

static bool is_due_later(const Fs__AlertRecord *record)
{
	return (fs_equal(record->state, "pending") || fs_equal(record->state, "held")) && record->time_ns;
}

/* The end of a stack warning is queued ahead. */
static const char *raised_text(struct fs_page *page, const Fs__Alert *alert, int64_t now)
{
	char wait[FS_TIME_TEXT_MAX];
	if (now >= 0 && alert->closed_ns > now)
		return fs_page_format(page, "in %s", fs_format_duration(alert->closed_ns - now, wait));
	return fs_page_age(page, alert->closed_ns ?: alert->time_ns, now);
}

/* One line for each channel, of its latest alert that failed. */
static void put_failures(struct fs_page *page, const Fs__AlertsReply *reply)
{
	for (size_t i = 0; i < reply->n_alerts; i++) {
		const Fs__AlertRecord *record = reply->alerts[i];
		bool worth_saying = *record->error;
		for (size_t j = i; worth_saying && j--;)
			worth_saying = !*reply->alerts[j]->error ||
				       !fs_equal(reply->alerts[j]->channel, record->channel);
		if (!worth_saying)
			continue;
		const char *retry = is_due_later(record) ? fs_page_format(page, "; next try at %s",
									  fs_page_time(page, record->time_ns))
							 : "";
		fs_page_paragraph(page, 2,
				  fs_page_format(page, "%s: %s%s", record->channel, record->error, retry));
	}
}

static struct fs_error *alerts_text(struct fs_page *page, const void *message)
{
	static const struct fs_column columns[] = {
		{ .title = "RAISED" },
		{ .title = "TYPE" },
		{ .title = "CHANNEL", .shrinks_to = 14 },
		{ .title = "STATE" },
		{ .title = "ABOUT", .shrinks_to = 20, .wraps = true },
		{ 0 },
	};
	const Fs__AlertsReply *reply = message;
	FS_TRY(check(reply));
	struct fs_table table = { .page = page, .columns = columns };
	for (size_t i = 0; i < reply->n_alerts; i++) {
		const Fs__AlertRecord *record = reply->alerts[i];
		const Fs__Alert *alert = record->alert;
		const char *subject = alert->signature ? fs_page_format(page, "%.8s", alert->signature->id)
						       : fs_alert_service(alert);
		FS_TABLE_ROW(
			&table, raised_text(page, alert, reply->scope->now_ns), type_of(alert),
			record->channel, record->state,
			fs_page_format(page, "%s%s%s", subject, *subject ? ": " : "", fs_alert_title(alert)));
		fs_table_style(&table, 3, fs_state_style(record->state));
	}
	if (reply->n_alerts)
		fs_table_finish(&table);
	fs_page_more(page, reply->n_alerts, reply->scope, "alerts");
	put_failures(page, reply);
	put_baselines(page, reply->baselines, reply->n_baselines);
	return NULL;
}

static json_t *exception_json(const Fs__ThrowSignature *exception)
{
	return FS_JSON_OBJECT({ "id", json_string(exception->id) }, { "type", json_string(exception->type) });
}

static json_t *record_json(const Fs__AlertRecord *record)
{
	const Fs__Alert *alert = record->alert;
	json_t *object = FS_JSON_OBJECT(
		{ "id", json_string(record->id) }, { "type", json_string(type_of(alert)) },
		{ "time", fs_json_time(alert->closed_ns ?: alert->time_ns) },
		{ "title", json_string(fs_alert_title(alert)) },
		{ "service", fs_json_optional(fs_alert_service(alert)) },
		{ "signature", alert->signature ? fs_json_signature(alert->signature) : json_null() },
		{ "exception", alert->exception ? exception_json(alert->exception) : json_null() },
		{ "channel", json_string(record->channel) }, { "delivered", json_boolean(record->delivered) },
		{ "state", json_string(record->state) }, { "attempts", fs_json_count(record->attempts) },
		{ "error", fs_json_optional(record->error) },
		{ "due", fs_json_optional_time(is_due_later(record) ? record->time_ns : 0) });
	/* Scripts read it from every entry. */
	return alert->signature ? object : fs_json_merge(object, json_pack("{sn}", "signature"));
}

static struct fs_error *alerts_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__AlertsReply *reply = message;
	FS_TRY(check(reply));
	json_t *list = json_array();
	for (size_t i = 0; i < reply->n_alerts; i++)
		list = fs_json_append(list, record_json(reply->alerts[i]));
	*ret = FS_JSON_OBJECT({ "alerts", list },
			      { "baselines", baselines_json(reply->baselines, reply->n_baselines) });
	return NULL;
}

const struct fs_renderer fs_alerts_renderer = { alerts_text, alerts_json };
