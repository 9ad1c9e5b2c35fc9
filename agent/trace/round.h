/* FS_SERVICE_VISIT: a client's round of visits, made a few at each turn of the tracer's loop. */
#pragma once

#include "agent/trace/service.h"

fs_verb_fn fs_round_start;
/* As in struct fs_duty. */
int64_t fs_round_turn(struct fs_client *client);
void fs_round_end(struct fs_client *client);
