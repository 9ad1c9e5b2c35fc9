/* A way to tell people of an alert. A new one is a file with this table, and a row in dispatcher.c. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/records.h"

struct fs_alert_settings {
	struct fs_strings webhooks;
	const char *webhook_secret_file; /* may be NULL */
};

struct fs_send_result {
	bool is_final;	     /* after a failure: trying again is useless */
	int64_t retry_after; /* after a failure: the least wait that the receiver asked for */
};

struct fs_notifier_ops {
	const char *name;
	/* Each target is one channel. A target may hold a credential: it is never logged or stored. */
	const struct fs_strings *(*targets)(const struct fs_alert_settings *settings);
	/* Contacts nobody. A send under way ends soon after `*stopping` is set. */
	struct fs_error *(*open)(const struct fs_alert_settings *settings, const char *target,
				 const atomic_bool *stopping, void **ret_state);
	/* One attempt. Only the channel's own thread calls it. */
	struct fs_error *(*send)(void *state, const struct fs_pending_alert *alert,
				 struct fs_send_result *result);
	void (*close)(void *state);
};
