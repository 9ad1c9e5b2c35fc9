#include "aggregator/ingest/service.h"

#include "aggregator/ingest/delivery.h"

static void fs_cleanup_receipt(struct fs_receipt *receipt)
{
	fs_array_fini(&receipt->missing);
}

static struct fs_error *push(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	const struct fs_ingest *ingest = context->state;
	struct fs_delivery delivery;
	FS_TRY(fs_delivery_prepare(context->arena, request, context->sender, context->received, &delivery));
	delivery.channels = ingest->channels;
	FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
	FS_TRY(ingest->store->ops->put(ingest->store, &delivery, &receipt));
	if (receipt.alerts)
		ingest->on_alerts(ingest->context);

	Fs__PushReply *reply = reply_message;
	reply->duplicate = receipt.duplicate;
	FS_NEED(FS_ARENA_NEW(context->arena, reply->missing_stacks, receipt.missing.count));
	FS_ARRAY_EACH(hash, &receipt.missing)
		reply->missing_stacks[reply->n_missing_stacks++] = fs_bytes(*hash, sizeof **hash);
	return NULL;
}

struct fs_rpc_service fs_ingest_service(struct fs_ingest *ingest)
{
	static const struct fs_rpc_method methods[] = { { "Push", FS_ROLE_AGENT, push } };
	/* One thread decodes while the other commits. */
	return (struct fs_rpc_service){ &fs__ingest__descriptor, methods,
					FS_COUNT(methods),	 .threads = 2,
					.queue_max = 256,	 .state = ingest };
}
