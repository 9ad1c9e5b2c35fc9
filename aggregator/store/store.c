#include "aggregator/store/store.h"

#include "aggregator/store/cluster/cluster_store.h"
#include "aggregator/store/sqlite/sqlite_store.h"
#include "common/base/text.h"

const struct fs_store_ops *const fs_store_table[] = { &fs_sqlite_store, &fs_cluster_store, NULL };

void fs_store_close(struct fs_store *store)
{
	if (store)
		store->ops->close(store);
}

void fs_receipt_fini(struct fs_receipt *receipt)
{
	fs_array_fini(&receipt->missing);
	fs_array_fini(&receipt->news);
}

void fs_merged_profile_fini(struct fs_merged_profile *profile)
{
	FS_ARRAY_EACH(stack, &profile->stacks)
		fs_array_fini(&stack->hosts);
	fs_array_fini(&profile->stacks);
}

bool fs_merged_profile_add(struct fs_merged_profile *profile, size_t position, uint64_t samples,
			   uint64_t period)
{
	struct fs_sampled_stack *merged = &profile->stacks.items[position];
	uint32_t host = profile->host_count - 1;
	merged->samples += samples;
	merged->cpu_ns += samples * period;
	return (merged->hosts.count && merged->hosts.items[merged->hosts.count - 1] == host) ||
	       fs_array_push(&merged->hosts, host);
}

const char *fs_signature_id(const struct fs_hash *fingerprint, char id[static FS_SIGNATURE_ID_LENGTH + 1])
{
	return fs_text_hex(id, fingerprint->bytes, FS_SIGNATURE_ID_LENGTH / 2);
}

void fs_dossier_fini(struct fs_dossier *dossier)
{
	fs_array_fini(&dossier->shares);
	fs_array_fini(&dossier->history);
}

void fs_throw_records_fini(struct fs_throw_records *records)
{
	fs_array_fini(&records->sites);
	fs_array_fini(&records->counts);
	fs_array_fini(&records->gaps);
}

void fs_regrouping_fini(struct fs_regrouping *regrouping)
{
	fs_array_fini(&regrouping->groups);
	fs_array_fini(&regrouping->moves);
	fs_array_fini(&regrouping->merges);
	fs_array_fini(&regrouping->mappings);
}
