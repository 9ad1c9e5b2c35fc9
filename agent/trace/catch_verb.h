/* FS_SERVICE_CATCH, as a verb and a duty of service.h. */
#pragma once

#include "agent/trace/service.h"

fs_verb_fn fs_catch_verb_start;
void fs_catch_verb_end(struct fs_client *client);
