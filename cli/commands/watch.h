/* --watch: one question again and again. */
#pragma once

#include "cli/commands/command.h"

/* As fs_invocation_ask, until Ctrl-C. Once there has been an answer, an aggregator that is away ends nothing.
 */
FS_MUST_CHECK struct fs_error *fs_invocation_watch(const struct fs_invocation *invocation, const char *method,
						   const ProtobufCMessage *request,
						   const struct fs_renderer *renderer);
