#include "aggregator/ingest/service.h"

#include "aggregator/ingest/delivery.h"
#include "aggregator/ingest/throws.h"
#include "aggregator/sharing/filing.h"
#include "common/base/health.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/text.h"

/* An agent whose call failed tries again well within this. */
#define FAILURE_LASTS FS_MINUTE

FS_COUNTER(batches, "fleetstack_aggregator_batches_total", "Batches that were stored.");
FS_COUNTER(duplicates, "fleetstack_aggregator_duplicate_batches_total",
	   "Batches that had been stored before.");
FS_COUNTER(samples, "fleetstack_aggregator_samples_total", "Samples in stored batches.");
FS_COUNTER(deaths, "fleetstack_aggregator_crashes_total",
	   "Deaths in stored batches, as often as each was reported.");
FS_COUNTER(dropped, "fleetstack_aggregator_agents_dropped_total", "What agents say that they had to drop.",
	   "kind");

static void count_batch(const struct fs_delivery *delivery, const struct fs_receipt *receipt)
{
	const Fs__Batch *batch = delivery->batch;
	if (!batch || receipt->missing.count)
		return;
	fs_count(receipt->duplicate ? &duplicates : &batches, 1);
	if (receipt->duplicate)
		return;
	double sampled = 0;
	for (size_t i = 0; i < batch->n_profiles; i++)
		for (size_t j = 0; j < batch->profiles[i]->n_counts; j++)
			sampled += (double)batch->profiles[i]->counts[j];
	fs_count(&samples, sampled);
	for (size_t i = 0; i < batch->n_crashes; i++)
		fs_count(&deaths, delivery->crashes[i].death_count);
	fs_count(&dropped, batch->dropped ? batch->dropped->samples : 0, "samples");
	fs_count(&dropped, batch->dropped ? batch->dropped->crashes : 0, "crashes");
}

static struct fs_error *put(struct fs_store *store, const struct fs_delivery *delivery,
			    struct fs_receipt *receipt)
{
	struct fs_error *error = store->ops->put(store, delivery, receipt);
	/* A refusal is the caller's fault, and a call that writes nothing proves nothing. */
	if (error ? error->code == FS_UNAVAILABLE || error->code == FS_OS || error->code == FS_NOMEM
		  : !receipt->missing.count && !receipt->duplicate)
		fs_health_tell(FS_HEALTH_OF_STORE, error, FAILURE_LASTS);
	if (!error)
		count_batch(delivery, receipt);
	return error;
}

static void log_news(const struct fs_news *news, const char *host)
{
	if (fs_equal(news->type, FS_ALERT_NEW))
		fs_log(FS_LOG_INFO, "new_crash", "%s on %s: %s", news->id, host, news->subject);
	else
		fs_log(FS_LOG_INFO, "alert_raised", "%s%s%s on %s: %s", news->type, *news->id ? " " : "",
		       news->id, host, news->subject);
}

static void note_limits(const struct fs_receipt *receipt, const Fs__PushRequest *request)
{
	for (enum fs_quota quota = 0; quota < FS_QUOTA_COUNT; quota++) {
		if (!receipt->limited[quota])
			continue;
		fs_quota_note(quota, 1);
		fs_log(FS_LOG_WARNING, "limit_reached", "%s is past the limit '%s'; fix: %s",
		       (request->batch ? request->batch->host : request->status->host)->name,
		       fs_quota_words[quota].name, fs_quota_words[quota].remedy);
	}
}

static struct fs_error *prepare(struct fs_rpc_context *context, const Fs__PushRequest *request,
				struct fs_delivery *delivery)
{
	struct fs_ingest *ingest = context->state;
	FS_AUTO(namer) struct fs_namer namer = { ingest->library, context->arena, .marks_machinery = true };
	int64_t sent = context->received -
		       fs_transit_delay(&ingest->transit, context->sender, context->received_boot);
	FS_TRY(fs_delivery_prepare(context->arena, ingest->rules, &namer, request, context->sender, sent,
				   delivery));
	delivery->alerting = ingest->alerting;
	delivery->limits = ingest->limits;
	return ingest->alerting->rules.new_exceptions
		       ? fs_throws_identify(context->arena, ingest->rules, &namer, delivery)
		       : NULL;
}

/* Naming keeps files open, for which the many threads that wait for commits have no descriptors. */
static struct fs_error *prepare_in_turn(struct fs_rpc_context *context, const Fs__PushRequest *request,
					struct fs_delivery *delivery)
{
	static pthread_mutex_t turns[2] = { PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER };
	FS_LOCK(&turns[(unsigned)context->connection % FS_COUNT(turns)]);
	return prepare(context, request, delivery);
}

static struct fs_error *deliver(struct fs_rpc_context *context, const Fs__PushRequest *request,
				struct fs_delivery *delivery, struct fs_receipt *receipt)
{
	struct fs_ingest *ingest = context->state;
	const Fs__Batch *batch = request->batch;
	bool names =
		batch && (batch->n_crashes || (ingest->alerting->rules.new_exceptions && batch->n_throws));
	FS_AUTO(filing_hold) struct fs_filing_hold hold = { 0 };
	if (names)
		FS_TRY(fs_hold_for_filing(ingest->library, &hold));
	FS_TRY((names ? prepare_in_turn : prepare)(context, request, delivery));
	return put(ingest->store, delivery, receipt);
}

/* A host that is missing is refused later, as malformed. */
static struct fs_error *check_hosts(const struct fs_rpc_context *context, const Fs__PushRequest *request)
{
	const Fs__Host *hosts[] = { request->status ? request->status->host : NULL,
				    request->batch ? request->batch->host : NULL };
	for (size_t i = 0; i < FS_COUNT(hosts); i++)
		FS_TRY(hosts[i] ? fs_rpc_check_host(context, hosts[i]->name) : NULL);
	return NULL;
}

static struct fs_error *give_numbers(struct fs_rpc_context *context, const Fs__ShortBatch *short_batch,
				     const struct fs_delivery *delivery, bool is_new, Fs__PushReply *reply)
{
	struct fs_ingest *ingest = context->state;
	FS_NEED(FS_MESSAGE_NEW(context->arena, reply->numbers, numbers));
	if (!is_new)
		return NULL;
	return fs_lexicon_number(&ingest->lexicon, context->arena, delivery,
				 short_batch ? short_batch->n_stacks : delivery->batch->n_stacks,
				 short_batch ? short_batch->n_frames : delivery->batch->n_frames,
				 reply->numbers);
}

static struct fs_error *push(struct fs_rpc_context *context, const void *request_message, void *reply_message)
{
	struct fs_ingest *ingest = context->state;
	Fs__PushRequest whole = *(const Fs__PushRequest *)request_message;
	const Fs__PushRequest *request = &whole;
	if (whole.short_batch) {
		if (whole.batch)
			return fs_error_new(FS_MALFORMED, "a call has a batch or a short one, and not both");
		FS_TRY(fs_lexicon_expand(&ingest->lexicon, context->arena, whole.short_batch, &whole.batch));
		if (!whole.batch)
			return NULL;
	}
	FS_TRY(check_hosts(context, request));
	context->parked = request->batch && !context->caller_gone &&
			  ingest->delays(ingest->delays_context, request->batch, context->waiter);
	if (context->parked)
		return NULL;
	struct fs_delivery delivery = { 0 };
	FS_AUTO(receipt) struct fs_receipt receipt = { 0 };
	FS_TRY(deliver(context, request, &delivery, &receipt));
	note_limits(&receipt, request);
	if (receipt.news.count)
		ingest->on_alerts(ingest->context);
	FS_ARRAY_EACH(news, &receipt.news)
		log_news(news, (delivery.batch ? delivery.batch->host : delivery.status->host)->name);

	Fs__PushReply *reply = reply_message;
	reply->only_host = context->only_host ?: "";
	reply->duplicate = receipt.duplicate;
	FS_NEED(FS_ARENA_NEW(context->arena, reply->missing_stacks, receipt.missing.count));
	FS_ARRAY_EACH(hash, &receipt.missing)
		reply->missing_stacks[reply->n_missing_stacks++] = fs_bytes(*hash, sizeof **hash);
	if (!whole.batch || !(whole.short_batch || whole.wants_numbers))
		return NULL;
	return give_numbers(context, whole.short_batch, &delivery,
			    !receipt.duplicate && !receipt.missing.count, reply);
}

struct fs_rpc_service fs_ingest_service(struct fs_ingest *ingest)
{
	static const struct fs_rpc_method methods[] = { { "Push", FS_ROLE_AGENT, push } };
	/* Most threads wait for a commit, and the more there are, the more batches share one. That of a
	 * cluster takes ten times as long. */
	unsigned threads = ingest->store && ingest->store->ops->peers ? 256 : 64;
	return (struct fs_rpc_service){ &fs__ingest__descriptor, methods,
					FS_COUNT(methods),	 .threads = threads,
					.queue_max = 256,	 .state = ingest,
					.parked_max = 256,	 .ranks_calls = true };
}
