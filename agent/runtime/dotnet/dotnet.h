/* .NET 8 to 10. Frames, exceptions and deaths are read from the process's memory and files alone. */
#pragma once

#include "agent/runtime/runtime.h"

#define FS_RUNTIME_DOTNET "dotnet"

extern const struct fs_runtime_ops fs_dotnet_runtime;
