#include "aggregator/alert/dispatcher.h"

#include <stdatomic.h>

#include "aggregator/alert/alertmanager.h"
#include "aggregator/alert/digest.h"
#include "aggregator/alert/http.h"
#include "aggregator/alert/orphans.h"
#include "aggregator/alert/pagerduty.h"
#include "aggregator/alert/slack.h"
#include "aggregator/alert/target.h"
#include "aggregator/alert/webhook.h"
#include "aggregator/policy/alerts.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/random.h"
#include "common/base/text.h"

#define RETRY_FIRST FS_SECOND
#define RETRY_LONGEST (5 * FS_MINUTE)
#define GIVE_UP_AFTER (7 * FS_DAY)
/* Fewer than that time takes, but an alert also grows old when the clock steps forward. */
#define ATTEMPTS_MIN 100
/* A smaller step back of the wall clock delays an alert too little to matter. */
#define STEP_MIN (10 * FS_SECOND)
/* After the store failed; and the longest sleep, as the wall clock may step. */
#define STORE_RETRY FS_SECOND
#define SLEEP_MAX FS_MINUTE
/* Another aggregator on the same store wakes nobody here. */
#define POLL_INTERVAL (500 * FS_MILLISECOND)
/* In a cluster a channel is gone only with its last aggregator. */
#define ADOPTION_INTERVAL (10 * FS_SECOND)

FS_COUNTER(posts, "fleetstack_aggregator_alert_attempts_total", "Attempts to send an alert.", "channel",
	   "outcome");

static const struct fs_notifier_ops *const notifiers[] = { &fs_webhook_notifier, &fs_alertmanager_notifier,
							   &fs_slack_notifier, &fs_pagerduty_notifier };

static const char *const outcome_names[] = {
	[FS_ALERT_PENDING] = "failed", [FS_ALERT_DELIVERED] = "delivered", [FS_ALERT_ABANDONED] = "abandoned"
};

struct channel {
	struct fs_dispatcher *dispatcher;
	const struct fs_notifier_ops *ops;
	void *state;
	const char *name;
	pthread_t thread;
	bool running, woken;
	/* On the boot clock. Only the channel's thread touches them. */
	int64_t throttled_until, next_resend;
	int64_t wall_lead; /* over the boot clock, at the last turn */
	bool has_had_turn;
};

struct fs_dispatcher {
	struct fs_arena arena;
	struct fs_store *store;
	struct fs_alerting alerting;
	FS_ARRAY(struct fs_route) routes; /* one for each channel */
	int64_t resend;
	uint64_t attempts; /* by all channels so far */
	FS_ARRAY(struct channel) channels;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	atomic_bool stopping;
	_Atomic int64_t next_adoption; /* on the boot clock */
};

/* True for the first channel's thread that asks in each interval. */
static bool takes_adoption(struct fs_dispatcher *dispatcher)
{
	int64_t now = fs_clock_boot(), next = dispatcher->next_adoption;
	return now >= next &&
	       atomic_compare_exchange_strong(&dispatcher->next_adoption, &next, now + ADOPTION_INTERVAL);
}

static void pause_channel(struct channel *channel, int64_t duration)
{
	struct fs_dispatcher *dispatcher = channel->dispatcher;
	int64_t until =
		fs_clock_boot() + FS_MIN(duration, dispatcher->store->ops->peers ? POLL_INTERVAL : SLEEP_MAX);
	FS_LOCK(&dispatcher->mutex);
	while (!channel->woken && !dispatcher->stopping &&
	       fs_wait_until(&dispatcher->changed, &dispatcher->mutex, until))
		;
	channel->woken = false;
}

/* Until this is stored the alert would be sent again, so nothing else is sent meanwhile. */
static void record(struct channel *channel, const char *id, const struct fs_alert_attempt *attempt)
{
	struct fs_dispatcher *dispatcher = channel->dispatcher;
	struct fs_store *store = dispatcher->store;
	while (fs_log_failure(FS_LOG_ERROR, "outbox_failed",
			      store->ops->record_attempt(store, id, attempt)) &&
	       !dispatcher->stopping)
		pause_channel(channel, STORE_RETRY);
	FS_LOCK(&dispatcher->mutex);
	dispatcher->attempts++;
	pthread_cond_broadcast(&dispatcher->changed);
}

static void attempt_once(struct channel *channel, const struct fs_pending_alert *pending)
{
	const Fs__Alert *alert = pending->alert;
	const char *title = fs_alert_title(alert);
	struct fs_send_result result = { 0 };
	FS_AUTO(error) struct fs_error *error = channel->ops->send(channel->state, pending, &result);
	char text[FS_ERROR_TEXT_MAX], wait_text[FS_TIME_TEXT_MAX];
	struct fs_alert_attempt attempt = { .outcome = FS_ALERT_DELIVERED,
					    .time = fs_clock_wall(),
					    .error = fs_error_format(error, text) };
	/* The limit is on the channel, not on the one alert. */
	if (result.status == FS_HTTP_TOO_MANY_REQUESTS)
		channel->throttled_until = fs_clock_boot() + result.retry_after;
	if (!error) {
		fs_log(FS_LOG_INFO, "alert_sent", "%s%s to %s: %s", alert->closed_ns ? "the end of " : "",
		       alert->type, channel->name, title);
		/* A receiver that needs reminding lets such an incident lapse by itself. */
		if (channel->ops->has_incidents && !channel->ops->resend)
			attempt.closes_at = fs_alert_lapse(&channel->dispatcher->alerting.rules, alert);
	} else if (result.is_final || fs_equal(alert->type, FS_ALERT_TEST) ||
		   (pending->attempts >= ATTEMPTS_MIN &&
		    attempt.time - (alert->closed_ns ?: alert->time_ns) > GIVE_UP_AFTER)) {
		attempt.outcome = FS_ALERT_ABANDONED;
		fs_log(FS_LOG_ERROR, "alert_abandoned", "%s: %s; not sent: %s", channel->name, text, title);
	} else {
		int64_t backoff = fs_backoff(pending->attempts + 1, RETRY_FIRST, RETRY_LONGEST);
		int64_t wait = FS_MAX(backoff, result.retry_after);
		attempt.outcome = FS_ALERT_PENDING;
		attempt.time += wait;
		fs_log(FS_LOG_WARNING, "alert_failed", "%s: %s; next try in %s", channel->name, text,
		       fs_format_duration(wait, wait_text));
	}
	fs_count(&posts, 1, channel->name, outcome_names[attempt.outcome]);
	record(channel, pending->id, &attempt);
}

static struct fs_error *resend_open(struct channel *channel, struct fs_arena *arena)
{
	struct fs_store *store = channel->dispatcher->store;
	FS_AUTO(array) fs_pending_alerts open = { 0 };
	FS_TRY(store->ops->list_open(store, channel->name, arena, &open));
	struct fs_error *error = channel->ops->resend(channel->state, &open);
	fs_log_failure(FS_LOG_WARNING, "resend_failed",
		       error ? fs_error_wrap(error, "%s", channel->name) : NULL);
	channel->next_resend = fs_clock_boot() + channel->dispatcher->resend;
	return NULL;
}

/*
 * What waits is due by the wall clock, so a step back would hold it up by as much. Of a step before our
 * start, only alerts from the future tell.
 */
static struct fs_error *follow_clock(struct channel *channel)
{
	struct fs_store *store = channel->dispatcher->store;
	int64_t now = fs_clock_wall(), lead = now - fs_clock_boot();
	if (!channel->has_had_turn)
		FS_TRY(store->ops->hasten_alerts(store, channel->name, now, now));
	else if (lead < channel->wall_lead - STEP_MIN)
		FS_TRY(store->ops->hasten_alerts(store, channel->name, 0, now));
	channel->has_had_turn = true;
	channel->wall_lead = lead;
	return NULL;
}

/* Does what is due, and tells how long it is until more is. */
static struct fs_error *take_turn(struct channel *channel, int64_t *ret_wait)
{
	struct fs_store *store = channel->dispatcher->store;
	FS_AUTO(arena) struct fs_arena arena = { 0 };
	struct fs_pending_alert pending = { 0 };
	int64_t now = fs_clock_wall(), due = 0, digest_due = 0;
	*ret_wait = channel->throttled_until - fs_clock_boot();
	if (*ret_wait > 0)
		return NULL;
	/* Of several aggregators one serves the channel, which keeps its alerts single and in order. */
	bool leads = true;
	if (store->ops->peers)
		FS_TRY(store->ops->peers->lead(store, channel->name, &leads));
	*ret_wait = POLL_INTERVAL;
	if (!leads)
		return NULL;
	if (store->ops->peers && takes_adoption(channel->dispatcher))
		FS_TRY(fs_orphans_adopt(store, &channel->dispatcher->alerting));
	FS_TRY(follow_clock(channel));
	FS_TRY(fs_digest_gather(store, channel->name, channel->ops->digest_size, now, &digest_due));
	FS_TRY(store->ops->next_alert(store, channel->name, now, &arena, &pending, &due));
	if (due <= now)
		attempt_once(channel, &pending);
	if (fs_clock_boot() >= channel->next_resend)
		FS_TRY(resend_open(channel, &arena));
	/* By the clock as it was last followed: after a step back since then, the wait would be as long. */
	int64_t boot = fs_clock_boot();
	*ret_wait =
		FS_MIN(FS_MIN(due, digest_due) - (boot + channel->wall_lead), channel->next_resend - boot);
	return NULL;
}

static void *run(void *context)
{
	struct channel *channel = context;
	for (size_t i = 0; i < FS_COUNT(outcome_names); i++)
		fs_count(&posts, 0, channel->name, outcome_names[i]);
	while (!channel->dispatcher->stopping) {
		int64_t wait = 0;
		if (fs_log_failure(FS_LOG_ERROR, "outbox_failed", take_turn(channel, &wait)))
			wait = STORE_RETRY;
		if (wait > 0)
			pause_channel(channel, wait);
	}
	return NULL;
}

/* A target that is named twice is told once, of all that either line takes. */
static struct fs_error *widen_route(struct fs_arena *arena, struct fs_route *route,
				    const struct fs_strings *services)
{
	if (!services->count)
		route->services = *services;
	for (size_t i = 0; route->services.count && i < services->count; i++)
		FS_TRY(fs_strings_add(&route->services, arena, services->items[i]));
	return NULL;
}

static struct fs_error *add_channel(struct fs_dispatcher *dispatcher,
				    const struct fs_alert_settings *settings,
				    const struct fs_notifier_ops *ops, const char *text)
{
	struct fs_target target;
	FS_TRY(fs_target_load(&dispatcher->arena, text, &target));
	struct fs_hash hash = fs_hash_bytes(target.address, strlen(target.address));
	char digits[13];
	struct channel channel = { .dispatcher = dispatcher,
				   .ops = ops,
				   .next_resend = ops->resend ? 0 : FS_NEVER };
	FS_NEED(channel.name = fs_arena_printf(&dispatcher->arena, "%s-%s", ops->name,
					       fs_text_hex(digits, &hash, sizeof digits / 2)));
	FS_ARRAY_EACH(earlier, &dispatcher->routes)
		if (fs_equal(earlier->channel, channel.name))
			return widen_route(&dispatcher->arena, earlier, &target.services);
	FS_NEED(fs_array_reserve(&dispatcher->channels, dispatcher->channels.count + 1) &&
		fs_array_push(&dispatcher->routes,
			      (struct fs_route){ channel.name, target.services, ops->has_incidents }));
	FS_TRY(ops->open(settings, target.address, &dispatcher->stopping, &channel.state));
	dispatcher->channels.items[dispatcher->channels.count++] = channel;
	return NULL;
}

struct fs_error *fs_dispatcher_new(const struct fs_alert_settings *settings, struct fs_dispatcher **ret)
{
	FS_AUTO(dispatcher) struct fs_dispatcher *dispatcher = calloc(1, sizeof *dispatcher);
	FS_NEED(dispatcher);
	pthread_mutex_init(&dispatcher->mutex, NULL);
	pthread_cond_init(&dispatcher->changed, NULL);
	for (size_t i = 0; i < FS_COUNT(notifiers); i++) {
		const struct fs_strings *targets = notifiers[i]->targets(settings);
		for (size_t j = 0; j < targets->count; j++) {
			struct fs_error *error =
				add_channel(dispatcher, settings, notifiers[i], targets->items[j]);
			if (error)
				return fs_error_wrap(error, "%s number %zu", notifiers[i]->name, j + 1);
		}
	}
	dispatcher->alerting =
		(struct fs_alerting){ dispatcher->routes.items, dispatcher->routes.count, settings->rules };
	dispatcher->resend = settings->resend;
	*ret = fs_take(dispatcher);
	return NULL;
}

struct fs_error *fs_dispatcher_start(struct fs_dispatcher *dispatcher, struct fs_store *store)
{
	dispatcher->store = store;
	FS_TRY(fs_orphans_announce(store, &dispatcher->alerting)
		       ?: fs_orphans_adopt(store, &dispatcher->alerting));
	if (!dispatcher->channels.count)
		fs_log(FS_LOG_INFO, "no_channel",
		       "a new crash is only logged; give --webhook, --alertmanager, --slack or --pagerduty "
		       "to be alerted");
	FS_ARRAY_EACH(channel, &dispatcher->channels) {
		int result = pthread_create(&channel->thread, NULL, run, channel);
		if (result)
			return fs_error_os(result, "start the thread of %s", channel->name);
		channel->running = true;
		fs_log(FS_LOG_INFO, "channel", "number %td in the settings is called %s",
		       channel - dispatcher->channels.items + 1, channel->name);
	}
	return NULL;
}

const struct fs_alerting *fs_dispatcher_alerting(const struct fs_dispatcher *dispatcher)
{
	return &dispatcher->alerting;
}

bool fs_dispatcher_await_attempt(struct fs_dispatcher *dispatcher, uint64_t *seen, int64_t deadline)
{
	bool has_peers =
		dispatcher->store && dispatcher->store->ops->peers; /* a call may precede the start */
	int64_t until = has_peers ? FS_MIN(deadline, fs_clock_boot() + POLL_INTERVAL) : deadline;
	FS_LOCK(&dispatcher->mutex);
	while (dispatcher->attempts == *seen)
		if (!fs_wait_until(&dispatcher->changed, &dispatcher->mutex, until))
			return until < deadline;
	*seen = dispatcher->attempts;
	return true;
}

void fs_dispatcher_wake(void *context)
{
	struct fs_dispatcher *dispatcher = context;
	FS_LOCK(&dispatcher->mutex);
	FS_ARRAY_EACH(channel, &dispatcher->channels)
		channel->woken = true;
	pthread_cond_broadcast(&dispatcher->changed);
}

void fs_dispatcher_free(struct fs_dispatcher *dispatcher)
{
	if (!dispatcher)
		return;
	dispatcher->stopping = true;
	fs_dispatcher_wake(dispatcher);
	FS_ARRAY_EACH(channel, &dispatcher->channels) {
		if (channel->running)
			pthread_join(channel->thread, NULL);
		channel->ops->close(channel->state);
	}
	fs_array_fini(&dispatcher->channels);
	fs_array_fini(&dispatcher->routes);
	fs_arena_fini(&dispatcher->arena);
	free(dispatcher);
}
