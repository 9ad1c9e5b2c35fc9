/* Runs one call within its service's bounds on cost, lowers its priority if it is slow, and words the
 * refusal. */
#pragma once

#include <stdatomic.h>

#include "proto/rpc/dispatch.h"

/* As fs_rpc_invoke. It stops once another thread raises `caller_gone`, if the service bounds its cost. */
FS_MUST_CHECK struct fs_error *fs_rpc_invoke_within_cost(const struct fs_rpc_routes *routes,
							 struct fs_rpc_exchange *exchange,
							 const atomic_bool *caller_gone);
