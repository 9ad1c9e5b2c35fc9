/* --type: which types a request wants. */
#pragma once

#include "agent/inspect/heap/inquiry.h"

/* Marks the others as sifted out, of those that are known by now. It may be a visit's `before_pause`. */
FS_MUST_CHECK struct fs_error *fs_sift_types(struct fs_heap_visit *visit);
/* Says so, and what is near, if the request names types and the heap has an object of none. */
FS_MUST_CHECK struct fs_error *fs_note_unmatched_types(struct fs_inquiry *inquiry);
