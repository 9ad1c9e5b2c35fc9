#include "aggregator/query/query.h"

struct fs_error *fs_query_about(struct fs_rpc_context *context, const void *request FS_UNUSED,
				void *reply_message)
{
	Fs__AboutReply *reply = reply_message;
	reply->version = FS_VERSION;
	reply->role = fs_role_name(context->role);
	return NULL;
}
