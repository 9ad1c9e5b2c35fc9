#include "proto/json.h"

#include "common/base/clock.h"
#include "common/base/text.h"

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
		{ "last_seen", fs_json_time(signature->last_seen_ns) },
		{ "muted_until", fs_json_optional_time(signature->muted_until_ns) });
}

json_t *fs_json_frame(const struct fs_frame *frame)
{
	char build_id[2 * FS_BUILD_ID_MAX + 1];
	fs_text_hex(build_id, frame->build_id, FS_MIN(frame->build_id_size, FS_BUILD_ID_MAX));
	FS_AUTO(buffer) struct fs_buffer label = { 0 };
	fs_frame_put_label(&label, frame);
	return FS_JSON_OBJECT({ "function", label.failed ? NULL : json_string(fs_buffer_text(&label)) },
			      { "module", json_string(frame->module) },
			      { "runtime", json_string(frame->runtime) },
			      { "file", fs_json_optional(frame->file) },
			      { "line", frame->line ? fs_json_count(frame->line) : json_null() },
			      { "inlined", frame->flags & FS_FRAME_INLINED ? json_true() : json_null() },
			      { "tail_call", frame->flags & FS_FRAME_TAIL_CALL ? json_true() : json_null() },
			      { "build_id", fs_json_optional(build_id) });
}

json_t *fs_json_optional_time(int64_t time)
{
	return time ? fs_json_time(time) : json_null();
}
