#include "aggregator/alert/dispatcher.h"

#include "aggregator/alert/webhook.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/text.h"

#define RETRY_FIRST FS_SECOND
#define RETRY_LONGEST (5 * FS_MINUTE)
#define GIVE_UP_AFTER (7 * FS_DAY)
/* After the store failed; and the longest sleep, as the wall clock may step. */
#define STORE_RETRY FS_SECOND
#define SLEEP_MAX FS_MINUTE

static const struct fs_notifier_ops *const notifiers[] = { &fs_webhook_notifier };

struct channel {
	struct fs_dispatcher *dispatcher;
	const struct fs_notifier_ops *ops;
	void *state;
	const char *name;
	pthread_t thread;
	bool running, woken;
};

struct fs_dispatcher {
	struct fs_arena arena;
	struct fs_store *store;
	struct fs_strings names;
	FS_ARRAY(struct channel) channels;
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	atomic_bool stopping;
};

static void pause_channel(struct channel *channel, int64_t duration)
{
	struct fs_dispatcher *dispatcher = channel->dispatcher;
	int64_t until = fs_clock_boot() + FS_MIN(duration, SLEEP_MAX);
	FS_LOCK(&dispatcher->mutex);
	while (!channel->woken && !dispatcher->stopping &&
	       fs_wait_until(&dispatcher->changed, &dispatcher->mutex, until))
		;
	channel->woken = false;
}

/* Until this is stored the alert would be sent again, so nothing else is sent meanwhile. */
static void record(struct channel *channel, const char *id, const struct fs_alert_attempt *attempt)
{
	struct fs_store *store = channel->dispatcher->store;
	while (fs_log_failure(FS_LOG_ERROR, "outbox_failed",
			      store->ops->record_attempt(store, id, attempt)) &&
	       !channel->dispatcher->stopping)
		pause_channel(channel, STORE_RETRY);
}

static void attempt_once(struct channel *channel, const struct fs_pending_alert *pending)
{
	const Fs__Alert *alert = pending->alert;
	const char *title = alert->signature ? alert->signature->title : alert->type;
	struct fs_send_result result = { 0 };
	FS_AUTO(error) struct fs_error *error = channel->ops->send(channel->state, pending, &result);
	char text[FS_ERROR_TEXT_MAX], wait_text[FS_TIME_TEXT_MAX];
	struct fs_alert_attempt attempt = { FS_ALERT_DELIVERED, fs_clock_wall(),
					    fs_error_format(error, text) };
	if (!error) {
		fs_log(FS_LOG_INFO, "alert_sent", "%s to %s: %s", alert->type, channel->name, title);
	} else if (result.is_final || attempt.time - alert->time_ns > GIVE_UP_AFTER) {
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
	record(channel, pending->id, &attempt);
}

static void *run(void *context)
{
	struct channel *channel = context;
	struct fs_store *store = channel->dispatcher->store;
	while (!channel->dispatcher->stopping) {
		FS_AUTO(arena) struct fs_arena arena = { 0 };
		struct fs_pending_alert pending = { 0 };
		int64_t now = fs_clock_wall(), due = 0;
		if (fs_log_failure(FS_LOG_ERROR, "outbox_failed",
				   store->ops->next_alert(store, channel->name, now, &arena, &pending, &due)))
			pause_channel(channel, STORE_RETRY);
		else if (due > now)
			pause_channel(channel, due - now);
		else
			attempt_once(channel, &pending);
	}
	return NULL;
}

static struct fs_error *add_channel(struct fs_dispatcher *dispatcher,
				    const struct fs_alert_settings *settings,
				    const struct fs_notifier_ops *ops, const char *target)
{
	struct fs_hash hash = fs_hash_bytes(target, strlen(target));
	char digits[13];
	struct channel channel = { .dispatcher = dispatcher, .ops = ops };
	FS_NEED(channel.name = fs_arena_printf(&dispatcher->arena, "%s-%s", ops->name,
					       fs_text_hex(digits, &hash, sizeof digits / 2)));
	FS_ARRAY_EACH(earlier, &dispatcher->channels)
		if (fs_equal(earlier->name, channel.name))
			return NULL; /* named twice, told once */
	FS_NEED(fs_array_reserve(&dispatcher->channels, dispatcher->channels.count + 1));
	FS_TRY(fs_strings_add(&dispatcher->names, &dispatcher->arena, channel.name));
	FS_TRY(ops->open(settings, target, &dispatcher->stopping, &channel.state));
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
		for (size_t j = 0; j < targets->count; j++)
			FS_TRY(add_channel(dispatcher, settings, notifiers[i], targets->items[j]));
	}
	*ret = fs_take(dispatcher);
	return NULL;
}

struct fs_error *fs_dispatcher_start(struct fs_dispatcher *dispatcher, struct fs_store *store)
{
	dispatcher->store = store;
	/* The URL that failed may have been corrected, and its crashes will never be new again. */
	size_t adopted = 0;
	FS_TRY(store->ops->adopt_alerts(store, &dispatcher->names, &adopted));
	if (adopted)
		fs_log(FS_LOG_INFO, "alerts_adopted",
		       "%zu that waited for a channel which is gone go to a new one", adopted);
	if (!dispatcher->channels.count)
		fs_log(FS_LOG_INFO, "no_channel", "a new crash is only logged; give --webhook to be alerted");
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

const struct fs_strings *fs_dispatcher_channels(const struct fs_dispatcher *dispatcher)
{
	return &dispatcher->names;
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
	fs_arena_fini(&dispatcher->arena);
	free(dispatcher);
}
