#include "aggregator/store/store.h"

#include "aggregator/store/sqlite/sqlite_store.h"
#include "common/base/text.h"

const struct fs_store_ops *const fs_store_table[] = { &fs_sqlite_store, NULL };

void fs_store_close(struct fs_store *store)
{
	if (store)
		store->ops->close(store);
}

void fs_receipt_fini(struct fs_receipt *receipt)
{
	fs_array_fini(&receipt->missing);
	fs_array_fini(&receipt->new_crashes);
}

void fs_merged_profile_fini(struct fs_merged_profile *profile)
{
	FS_ARRAY_EACH(stack, &profile->stacks)
		fs_array_fini(&stack->hosts);
	fs_array_fini(&profile->stacks);
}

const char *fs_signature_id(const struct fs_hash *fingerprint, char id[static FS_SIGNATURE_ID_LENGTH + 1])
{
	return fs_text_hex(id, fingerprint->bytes, FS_SIGNATURE_ID_LENGTH / 2);
}

const char *fs_signature_state(int64_t first_seen, int64_t now)
{
	return now - first_seen < FS_DAY ? "new" : "ongoing";
}
