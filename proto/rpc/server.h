/* Serves RPC services on one nng REP socket, on threads of its own. */
#pragma once

#include "proto/rpc/dispatch.h"
#include "proto/rpc/listener.h"

struct fs_rpc_server;

/* Borrows `routes` and all that it points to. Nobody can call until a listener is added. */
FS_MUST_CHECK struct fs_error *fs_rpc_server_open(const struct fs_rpc_routes *routes,
						  const struct fs_certificate *certificate,
						  struct fs_rpc_server **ret);
/* Lends the listeners, for the caller to add to and to check. */
struct fs_listeners *fs_rpc_server_listeners(struct fs_rpc_server *server);
/* Whether a service has left calls waiting, and taken none, since this was last asked. */
bool fs_rpc_server_is_stuck(struct fs_rpc_server *server);
/* Lets running handlers finish, but for queries, and drops the calls that wait. Accepts NULL. */
void fs_rpc_server_close(struct fs_rpc_server *server);
FS_DEFINE_CLEANUP(rpc_server, fs_rpc_server_close)
