/* The values that a shell is offered beyond those of the manual. */
#pragma once

#include "common/manual/completion.h"

/* Services, hosts and crashes from the aggregator, and this host's processes. Never reports a failure. */
void fs_cli_offer_values(struct fs_completion *completion);
