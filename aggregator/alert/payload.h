/* An alert as JSON for programs: the webhook's body, which docs/alerts.md describes. */
#pragma once

#include "proto/json.h"

/* A new reference; NULL when memory runs out. */
json_t *fs_alert_payload(const Fs__Alert *alert);
