/*
 * What is to blame where a runtime other than .NET has frames of its own. Nothing here knows which runtime it
 * is: its plug-in has flagged the machinery. Private to this folder.
 */
#pragma once

#include "aggregator/signature/draft.h"

/* Whether the offending thread or an exception's trace has such a frame. */
bool fs_facts_are_managed(const struct fs_crash_facts *facts);
/* As fs_dotnet_choose_evidence. */
FS_MUST_CHECK struct fs_error *fs_managed_choose_evidence(struct fs_draft *draft,
							  struct fs_crash_facts *facts);
/* As fs_blame_functions: any native code of the program's and the function that called it, or else three. */
FS_MUST_CHECK struct fs_error *fs_managed_blame(struct fs_draft *draft, size_t first);
