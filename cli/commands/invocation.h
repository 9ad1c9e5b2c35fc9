/* The steps that every fleet command takes: its filter, its call, and printing the reply. */
#pragma once

#include "cli/commands/command.h"
#include "proto/rpc/client.h"

extern const struct fs_option fs_common_options[], fs_filter_options[];

/* NULL when memory runs out. */
const char *fs_invocation_config_path(const struct fs_invocation *invocation);
/* Fills in what the arguments leave open: from the environment, then from the config file. */
FS_MUST_CHECK struct fs_error *fs_invocation_complete(struct fs_invocation *invocation,
						      struct fs_options *options);
FS_MUST_CHECK struct fs_error *fs_invocation_filter(const struct fs_invocation *invocation, Fs__Filter **ret);
/* `role` is the one that the calls will need. */
FS_MUST_CHECK struct fs_error *fs_invocation_open_client(const struct fs_invocation *invocation,
							 enum fs_role role, struct fs_rpc_client **ret);
/* Calls a method of the Query or Control service. The reply lives in the invocation's arena. */
FS_MUST_CHECK struct fs_error *fs_invocation_call(const struct fs_invocation *invocation, const char *method,
						  const ProtobufCMessage *request, void **ret_reply);
/*
 * Calls a method of the Query or Control service and prints its reply, which has a field `scope`. If
 * `ret_reply` is not NULL, it gets the reply.
 */
FS_MUST_CHECK struct fs_error *fs_invocation_ask(const struct fs_invocation *invocation, const char *method,
						 const ProtobufCMessage *request,
						 const struct fs_renderer *renderer, const void **ret_reply);
/* FS_UNSUPPORTED: the reply's scope shows that an option was ignored. fs_invocation_ask checks this. */
FS_MUST_CHECK struct fs_error *fs_invocation_check_understood(const struct fs_invocation *invocation,
							      const Fs__Scope *scope);
/* The members of a "scope" that tell what retention has taken from its range. */
json_t *fs_retention_json(const Fs__Scope *scope);
/* The part of fs_invocation_ask that fills the page. */
FS_MUST_CHECK struct fs_error *fs_invocation_render(const struct fs_invocation *invocation,
						    struct fs_page *page, const struct fs_renderer *renderer,
						    const void *reply);
/* For the methods whose request is the filter. */
FS_MUST_CHECK struct fs_error *fs_invocation_ask_filtered(const struct fs_invocation *invocation,
							  const char *method,
							  const struct fs_renderer *renderer);
/* The first operand, if it can be the start of an ID. */
FS_MUST_CHECK struct fs_error *fs_invocation_crash_id(const struct fs_invocation *invocation,
						      const char **ret);
/* The person at the keyboard, for the record: under sudo, not root. */
FS_MUST_CHECK struct fs_error *fs_invocation_user(const struct fs_invocation *invocation, const char **ret);
