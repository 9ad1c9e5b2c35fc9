/* The Upload service of symbols.proto. */
#pragma once

#include "aggregator/intake/intake.h"
#include "proto/rpc/service.h"

struct fs_uploads;

/* Borrows `intake`, and starts a thread. */
FS_MUST_CHECK struct fs_error *fs_uploads_open(struct fs_intake *intake, struct fs_uploads **ret);
/* Stops the intake. Call it after the server has closed. Accepts NULL. */
void fs_uploads_close(struct fs_uploads *uploads);
FS_DEFINE_CLEANUP(uploads, fs_uploads_close)
struct fs_rpc_service fs_upload_service(struct fs_uploads *uploads);
