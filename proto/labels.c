#include "proto/labels.h"

#include "common/base/text.h"

static bool is_name(const char *text)
{
	return *text && fs_text_is_clean(text, FS_NAME_MAX);
}

struct fs_error *fs_name_check(const char *text)
{
	return is_name(text) ? NULL
			     : fs_error_new(FS_USAGE, "a name must be 1 to %d bytes of UTF-8", FS_NAME_MAX);
}

struct fs_error *fs_label_check(const char *text)
{
	size_t key = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./");
	if (!key || key > FS_NAME_MAX || text[key] != '=' || !text[key + 1])
		return fs_error_remedy(
			fs_error_new(FS_USAGE, "'%s' is not a label", text),
			"write KEY=VALUE, as in zone=eu-1; a key has letters, digits and _ - . /");
	return fs_name_check(text + key + 1);
}

struct fs_error *fs_labels_parse(struct fs_arena *arena, const char *const *texts, size_t count,
				 Fs__Label ***ret_labels, size_t *ret_count)
{
	Fs__Label **labels;
	FS_NEED(FS_ARENA_NEW(arena, labels, count));
	size_t used = 0;
	for (size_t i = 0; i < count; i++) {
		size_t key = strcspn(texts[i], "=");
		Fs__Label *label;
		FS_NEED(FS_MESSAGE_NEW(arena, label, label) &&
			(label->key = fs_arena_copy(arena, texts[i], key)) &&
			(label->value = fs_arena_strdup(arena, texts[i] + key + 1)));
		size_t at = 0;
		while (at < used && strcmp(labels[at]->key, label->key) < 0)
			at++;
		if (at == used || !fs_equal(labels[at]->key, label->key))
			memmove(&labels[at + 1], &labels[at], (used++ - at) * sizeof(void *));
		labels[at] = label;
	}
	*ret_labels = labels;
	*ret_count = used;
	return NULL;
}

struct fs_error *fs_host_validate(const Fs__Host *host)
{
	if (!host || !is_name(host->name) || strlen(host->machine_id) > FS_NAME_MAX)
		return fs_error_new(FS_MALFORMED, "the host needs a name of 1 to %d bytes", FS_NAME_MAX);
	return NULL;
}

struct fs_error *fs_workload_validate(const Fs__Workload *workload)
{
	if (!workload || !is_name(workload->service) || strlen(workload->release) > FS_NAME_MAX)
		return fs_error_new(FS_MALFORMED, "a workload needs a service, and names of at most %d bytes",
				    FS_NAME_MAX);
	bool valid = workload->n_labels <= FS_LABELS_MAX;
	for (size_t i = 0; valid && i < workload->n_labels; i++) {
		const Fs__Label *label = workload->labels[i];
		valid = is_name(label->key) && is_name(label->value) &&
			(i == 0 || strcmp(workload->labels[i - 1]->key, label->key) < 0);
	}
	if (!valid)
		return fs_error_new(FS_MALFORMED, "%s needs at most %d labels, sorted by key, each key once",
				    workload->service, FS_LABELS_MAX);
	return NULL;
}
