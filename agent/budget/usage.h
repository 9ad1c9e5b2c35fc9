/* What this process uses, as its budget counts it. */
#pragma once

#include "common/base/macros.h"

/* The time of all its threads, in nanoseconds. */
int64_t fs_usage_cpu(void);
/* Its resident bytes without those of files, which the kernel can take back; 0 if that cannot be read. */
uint64_t fs_usage_memory(void);
/* Returns freed memory to the system. */
void fs_usage_trim(void);
