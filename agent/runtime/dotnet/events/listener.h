/* Hears the exceptions of .NET processes, through a session on each one's diagnostics socket. */
#pragma once

#include "agent/runtime/listener.h"

extern const struct fs_listener_ops fs_dotnet_listener;
