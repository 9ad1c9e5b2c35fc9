/* The frames and exceptions of .NET that are never to blame. Private to this folder. */
#pragma once

#include "common/stack/stack.h"

/* Whether it is managed code, or a stub of the runtime's. */
bool fs_frame_is_dotnet(const struct fs_frame *frame);

/* These give words that follow "skipped as", or NULL. */
/* For a frame of .NET. */
const char *fs_dotnet_skip_reason(const struct fs_frame *frame);
/* For a native frame in a process that runs .NET. */
const char *fs_dotnet_native_skip_reason(const struct fs_frame *frame);
/* For a method that only checks, throws or gives up on behalf of its caller. */
const char *fs_dotnet_wrapper_role(const char *method);

/* Whether the frame only delivers a failure or a call, so that it says nothing even if no other is left. */
bool fs_dotnet_is_plumbing(const struct fs_frame *frame);
/* Whether an exception of this type says no more than that its inner exception was thrown. */
bool fs_dotnet_type_only_wraps(const char *type);
