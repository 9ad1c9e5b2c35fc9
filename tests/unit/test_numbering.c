/* Short batches, from an agent's numbering over the wire to a lexicon. */
#include "agent/uplink/courier.h"
#include "aggregator/ingest/lexicon.h"
#include "proto/rpc/server.h"
#include "tests/unit/store_support.h"

/* `count` samples, of stacks that share frames and have folds, on three threads of two workloads. */
static Fs__Batch *make_varied(const char *stem, unsigned count)
{
	FS_AUTO(profiles) struct fs_profiles profiles = { 0 };
	for (unsigned i = 0; i < count; i++) {
		struct fs_profile *profile = NULL;
		struct fs_stack stack = make_stack(
			fs_arena_printf(&arena, "%s%u|%s%s%u|main", stem, i % 7 * (next_random() % 4),
					repeated("again|", next_random() % 3 * 5), stem, i % 2));
		assert_ok(fs_profiles_get(&profiles, &(struct fs_hash){ { i % 2 } }, &profile));
		require(profile);
		profile->message->workload = make_workload();
		profile->message->period_ns = PERIOD;
		assert_ok(fs_profiles_add(&profiles, profile, &"abc"[next_random() % 3], &stack, 1 + i));
		fs_profiles_note_depth(&profiles, 1 + i, 1000);
	}
	Fs__Batch built = *make_batch("a", 1, "f", 1), *batch = NULL;
	assert_ok(fs_profiles_export(&profiles, &built) ?: fs_message_dup(&arena, &built.base, &batch));
	return batch;
}

static uint64_t hash_text(const char *text)
{
	struct fs_hash hash = fs_hash_bytes(text, strlen(text));
	return fs_hash_short(&hash);
}

/* Of all that its profiles say, in any order, with the stacks as the aggregator identifies them. */
static uint64_t meaning_of(Fs__Batch *batch, struct fs_delivery *delivery)
{
	uint64_t sum = 0;
	assert_ok(prepare(batch, EPOCH, delivery));
	for (size_t i = 0; i < batch->n_profiles; i++) {
		const Fs__Profile *profile = batch->profiles[i];
		const uint64_t *repeats = profile->repeats;
		for (size_t j = 0; j < profile->n_stacks; j++, repeats += 1 + *repeats)
			sum += hash_text(fs_arena_printf(
				&arena, "%zu %lx %lu %s %lu", i,
				fs_hash_short(&delivery->stacks[profile->stacks[j]].hash), profile->counts[j],
				profile->thread_names[profile->threads[j]], repeats[*repeats]));
		for (size_t j = 0; j < profile->n_deepest; j++)
			sum += fs_hash_short(&delivery->stacks[profile->deepest[j]->stack].hash) *
			       profile->deepest[j]->used_bytes;
	}
	return sum;
}

/* Tells how it went. What is stored must mean what was sent. */
static const char *send_to(struct fs_lexicon *lexicon, struct fs_numbering *numbering, Fs__Batch *batch)
{
	struct fs_spelling spelling;
	struct fs_delivery delivery;
	Fs__ShortBatch *wire = NULL;
	Fs__Numbers numbers = FS__NUMBERS__INIT;
	uint64_t meaning = meaning_of(batch, &delivery);
	assert_ok(fs_numbering_spell(numbering, &arena, batch, &spelling));
	Fs__Batch *arrived = spelling.batch;
	if (spelling.short_batch)
		assert_ok(fs_message_dup(&arena, &spelling.short_batch->base, &wire)
				  ?: fs_lexicon_expand(lexicon, &arena, wire, &arrived));
	if (!arrived)
		return "void";
	assert_int_equal(meaning_of(arrived, &delivery), meaning);
	assert_ok(fs_lexicon_number(lexicon, &arena, &delivery, spelling.stack_count, spelling.frame_count,
				    &numbers));
	fs_numbering_learn(numbering, &spelling, &numbers);
	return !wire ? "whole" : wire->n_frames ? "new frames" : wire->n_stacks ? "new stacks" : "numbers";
}

TEST(a_short_batch_means_what_the_whole_one_did)
{
	struct fs_lexicon lexicon = { 0 };
	struct fs_numbering numbering = { 0 };
	assert_string_equal(send_to(&lexicon, &numbering, make_varied("f", 3)), "whole");
	for (unsigned round = 0; round < 30; round++) {
		Fs__Batch *batch = make_varied("f", 5 + round);
		assert_string_not_equal(send_to(&lexicon, &numbering, batch), "void");
		assert_string_equal(send_to(&lexicon, &numbering, batch), "numbers");
	}
	Fs__Batch *fresh = make_varied("g", 1);
	assert_string_equal(send_to(&lexicon, &numbering, fresh), "new frames");
	fresh->stacks[0]->definition->end = 1;
	struct fs_delivery delivery;
	assert_ok(prepare(fresh, EPOCH, &delivery));
	fresh->stacks[0]->hash = fs_bytes(&delivery.stacks[0].hash, sizeof(struct fs_hash));
	assert_string_equal(send_to(&lexicon, &numbering, fresh), "new stacks");
	fs_lexicon_fini(&lexicon);
	fs_numbering_fini(&numbering);
}

/* As after a restart, a restore or a fail-over, where the same numbers have gone to other stacks. */
TEST(numbers_are_void_in_another_lexicon_even_of_the_same_edition)
{
	struct fs_lexicon first = { .edition = 7 }, second = { .edition = 7 }, empty = { 0 };
	struct fs_numbering ours = { 0 }, theirs = { 0 };
	Fs__Batch *batch = make_varied("f", 10), *of_known_frames = make_varied("f", 1);
	send_to(&first, &ours, batch);
	send_to(&second, &theirs, make_varied("g", 60));
	require(second.stacks.count >= first.stacks.count && second.frames.count >= first.frames.count);
	of_known_frames->stacks[0]->hash.data[0] ^= 1;
	for (size_t i = 0; i < 2; i++) {
		assert_string_equal(send_to(i ? &second : &empty, &ours, batch), "void");
		assert_string_equal(send_to(i ? &second : &empty, &ours, of_known_frames), "void");
	}
	assert_string_equal(send_to(&first, &ours, batch), "numbers");
	fs_lexicon_fini(&first);
	fs_lexicon_fini(&second);
	fs_numbering_fini(&ours);
	fs_numbering_fini(&theirs);
}

TEST(a_full_lexicon_starts_anew)
{
	struct fs_lexicon lexicon = { .stacks_max = 40 };
	struct fs_numbering numbering = { 0 };
	unsigned editions = 0;
	for (unsigned round = 0; round < 40; round++) {
		Fs__Batch *batch = make_varied(&"pqrst"[round % 5], 10);
		for (size_t i = 0; i < batch->n_stacks; i += 2)
			batch->stacks[i]->definition = NULL;
		uint32_t edition = lexicon.edition;
		assert_string_not_equal(send_to(&lexicon, &numbering, batch), "void");
		assert_true(lexicon.stacks.count <= 40);
		editions += lexicon.edition != edition;
	}
	assert_true(editions > 2);
	fs_lexicon_fini(&lexicon);
	fs_numbering_fini(&numbering);
}

static unsigned whole_batches, short_batches;

/* As an aggregator that has never heard of numbers. */
static struct fs_error *take_whole(struct fs_rpc_context *context FS_UNUSED, const void *message,
				   void *reply FS_UNUSED)
{
	const Fs__PushRequest *request = message;
	whole_batches += request->batch != NULL;
	short_batches += request->short_batch != NULL;
	return NULL;
}

static struct fs_error *admit(void *state FS_UNUSED, struct fs_rpc_context *context)
{
	context->role = FS_ROLE_AGENT;
	return NULL;
}

TEST(a_short_batch_that_is_answered_without_numbers_is_sent_again_whole)
{
	static const struct fs_rpc_method methods[] = { { "Push", FS_ROLE_AGENT, take_whole } };
	static const struct fs_rpc_service service = { &fs__ingest__descriptor, methods, 1, .threads = 1,
						       .queue_max = 1 };
	static const struct fs_rpc_routes routes = { &service, 1, .authenticate = admit };
	struct fs_certificate certificate;
	FS_AUTO(rpc_server) struct fs_rpc_server *server = NULL;
	FS_AUTO(rpc_client) struct fs_rpc_client *client = NULL;
	const char *url = NULL;
	assert_ok(fs_authority_create(&arena, &certificate)
			  ?: fs_rpc_server_open(&routes, &certificate, &server));
	assert_ok(fs_listeners_add(fs_rpc_server_listeners(server), "tcp://127.0.0.1:0", &url));
	assert_ok(fs_rpc_client_open(url, &(struct fs_credentials){ .token = "any" }, &client));
	struct fs_lexicon lexicon = { 0 };
	struct fs_numbering numbering = { 0 };
	Fs__Batch *batch = make_varied("f", 5);
	send_to(&lexicon, &numbering, batch);
	for (unsigned round = 1; round < 3; round++) {
		assert_ok(fs_push(client, &numbering, &(struct fs_push){ &arena, .batch = batch }));
		assert_true(short_batches == 1 && whole_batches == round);
	}
	fs_lexicon_fini(&lexicon);
}

TEST(a_backlog_that_is_put_off_holds_up_nothing_else)
{
	struct fs_error busy = { .code = FS_UNAVAILABLE };
	struct fs_push push = { .priority = FS__PRIORITY__BACKLOG, .retry_after = FS_MINUTE };
	struct fs_pace pace = { 0 };
	fs_pace_note(&pace, &push, &busy, EPOCH);
	assert_true(!pace.not_before && !pace.failures && pace.backlog_not_before >= EPOCH + FS_MINUTE);
	push.priority = FS__PRIORITY__CURRENT;
	fs_pace_note(&pace, &push, &busy, EPOCH);
	assert_true(pace.not_before >= EPOCH + FS_MINUTE && pace.failures == 1);
	fs_pace_note(&pace, &push, NULL, EPOCH);
	assert_true(!pace.not_before && pace.backlog_not_before >= EPOCH + FS_MINUTE);
}

RUN_CASES(CASE(a_short_batch_means_what_the_whole_one_did),
	  CASE(numbers_are_void_in_another_lexicon_even_of_the_same_edition),
	  CASE(a_full_lexicon_starts_anew),
	  CASE(a_short_batch_that_is_answered_without_numbers_is_sent_again_whole),
	  CASE(a_backlog_that_is_put_off_holds_up_nothing_else))
