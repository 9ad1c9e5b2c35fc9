#include "aggregator/signature/optimised.h"

#include "aggregator/signature/dotnet_rules.h"

enum {
	PARTS_MAX = 254, /* all that a cycle of 8 methods has */
	PARTED_CYCLE_MAX = 32,
	CALLERS_MAX = 4,
};

/* The next greater number with as many bits set. */
static uint64_t next_mask(uint64_t mask)
{
	uint64_t lowest = mask & -mask, carried = mask + lowest;
	return carried | ((mask ^ carried) / lowest) >> 2;
}

struct fs_error *fs_optimised_cycle(struct fs_draft *draft, struct fs_fingerprint *fingerprint)
{
	size_t count = draft->tokens.count, *parts = &fingerprint->plain_count;
	fs_draft_sort(draft);
	FS_TRY(fs_draft_hash(draft, 0, &fingerprint->hash));
	FS_NEED(FS_ARENA_NEW(draft->arena, fingerprint->plain_hashes, PARTS_MAX));
	for (size_t lacking = 1; lacking < count && count <= PARTED_CYCLE_MAX; lacking++)
		for (uint64_t mask = (UINT64_C(1) << lacking) - 1; !(mask >> count) && *parts < PARTS_MAX;
		     mask = next_mask(mask))
			FS_TRY(fs_draft_hash(draft, mask, &fingerprint->plain_hashes[(*parts)++]));
	return NULL;
}

/* Puts the frame and its line in the place of the last token. */
static struct fs_error *hash_place(struct fs_draft *draft, size_t position, struct fs_hash *ret)
{
	struct fs_token *last = &draft->tokens.items[draft->tokens.count - 1];
	FS_TRY(fs_draft_token(draft, position, false, last));
	FS_NEED(last->text = fs_arena_printf(draft->arena, "%s:%u", last->text,
					     fs_draft_frame(draft, position)->line));
	return fs_draft_hash(draft, 0, ret);
}

struct fs_error *fs_optimised_method(struct fs_draft *draft, struct fs_fingerprint *fingerprint)
{
	size_t method = draft->tokens.items[draft->tokens.count - 1].position;
	if (fs_draft_frame(draft, method)->line) {
		FS_NEED(FS_ARENA_NEW(draft->arena, fingerprint->place_hash, 1));
		FS_TRY(hash_place(draft, method, fingerprint->place_hash));
	}
	FS_NEED(FS_ARENA_NEW(draft->arena, fingerprint->plain_hashes, CALLERS_MAX));
	for (size_t i = method + 1;
	     i < draft->facts->stack.frame_count && fingerprint->plain_count < CALLERS_MAX; i++) {
		const struct fs_frame *caller = fs_draft_frame(draft, i);
		if (fs_frame_is_dotnet(caller) && caller->line && !fs_draft_skip(draft, i).reason)
			FS_TRY(hash_place(draft, i, &fingerprint->plain_hashes[fingerprint->plain_count++]));
	}
	return NULL;
}
