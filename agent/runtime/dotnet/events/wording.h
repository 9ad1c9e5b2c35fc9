/* An event's texts as people read them. Both functions append UTF-8 of a bounded length. */
#pragma once

#include "agent/runtime/dotnet/events/nettrace.h"

/* "Shop.Missing`1[System.Int32]" becomes "Shop.Missing<int>". */
void fs_event_put_type(struct fs_buffer *out, struct fs_wide_text type);
/* Nothing if the exception has no message. */
void fs_event_put_message(struct fs_buffer *out, struct fs_wide_text message);
