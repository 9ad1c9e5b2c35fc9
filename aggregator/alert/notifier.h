/* A way to tell people of an alert. A new one is a file with this table, and a row in dispatcher.c. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/records.h"

struct fs_alert_settings {
	struct fs_strings webhooks, alertmanagers, slacks, pagerduty_keys; /* as target.h reads them */
	const char *webhook_secret_file;				   /* may be NULL */
	const char *pagerduty_url;
	int64_t resend;
	struct fs_alert_rules rules;
};

/* Filled after a failure. */
struct fs_send_result {
	long status;	     /* of HTTP; 0 if there was no answer */
	bool is_final;	     /* trying again is useless */
	int64_t retry_after; /* the least wait that the receiver asked for */
};

struct fs_notifier_ops {
	const char *name;   /* also of its option */
	bool has_incidents; /* as in struct fs_route; it is then also sent the alerts that close them */
	size_t digest_size; /* what the entries of one message may add up to, by fs_digest_entry_size */
	/* Each target is one channel. A target may hold a credential: it is never logged or stored. */
	const struct fs_strings *(*targets)(const struct fs_alert_settings *settings);
	/* Contacts nobody. A send under way ends soon after `*stopping` is set. */
	struct fs_error *(*open)(const struct fs_alert_settings *settings, const char *target,
				 const atomic_bool *stopping, void **ret_state);
	/* One attempt. Only the channel's own thread calls it. */
	struct fs_error *(*send)(void *state, const struct fs_pending_alert *alert,
				 struct fs_send_result *result);
	/* Reminds the receiver of alerts that are still open. NULL if it needs no reminding. */
	struct fs_error *(*resend)(void *state, const fs_pending_alerts *alerts);
	void (*close)(void *state);
};

/*
 * What a receiver knows an incident by: the same for the alerts of one crash, and for a close as for its
 * alert.
 */
static inline const char *fs_incident_key(const struct fs_pending_alert *pending)
{
	const Fs__Alert *alert = pending->alert;
	if (alert->signature)
		return alert->signature->id;
	return alert->closed_ns ? alert->closes : pending->id;
}
