/* Asking the Query service, and looking at what the CLI makes of its reply. */
#pragma once

#include "aggregator/query/query.h"
#include "cli/render/render.h"
#include "tests/unit/store_support.h"

#define NOW (EPOCH + 10 * FS_MINUTE)

static inline void *ask(struct fs_error *(*method)(struct fs_rpc_context *, const void *, void *),
			const void *request, const ProtobufCMessageDescriptor *type)
{
	struct fs_queries queries = { .store = store, .rules = &skip_rules };
	struct fs_rpc_context context = { .state = &queries, .arena = &arena, .received = NOW };
	void *reply = fs_message_new(&arena, type);
	require(reply);
	assert_ok(method(&context, request, reply));
	return reply;
}

/* That each of the NULL-terminated `words` is in the reply's text or in its JSON. */
static inline void check_shown(const struct fs_renderer *renderer, const void *reply,
			       const char *const *words)
{
	struct fs_page page = { .arena = &arena };
	json_t *json = NULL;
	assert_ok(renderer->text(&page, reply));
	assert_ok(renderer->json(&page, reply, &json));
	FS_AUTO(free) char *dumped = json_dumps(json, JSON_COMPACT);
	const char *all = fs_arena_printf(&arena, "%s%s", fs_buffer_text(&page.text), dumped ?: "");
	json_decref(json);
	fs_buffer_fini(&page.text);
	for (; *words; words++)
		if (!strstr(all, *words))
			fail_msg("no '%s' in:\n%s", *words, all);
}

#define assert_shown(renderer, reply, ...)                                                                   \
	check_shown(&(renderer), reply, (const char *const[]){ __VA_ARGS__, NULL })

static inline void put_status(Fs__AgentStatus status, const char *host, const char *instance)
{
	struct fs_delivery delivery;
	Fs__PushRequest request = FS__PUSH_REQUEST__INIT;
	require(FS_MESSAGE_NEW(&arena, status.host, host));
	status.host->name = host;
	status.instance = instance;
	status.flush_ms = 10000;
	request.status = &status;
	assert_ok(fs_delivery_prepare(&arena, NULL, NULL, &request, &(Fs__Clocks)FS__CLOCKS__INIT, NOW,
				      &delivery));
	deliver(&delivery);
}

static inline Fs__CrashReply *ask_crash(void)
{
	return ask(fs_query_crash, &(Fs__CrashRequest)FS__CRASH_REQUEST__INIT, &fs__crash_reply__descriptor);
}
