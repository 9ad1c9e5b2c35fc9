/* Ctrl-C and SIGTERM, turned into a wish to cancel. A second Ctrl-C ends the program. */
#pragma once

#include "common/base/error.h"

/* From here to the end of the program. May be called again. */
FS_MUST_CHECK struct fs_error *fs_interrupt_catch(void);
bool fs_interrupted(void);
/* Readable from the first signal on. */
int fs_interrupt_fd(void);
