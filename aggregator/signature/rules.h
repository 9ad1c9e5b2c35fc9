/* The frames that a crash passes through but that are never to blame for it. */
#pragma once

#include "common/stack/frame.h"

/* Why the frame is skipped, as words that follow "skipped as"; NULL if it may be blamed. */
const char *fs_skip_reason(const struct fs_frame *frame);
