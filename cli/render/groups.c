#include "cli/render/groups.h"

#include "common/base/hash.h"

struct fs_error *fs_groups_add(struct fs_groups *groups, size_t item)
{
	FS_TRY(fs_buffer_check(&groups->key));
	struct fs_hash hash = fs_hash_bytes(groups->key.data, groups->key.size);
	fs_buffer_truncate(&groups->key, 0);
	struct fs_group *group = fs_map_put(&groups->by_key, &hash, sizeof hash, sizeof *group, NULL);
	FS_NEED(group && fs_array_push(&group->items, item));
	return NULL;
}

void fs_groups_fini(struct fs_groups *groups)
{
	FS_MAP_EACH(struct fs_group, group, &groups->by_key)
		fs_array_fini(&group->items);
	fs_map_fini(&groups->by_key);
	fs_buffer_fini(&groups->key);
}

void fs_key_put_stack(struct fs_buffer *key, const Fs__Stack *stack)
{
	fs_buffer_put_varint(key, stack->end);
	fs_buffer_put_varint(key, stack->n_frames);
	for (size_t i = 0; i < stack->n_frames; i++)
		fs_buffer_put_varint(key, stack->frames[i]);
	fs_buffer_put_varint(key, stack->n_folds);
	for (size_t i = 0; i < stack->n_folds; i++) {
		fs_buffer_put_varint(key, stack->folds[i]->start);
		fs_buffer_put_varint(key, stack->folds[i]->length);
		fs_buffer_put_varint(key, stack->folds[i]->repeat);
	}
}
