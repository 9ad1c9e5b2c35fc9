/* The memory readings of a batch: checked, and put on the aggregator's clock. */
#pragma once

#include "aggregator/store/records.h"

/* Sets the delivery's footprints from its batch and its time. They live in `arena`. */
FS_MUST_CHECK struct fs_error *fs_footprints_prepare(struct fs_arena *arena, struct fs_delivery *delivery);
