#include "proto/json.h"

#include "common/base/clock.h"

static json_t *keep_if(bool succeeded, json_t *value)
{
	if (!succeeded)
		json_decref(value);
	return succeeded ? value : NULL;
}

json_t *fs_json_object(const struct fs_json_member *members)
{
	json_t *object = json_object();
	for (; members->key; members++)
		if (!json_is_null(members->value))
			object = keep_if(json_object_set_new(object, members->key, members->value) == 0,
					 object);
	return object;
}

json_t *fs_json_count(uint64_t count)
{
	return json_integer((json_int_t)FS_MIN(count, INT64_MAX));
}

json_t *fs_json_seconds(int64_t duration)
{
	return json_real((double)duration / FS_SECOND);
}

json_t *fs_json_optional(const char *text)
{
	return *text ? json_string(text) : json_null();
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
	return FS_JSON_OBJECT(
		{ "id", json_string(signature->id) }, { "title", json_string(signature->title) },
		{ "kind", json_string(signature->kind) }, { "state", json_string(signature->state) },
		{ "count", fs_json_count(signature->count) }, { "hosts", fs_json_count(signature->hosts) },
		{ "services", fs_json_strings(signature->services, signature->n_services) },
		{ "releases", fs_json_strings(signature->releases, signature->n_releases) },
		{ "first_seen", fs_json_time(signature->first_seen_ns) },
		{ "last_seen", fs_json_time(signature->last_seen_ns) });
}
