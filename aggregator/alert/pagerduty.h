/* PagerDuty's Events API, version 2. A signature is one incident there. */
#pragma once

#include "aggregator/alert/notifier.h"

extern const struct fs_notifier_ops fs_pagerduty_notifier;

/* An option check, for a target whose address is a routing key. */
FS_MUST_CHECK struct fs_error *fs_pagerduty_check(const char *text);
