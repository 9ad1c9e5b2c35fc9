/*
 * Empties the outbox. Each channel has its own thread, so a dead one delays no other. An alert stays in the
 * store until its receiver has taken it, so retries survive a restart; one that was taken just before a kill
 * is sent again.
 */
#pragma once

#include "aggregator/alert/notifier.h"
#include "aggregator/store/store.h"

struct fs_dispatcher;

/* Checks the settings and sets up their channels. Sends nothing yet. */
FS_MUST_CHECK struct fs_error *fs_dispatcher_new(const struct fs_alert_settings *settings,
						 struct fs_dispatcher **ret);
/* Borrows `store`. */
FS_MUST_CHECK struct fs_error *fs_dispatcher_start(struct fs_dispatcher *dispatcher, struct fs_store *store);
/* Lends the routes and the rules. */
const struct fs_alerting *fs_dispatcher_alerting(const struct fs_dispatcher *dispatcher);
/*
 * Waits until an attempt is stored that `*seen`, 0 at first, does not count. False at the deadline.
 * Thread-safe. With a shared store it also returns now and then, as another aggregator may have made one.
 */
bool fs_dispatcher_await_attempt(struct fs_dispatcher *dispatcher, uint64_t *seen, int64_t deadline);
/* New alerts are in the outbox. Thread-safe; the argument is the dispatcher. */
void fs_dispatcher_wake(void *context);
void fs_dispatcher_free(struct fs_dispatcher *dispatcher); /* accepts NULL */
FS_DEFINE_CLEANUP(dispatcher, fs_dispatcher_free)
