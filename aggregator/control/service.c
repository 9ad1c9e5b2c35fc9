#include "aggregator/control/service.h"

#include "aggregator/control/hosts.h"
#include "aggregator/store/lookup.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "proto/control.pb-c.h"
#include "proto/labels.h"

#define DURATION_MAX (10 * 365 * FS_DAY)
/* A little over what one attempt may take, and what the reply needs to get back. */
#define TEST_WAIT_MAX (25 * FS_SECOND)
#define REPLY_TIME FS_SECOND

/* Who calls, and a scope for the reply. */
static struct fs_error *begin(const struct fs_rpc_context *context, const char *user, int64_t duration,
			      Fs__Actor **ret_actor, Fs__Scope **ret_scope)
{
	FS_NEED(FS_MESSAGE_NEW(context->arena, *ret_actor, actor) &&
		FS_MESSAGE_NEW(context->arena, *ret_scope, scope));
	if (duration < 0 || duration > DURATION_MAX || strlen(user) > FS_NAME_MAX)
		return fs_error_new(FS_USAGE, "the duration or the user's name is out of range");
	(*ret_scope)->now_ns = (*ret_scope)->since_ns = (*ret_scope)->until_ns = context->received;
	(*ret_actor)->user = *user ? user : "unknown";
	(*ret_actor)->token = context->token_name;
	return NULL;
}

static struct fs_error *check_change(const Fs__ChangeRequest *request)
{
	static const char *const actions[] = { "resolved", "muted", "unmuted", "noted", NULL };
	if (!fs_matches_any(actions, request->action))
		return fs_error_remedy(
			fs_error_new(FS_UNSUPPORTED, "there is no action '%.40s'", request->action),
			"upgrade the aggregator");
	if (!*request->id || (fs_equal(request->action, "noted") && !*request->text))
		return fs_error_new(FS_USAGE, "the ID or the note is empty");
	return NULL;
}

static struct fs_error *change(struct fs_rpc_context *context, const void *request_message,
			       void *reply_message)
{
	const struct fs_control *control = context->state;
	const Fs__ChangeRequest *request = request_message;
	Fs__ChangeReply *reply = reply_message;
	struct fs_store *store = control->store;
	struct fs_filter everything = fs_filter_everything(context->received, context->deadline);
	Fs__Event *event;
	FS_TRY(check_change(request));
	FS_NEED(reply->event = FS_MESSAGE_NEW(context->arena, event, event));
	FS_TRY(begin(context, request->user, request->for_ns, &event->actor, &reply->scope));
	event->action = request->action;
	event->time_ns = context->received;
	event->text = request->text;
	event->until_ns = request->for_ns && fs_equal(request->action, "muted")
				  ? context->received + request->for_ns
				  : 0;

	size_t closed = 0;
	FS_TRY(fs_store_look_up(store, &everything, request->id, context->arena, &reply->signature));
	const char *id = reply->signature->id;
	FS_TRY(store->ops->change_signature(store, id, event, &closed));
	fs_dispatcher_wake(control->dispatcher);
	fs_log(FS_LOG_INFO, "crash_changed", "%s %s by %s with the token %s", id, event->action,
	       event->actor->user, event->actor->token);
	reply->closed_incidents = (uint32_t)closed;
	reply->scope->total = 1;
	return fs_store_look_up(store, &everything, id, context->arena, &reply->signature);
}

static struct fs_error *set_baseline(const struct fs_control *control, Fs__Baseline baseline,
				     const char *service)
{
	char until[FS_TIME_TEXT_MAX];
	baseline.service = service;
	FS_TRY(control->store->ops->set_baseline(control->store, &baseline));
	fs_log(FS_LOG_INFO, "baseline_set", "for '%s' until %s by %s with the token %s", service,
	       fs_format_time(baseline.until_ns, until), baseline.actor->user, baseline.actor->token);
	return NULL;
}

/* To end "all" must end those of single services too. */
static struct fs_error *end_all_baselines(const struct fs_rpc_context *context, const Fs__Baseline *ended)
{
	const struct fs_control *control = context->state;
	FS_AUTO(array) fs_baselines active = { 0 };
	FS_TRY(control->store->ops->list_baselines(control->store, context->received, context->arena,
						   &active));
	FS_ARRAY_EACH(each, &active)
		FS_TRY(set_baseline(control, *ended, (*each)->service));
	return NULL;
}

static struct fs_error *baseline(struct fs_rpc_context *context, const void *request_message,
				 void *reply_message)
{
	const struct fs_control *control = context->state;
	const Fs__BaselineRequest *request = request_message;
	Fs__BaselineReply *reply = reply_message;
	Fs__Baseline wanted = FS__BASELINE__INIT;
	FS_TRY(begin(context, request->user, request->for_ns, &wanted.actor, &reply->scope));
	wanted.until_ns = context->received + request->for_ns;
	for (size_t i = 0; i < request->n_services; i++)
		FS_TRY(fs_name_check(request->services[i]));
	for (size_t i = 0; i < request->n_services; i++)
		FS_TRY(set_baseline(control, wanted, request->services[i]));
	if (!request->n_services)
		FS_TRY(request->for_ns ? set_baseline(control, wanted, "*")
				       : end_all_baselines(context, &wanted));
	fs_dispatcher_wake(control->dispatcher);

	FS_AUTO(array) fs_baselines active = { 0 };
	FS_TRY(control->store->ops->list_baselines(control->store, context->received, context->arena,
						   &active));
	FS_NEED(reply->baselines =
			fs_arena_copy(context->arena, active.items, active.count * sizeof(void *)));
	reply->scope->total = reply->n_baselines = active.count;
	return NULL;
}

/* A test is known by its time. */
static struct fs_error *read_test(const struct fs_rpc_context *context, Fs__AlertsReply *reply,
				  bool *ret_done)
{
	const struct fs_control *control = context->state;
	struct fs_filter filter = fs_filter_everything(context->received, context->deadline);
	filter.since = context->received;
	filter.until = context->received + 1;
	FS_AUTO(array) fs_alert_records records = { 0 };
	FS_TRY(control->store->ops->list_alerts(control->store, &filter, context->arena, &records));
	FS_NEED(reply->alerts = fs_arena_copy(context->arena, records.items, records.count * sizeof(void *)));
	reply->scope->total = reply->n_alerts = records.count;
	*ret_done = true;
	FS_ARRAY_EACH(record, &records)
		*ret_done &= (*record)->attempts > 0;
	return NULL;
}

static struct fs_error *test_alerts(struct fs_rpc_context *context, const void *request_message,
				    void *reply_message)
{
	const struct fs_control *control = context->state;
	const Fs__TestAlertsRequest *request = request_message;
	Fs__AlertsReply *reply = reply_message;
	const struct fs_alerting *alerting = fs_dispatcher_alerting(control->dispatcher);
	if (!alerting->route_count)
		return fs_error_remedy(fs_error_new(FS_GONE, "the aggregator has no channel"),
				       "start it with --webhook, --alertmanager, --slack or --pagerduty");
	Fs__Actor *actor = NULL;
	FS_TRY(begin(context, request->user, 0, &actor, &reply->scope));
	Fs__Alert alert = FS__ALERT__INIT;
	alert.type = FS_ALERT_TEST;
	alert.time_ns = context->received;
	alert.title = "fleetstack can reach this channel";
	alert.command = "fleetstack alerts";
	FS_NEED(alert.reason = fs_arena_printf(context->arena, "Nothing is wrong: %s asked for this test.",
					       actor->user));
	FS_TRY(control->store->ops->broadcast_alert(control->store, alerting, &alert));
	fs_dispatcher_wake(control->dispatcher);

	int64_t deadline = FS_MIN(context->deadline - REPLY_TIME, context->received_boot + TEST_WAIT_MAX);
	uint64_t seen = 0;
	bool done = false;
	do
		FS_TRY(read_test(context, reply, &done));
	while (!done && fs_clock_boot() < deadline &&
	       fs_dispatcher_await_attempt(control->dispatcher, &seen, deadline));
	return NULL;
}

static struct fs_error *forget_hosts(struct fs_rpc_context *context, const void *request_message,
				     void *reply_message)
{
	const struct fs_control *control = context->state;
	const Fs__ForgetHostsRequest *request = request_message;
	Fs__ForgetHostsReply *reply = reply_message;
	Fs__Actor *actor = NULL;
	FS_TRY(begin(context, request->user, 0, &actor, &reply->scope));
	FS_TRY(fs_forget_hosts(control->store, request->name, actor, context->received, context->arena,
			       reply));
	fs_dispatcher_wake(control->dispatcher);
	reply->scope->total = reply->n_hosts;
	return NULL;
}

struct fs_rpc_service fs_control_service(struct fs_control *control)
{
	static const struct fs_rpc_method methods[] = {
		{ "Change", FS_ROLE_OPERATOR, change },
		{ "Baseline", FS_ROLE_OPERATOR, baseline },
		{ "TestAlerts", FS_ROLE_OPERATOR, test_alerts },
		{ "ForgetHosts", FS_ROLE_OPERATOR, forget_hosts },
	};
	return (struct fs_rpc_service){ &fs__control__descriptor, methods,
					FS_COUNT(methods),	  .threads = 2,
					.queue_max = 32,	  .state = control };
}
