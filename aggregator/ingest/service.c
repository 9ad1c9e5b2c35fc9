#include "aggregator/ingest/service.h"

#include "aggregator/ingest/delivery.h"
#include "common/base/log.h"

static struct fs_error *push(struct fs_rpc_context *context, const void *request, void *reply_message)
{
	struct fs_ingest *ingest = context->state;
	int64_t sent = context->received -
		       fs_transit_delay(&ingest->transit, context->sender, context->received_boot);
	struct fs_delivery delivery;
	FS_TRY(fs_delivery_prepare(context->arena, request, context->sender, sent, &delivery));
	delivery.channels = ingest->channels;
	FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
	FS_TRY(ingest->store->ops->put(ingest->store, &delivery, &receipt));
	if (receipt.new_crashes.count)
		ingest->on_alerts(ingest->context);
	char id[FS_SIGNATURE_ID_LENGTH + 1];
	FS_ARRAY_EACH(crash, &receipt.new_crashes)
		fs_log(FS_LOG_INFO, "new_crash", "%s on %s: %s", fs_signature_id(&(*crash)->fingerprint, id),
		       delivery.batch->host->name, (*crash)->title);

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
