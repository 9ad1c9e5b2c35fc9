/* A host's clocks as they travel, and how the receiver turns them into its own time. */
#pragma once

#include "common/base/clock.h"
#include "proto/envelope.pb-c.h"

/* This host's clocks now. The boot ID is static text. Thread-safe. */
Fs__Clocks fs_clocks_read(void);
/* Whether no value is negative, so that their differences cannot overflow. Accepts NULL. */
bool fs_clocks_are_valid(const Fs__Clocks *clocks);
/*
 * The receiver's time for the moment `then`, given that the same host's clocks read `sent` when the
 * receiver's read `now`. Within one boot the sender's wall clock plays no part. Never after `now`.
 */
int64_t fs_clocks_translate(const Fs__Clocks *then, const Fs__Clocks *sent, int64_t now);
