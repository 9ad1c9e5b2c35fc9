#include "proto/json.h"

#include "common/base/clock.h"

static json_t *keep_if(bool succeeded, json_t *value)
{
	if (!succeeded)
		json_decref(value);
	return succeeded ? value : NULL;
}

json_t *fs_json_append(json_t *array, json_t *item)
{
	return keep_if(json_array_append_new(array, item) == 0, array);
}

json_t *fs_json_merge(json_t *object, json_t *more)
{
	return keep_if(json_object_update_new(object, more) == 0, object);
}

json_t *fs_json_time(int64_t time)
{
	char text[FS_TIME_TEXT_MAX];
	return json_string(fs_format_time(time, text));
}

json_t *fs_json_strings(const char *const *strings, size_t count)
{
	json_t *array = json_array();
	for (size_t i = 0; i < count; i++)
		array = fs_json_append(array, json_string(strings[i]));
	return array;
}

json_t *fs_json_signature(const Fs__Signature *signature)
{
	return json_pack("{ss ss ss ss sI sI so so so so}", "id", signature->id, "title", signature->title,
			 "kind", signature->kind, "state", signature->state, "count",
			 (json_int_t)signature->count, "hosts", (json_int_t)signature->hosts, "services",
			 fs_json_strings(signature->services, signature->n_services), "releases",
			 fs_json_strings(signature->releases, signature->n_releases), "first_seen",
			 fs_json_time(signature->first_seen_ns), "last_seen",
			 fs_json_time(signature->last_seen_ns));
}
