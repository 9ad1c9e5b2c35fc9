/* Retention for the audit log, which is never rewritten: it is set aside daily, and whole files go. */
#pragma once

#include "common/base/error.h"

/* Sets the log aside if it began before today, and removes those that were last written before `horizon`. */
FS_MUST_CHECK struct fs_error *fs_audit_files_expire(int dir, int64_t now, int64_t horizon);
