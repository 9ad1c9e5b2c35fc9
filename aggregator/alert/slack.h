/* Slack's incoming webhooks. */
#pragma once

#include "aggregator/alert/notifier.h"

extern const struct fs_notifier_ops fs_slack_notifier;

/* Appends the text of the message: escaped, and short enough that Slack neither splits nor cuts it. */
void fs_slack_put_text(struct fs_buffer *out, const Fs__Alert *alert);
