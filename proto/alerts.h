/* What an alert of any version is about. None of these gives NULL. */
#pragma once

#include "proto/alert.pb-c.h"

const char *fs_alert_title(const Fs__Alert *alert);
const char *fs_alert_service(const Fs__Alert *alert);
const char *fs_alert_release(const Fs__Alert *alert);
const char *fs_alert_host(const Fs__Alert *alert);
