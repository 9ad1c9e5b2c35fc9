/* The Control service of control.proto. */
#pragma once

#include "aggregator/alert/dispatcher.h"
#include "proto/rpc/service.h"

struct fs_control {
	struct fs_store *store;
	struct fs_dispatcher *dispatcher;
};

/* Borrows `control`. */
struct fs_rpc_service fs_control_service(struct fs_control *control);
