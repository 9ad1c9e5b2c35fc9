#include "cli/render/history.h"

#include "cli/render/render.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"

const char *fs_actor_text(struct fs_page *page, const Fs__Actor *actor)
{
	return actor ? fs_page_format(page, "%s (token %s)", actor->user, actor->token) : "fleetstack";
}

const char *fs_event_text(struct fs_page *page, const Fs__Event *event)
{
	const char *until =
		event->until_ns ? fs_page_format(page, " until %s", fs_page_time(page, event->until_ns)) : "";
	const char *by =
		event->actor ? fs_page_format(page, " by %s", fs_actor_text(page, event->actor)) : "";
	return fs_page_format(page, "%s: %s%s%s%s%s", fs_page_time(page, event->time_ns), event->action,
			      until, by, *event->text ? ": " : "", event->text);
}

json_t *fs_actor_json(const Fs__Actor *actor)
{
	return actor ? FS_JSON_OBJECT({ "user", json_string(actor->user) },
				      { "token", json_string(actor->token) })
		     : json_object();
}

json_t *fs_event_json(const Fs__Event *event)
{
	json_t *what = FS_JSON_OBJECT(
		{ "action", json_string(event->action) }, { "time", fs_json_time(event->time_ns) },
		{ "text", fs_json_optional(event->text) },
		{ "until", fs_json_optional_time(event->until_ns) },
		{ "service", fs_json_optional(event->workload ? event->workload->service : "") },
		{ "release", fs_json_optional(event->workload ? event->workload->release : "") });
	return fs_json_merge(what, fs_actor_json(event->actor));
}

static struct fs_error *check_change(const Fs__ChangeReply *reply)
{
	return fs_reply_needs(reply->signature, "signature") ?: fs_reply_needs(reply->event, "event");
}

static struct fs_error *change_text(struct fs_page *page, const void *message)
{
	const Fs__ChangeReply *reply = message;
	FS_TRY(check_change(reply));
	const Fs__Signature *signature = reply->signature;
	fs_page_paragraph(
		page, 2,
		fs_page_format(page, "%s (%s): %s", signature->id, signature->state, signature->title));
	fs_page_paragraph(page, 2, fs_event_text(page, reply->event));
	if (reply->closed_incidents)
		fs_page_line(page, "Closing %s; 'fleetstack alerts' shows how that goes.",
			     fs_page_count(page, reply->closed_incidents, "incident", "incidents"));
	if (fs_equal(reply->event->action, "resolved"))
		fs_page_paragraph(page, 0,
				  "It alerts again if it is seen in a release that has not reported yet or, "
				  "where the release is unknown, in a process that starts from now on.");
	return NULL;
}

static struct fs_error *change_json(struct fs_page *page FS_UNUSED, const void *message, json_t **ret)
{
	const Fs__ChangeReply *reply = message;
	FS_TRY(check_change(reply));
	json_t *change = FS_JSON_OBJECT({ "event", fs_event_json(reply->event) },
					{ "closed_incidents", fs_json_count(reply->closed_incidents) });
	*ret = fs_json_merge(fs_json_signature(reply->signature), change);
	return NULL;
}

const struct fs_renderer fs_change_renderer = { change_text, change_json };
