/* What became of a signature, and who did it. */
#pragma once

#include "cli/render/page.h"
#include "proto/json.h"

/* "admin (token operator)". Accepts NULL. */
const char *fs_actor_text(struct fs_page *page, const Fs__Actor *actor);
/* One line, with its time. */
const char *fs_event_text(struct fs_page *page, const Fs__Event *event);
/* These give an object; NULL when memory runs out. The first accepts NULL. */
json_t *fs_actor_json(const Fs__Actor *actor);
json_t *fs_event_json(const Fs__Event *event);
