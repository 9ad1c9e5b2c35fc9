#include "agent/discover/workload.h"

void fs_workload_identify(const struct fs_naming *naming, const struct fs_placement *placement,
			  const struct fs_application *application, struct fs_workload *ret)
{
	const char *found = placement->service[0] ? placement->service : application->name;
	memset(ret, 0, sizeof *ret);
	snprintf(ret->service, sizeof ret->service, "%s", naming->service ?: (*found ? found : "unknown"));
	snprintf(ret->release, sizeof ret->release, "%s",
		 naming->release ?: (placement->release[0] ? placement->release : application->release));
	ret->labels = placement->labels;
	ret->hash = fs_hash_bytes(ret, sizeof *ret);
}

struct fs_error *fs_workload_encode(struct fs_arena *arena, const struct fs_naming *naming,
				    const struct fs_workload *workload, Fs__Workload **ret)
{
	Fs__Workload *message;
	const char **labels;
	size_t count = 0;
	FS_NEED(FS_MESSAGE_NEW(arena, message, workload) &&
		FS_ARENA_NEW(arena, labels, naming->labels.count + FS_LABELS_MAX) &&
		(message->service = fs_arena_strdup(arena, workload->service)) &&
		(message->release = fs_arena_strdup(arena, workload->release)));
	for (const char *found = workload->labels.texts;
	     *found && count + naming->labels.count < FS_LABELS_MAX; found += strlen(found) + 1)
		labels[count++] = found;
	for (size_t i = 0; i < naming->labels.count; i++)
		labels[count++] = naming->labels.items[i];
	*ret = message;
	return fs_labels_parse(arena, labels, count, &message->labels, &message->n_labels);
}
