/* Brings a build's staged symbols into use, together with what they make of the stored crashes. */
#pragma once

#include "aggregator/intake/intake.h"

/* Raises no alert, and sets the reply's counts. If it is cut short, it can be done again. */
FS_MUST_CHECK struct fs_error *fs_adopt(struct fs_intake *intake, const struct fs_build *build,
					Fs__UploadReply *reply);
