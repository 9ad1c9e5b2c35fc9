/* Prometheus Alertmanager, which forgets an alert unless it is reminded. */
#pragma once

#include "aggregator/alert/notifier.h"

extern const struct fs_notifier_ops fs_alertmanager_notifier;
