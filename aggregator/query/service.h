/* The Query service of query.proto. */
#pragma once

#include "aggregator/store/store.h"
#include "proto/rpc/service.h"

/* Borrows `store`. */
struct fs_rpc_service fs_query_service(struct fs_store *store);
