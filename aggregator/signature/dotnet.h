/*
 * What is to blame in a process that runs .NET. Optimised code inlines methods and leaves them by tail calls,
 * and no report shows those, so one method decides and its callers have no say. Private to this folder.
 */
#pragma once

#include "aggregator/signature/draft.h"

/* Whether the offending thread or an exception's trace has a frame of .NET. */
bool fs_facts_are_dotnet(const struct fs_crash_facts *facts);
/*
 * Sets the exception and the stack of `facts`, which are the draft's, to those that tell most of the bug. The
 * stack may then be an exception's trace.
 */
FS_MUST_CHECK struct fs_error *fs_dotnet_choose_evidence(struct fs_draft *draft,
							 struct fs_crash_facts *facts);
/* As fs_blame_functions: any native code of the program's, and then the one method. */
FS_MUST_CHECK struct fs_error *fs_dotnet_blame(struct fs_draft *draft, size_t first);
