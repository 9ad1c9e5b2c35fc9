/* How much memory an inspection may take without bringing the OOM killer on the processes around it. */
#pragma once

#include <stddef.h>

/* In bytes. It also makes this process the killer's first choice. */
size_t fs_spare_memory(void);
