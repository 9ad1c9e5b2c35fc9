/* FS_SERVICE_PAUSE and FS_SERVICE_RESUME: a whole process stands still while an inspector reads it. */
#pragma once

#include "agent/trace/service.h"

fs_verb_fn fs_halt_begin, fs_halt_resume;
/* As in struct fs_duty. */
int64_t fs_halt_turn(struct fs_client *client);
void fs_halt_end(struct fs_client *client);
