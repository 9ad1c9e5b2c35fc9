/*
 * The JIT of .NET inlines methods and leaves others by tail calls, by tier and by version. These give a
 * fingerprint the hashes by which the forms of one crash then meet. Private to this folder.
 */
#pragma once

#include "aggregator/signature/draft.h"

/* For a cycle of methods: its hash becomes that of their set, and each part of the set is a plain form. */
FS_MUST_CHECK struct fs_error *fs_optimised_cycle(struct fs_draft *draft, struct fs_fingerprint *fingerprint);
/*
 * For a draft whose last token is a method. Once that is gone, its caller is blamed at the line of the call.
 * So the places of its callers are plain forms, which only a report of that very line can meet.
 */
FS_MUST_CHECK struct fs_error *fs_optimised_method(struct fs_draft *draft,
						   struct fs_fingerprint *fingerprint);
