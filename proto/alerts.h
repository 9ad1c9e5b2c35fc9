/* What an alert of any version is about. None of these gives NULL. */
#pragma once

#include "proto/alert.pb-c.h"

/* Of its crash or exception; "" if it has neither. */
const char *fs_alert_subject_id(const Fs__Alert *alert);
const char *fs_alert_title(const Fs__Alert *alert);
const char *fs_alert_service(const Fs__Alert *alert);
const char *fs_alert_release(const Fs__Alert *alert);
const char *fs_alert_host(const Fs__Alert *alert);
