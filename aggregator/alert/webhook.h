/* Webhooks, as the Standard Webhooks specification has them. */
#pragma once

#include "aggregator/alert/notifier.h"
#include "common/base/buffer.h"

extern const struct fs_notifier_ops fs_webhook_notifier;

/* Appends the value of the webhook-signature header. */
void fs_webhook_sign(struct fs_buffer *out, const void *key, size_t key_size, const char *id, int64_t seconds,
		     const char *body);
