/*
 * An alert as text for people. What came from a watched process is cut to a bounded length and has its
 * controls spelled out, so it cannot start a line of its own. Markup is the notifier's to escape.
 */
#pragma once

#include "common/base/buffer.h"
#include "proto/alert.pb-c.h"

/* One line of under 1,000 bytes. */
void fs_alert_put_summary(struct fs_buffer *out, const Fs__Alert *alert);
/* Lines, the most needed first, without the summary and without a last line end. */
void fs_alert_put_details(struct fs_buffer *out, const Fs__Alert *alert);
/* No less than the bytes of the entry's line in the details, once it is escaped for any channel. */
size_t fs_digest_entry_size(const Fs__DigestEntry *entry);
