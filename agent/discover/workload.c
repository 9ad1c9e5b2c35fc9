#include "agent/discover/workload.h"

void fs_workload_identify(const struct fs_naming *naming, const struct fs_placement *placement,
			  const struct fs_application *application, struct fs_workload *ret)
{
	const char *found = placement->unit[0] ? placement->unit : application->name;
	memset(ret, 0, sizeof *ret);
	snprintf(ret->service, sizeof ret->service, "%s", naming->service ?: (*found ? found : "unknown"));
	snprintf(ret->release, sizeof ret->release, "%s", naming->release ?: application->release);
	snprintf(ret->container, sizeof ret->container, "%s", placement->container);
	ret->hash = fs_hash_bytes(ret, sizeof *ret);
}

struct fs_error *fs_workload_encode(struct fs_arena *arena, const struct fs_naming *naming,
				    const struct fs_workload *workload, Fs__Workload **ret)
{
	Fs__Workload *message;
	const char **labels;
	size_t count = 0;
	FS_NEED(FS_MESSAGE_NEW(arena, message, workload) &&
		FS_ARENA_NEW(arena, labels, naming->labels.count + 1) &&
		(message->service = fs_arena_strdup(arena, workload->service)) &&
		(message->release = fs_arena_strdup(arena, workload->release)));
	if (workload->container[0])
		FS_NEED(labels[count++] = fs_arena_printf(arena, "container=%s", workload->container));
	for (size_t i = 0; i < naming->labels.count; i++)
		labels[count++] = naming->labels.items[i];
	*ret = message;
	return fs_labels_parse(arena, labels, count, &message->labels, &message->n_labels);
}
